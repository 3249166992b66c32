"""Deduplication: one conversation is kept of each set that are all but the same."""

from itertools import takewhile
from operator import eq

import numpy as np
from scipy.sparse import coo_array

from ray_amcl.selection.copies import CONTAINMENT, MOST_HOLDERS, Side, near_copies
from ray_amcl.selection.features import Features
from ray_amcl.selection.method import Conversations
from ray_amcl.selection.terms import phrases_of, words_of
from ray_amcl.selection.texts import text_of, turns_of
from ray_amcl.selection.wrappers import MANY, Unwrapped

# A missed duplicate costs less than a missed leak, so it takes a higher containment. At 0.6, 29 of
# the 300 conversations that `benchmarks.finding` hides of `toolformer` were lost, at 0.8 it was 9,
# and at this it is 2.
DUPLICATE = 0.9
VARIANT = 0.8  # the containment of one with its wrappers in, which make up some of any match
SAME = 0.75  # the TF-IDF cosine from which two texts are mass duplicates
SLOT = 2  # words: a name or a number, which is all that tells two such duplicates apart
_PARTS = slice(-1), slice(-1, None)  # of a conversation's turns: its prompt, and its last reply
_SALTS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x165667B1, 1], np.uint32)


def originals(
    own: Conversations, candidates: Conversations, features: Features, least: float = DUPLICATE
) -> np.ndarray:
    """[candidates] The earliest that each duplicates, or itself. The `own` count from -len(own)."""
    every = [*own, *candidates]
    copies = near_copies(Side.of(map(turns_of, own), map(turns_of, candidates)), least=least)
    links, shape = np.hstack([copies, _mass_duplicates(every, features)]), (len(every), len(every))
    earlier = coo_array((np.ones(links.shape[1]), (links.max(0), links.min(0))), shape).tocsr()
    found = np.arange(len(every))
    for text in np.unique(links.max(0)[links.max(0) >= len(own)]):
        others = earlier.indices[earlier.indptr[text] : earlier.indptr[text + 1]]
        found[text] = found[others].min()
    return found[len(own) :] - len(own)


def _mass_duplicates(conversations: Conversations, features: Features) -> np.ndarray:
    """[2, links] Variants so many that `near_copies` takes what they share for a wrapper.

    By MinHash of word trigrams: each text is compared with the first in each of its buckets.
    """
    texts = [*map(text_of, conversations)]
    phrases = phrases_of(features.words(texts), 3)
    phrases = phrases.where(phrases.values != 0)
    said = np.flatnonzero(phrases.lengths)
    pairs = [np.zeros((2, 0), int)]
    for salt in _SALTS if len(said) else ():
        least = np.minimum.reduceat(phrases.values * salt, phrases.offsets[said])
        _, firsts, groups = np.unique(least, return_index=True, return_inverse=True)
        pairs.append(np.stack([said, said[firsts[groups]]]))
    links = np.unique(np.hstack(pairs), axis=1)
    links = links[:, links[0] != links[1]]
    vectors = features.topics(texts)
    links = links[:, (vectors[links[0]] * vectors[links[1]]).sum(1) >= SAME]
    return _same_questions(links, {at: turns_of(conversations[at]) for at in np.unique(links)})


def variants(side: Side) -> np.ndarray:
    """[2, links] Edits of one conversation, in a set so large that what they share seems a wrapper.

    Up to a tenth of the records may be in a set. More are a form letter, with slots that differ.
    """
    many = min(len(side.texts) // 10, MOST_HOLDERS) + 1
    if many <= MANY:
        return np.zeros((2, 0), int)
    whole = [Unwrapped(list(each.turns), list(each.turns)) for each in side.texts]
    links = near_copies(Side(side.texts, whole), least=VARIANT, many=many)
    links = np.unique(np.sort(links, axis=0), axis=1)
    turns = {at: [turn.decode() for turn in side.texts[at].turns] for at in np.unique(links)}
    return _same_questions(links, turns)


def _same_questions(links: np.ndarray, turns: dict[int, list[str]]) -> np.ndarray:
    """The `links`, less those between different questions on one passage or in one wrapper."""
    parts = (words_of(["\n".join(each[part]) for each in turns.values()]) for part in _PARTS)
    prompt, reply = (dict(zip(turns, map(np.ndarray.tolist, each), strict=True)) for each in parts)
    are_same = [
        prompt[a] == prompt[b] or (_agree(prompt[a], prompt[b]) and _agree(reply[a], reply[b]))
        for a, b in links.T.tolist()
    ]
    return links.compress(np.array(are_same, bool), axis=1)


def _agree(one: list[int], other: list[int]) -> bool:
    """Whether two texts' words mostly agree between the prefix and the suffix that they share."""
    for _ in ("prefix", "suffix"):
        shared = sum(takewhile(bool, map(eq, one, other)))
        one, other = one[shared:][::-1], other[shared:][::-1]
    fewer = min(len(set(one)), len(set(other)))
    return min(len(one), len(other)) <= SLOT or len({*one} & {*other}) >= CONTAINMENT * fewer

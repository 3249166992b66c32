"""Deduplication: one conversation is kept of each set that are all but the same."""

import numpy as np
from scipy.sparse import coo_array

from ray_amcl.copies.near_copies import Side, near_copies
from ray_amcl.copies.variants import same_questions
from ray_amcl.reading.texts import text_of, turns_of
from ray_amcl.selection.features import Features
from ray_amcl.selection.method import Conversations
from ray_amcl.words.terms import phrases_of

# A missed duplicate costs less than a missed leak, so it takes a higher containment. At 0.6, 29 of
# the 300 conversations that `benchmarks.finding` hides of `toolformer` were lost, at 0.8 it was 9,
# and at this it is 2.
DUPLICATE = 0.9
SAME = 0.75  # the TF-IDF cosine from which two texts are mass duplicates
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
    return same_questions(links, {at: turns_of(conversations[at]) for at in np.unique(links)})

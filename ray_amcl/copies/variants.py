"""Edits of one conversation that are so many that what they share seems a wrapper."""

from itertools import takewhile
from operator import eq

import numpy as np

from ray_amcl.copies.near_copies import CONTAINMENT, MOST_HOLDERS, Side, near_copies
from ray_amcl.copies.wrappers import MANY, Unwrapped
from ray_amcl.words.terms import words_of

VARIANT = 0.8  # the containment of one with its wrappers in, which make up some of any match
SLOT = 2  # words: a name or a number, which is all that tells two variants apart
_PARTS = slice(-1), slice(-1, None)  # of a conversation's turns: its prompt, and its last reply


def variants(side: Side) -> np.ndarray:
    """[2, links] Up to a tenth of the records may be in a set. More are a form letter."""
    many = min(len(side.texts) // 10, MOST_HOLDERS) + 1
    if many <= MANY:
        return np.zeros((2, 0), int)
    whole = [Unwrapped(list(each.turns), list(each.turns)) for each in side.texts]
    links = near_copies(Side(side.texts, whole), least=VARIANT, many=many)
    links = np.unique(np.sort(links, axis=0), axis=1)
    turns = {at: [turn.decode() for turn in side.texts[at].turns] for at in np.unique(links)}
    return same_questions(links, turns)


def same_questions(links: np.ndarray, turns: dict[int, list[str]]) -> np.ndarray:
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

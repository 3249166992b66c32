"""How surely a response belongs to the turn that it answers."""

import numpy as np

from ray_amcl.corpus.corpus import Corpus
from ray_amcl.difficulty.association import Association
from ray_amcl.difficulty.similarity import similarity_to_response
from ray_amcl.seeds import generator
from ray_amcl.words.vectors import WordVectors

ASSOCIATION_WEIGHT = 2  # against relatedness, each in units of its spread by chance


def fit(corpus: Corpus, vectors: WordVectors, ranks: np.ndarray | None = None) -> np.ndarray:
    """The share of mismatched pairs of like lengths that go together less well than this one.

    It means the same on any corpus: a response to some other turn scores evenly from 0 to 1.
    `ranks` are as `Association` takes them.
    """
    pairs = corpus.train
    # Lengths go together too. Ranked across them, long responses can all look mismatched.
    asked, answered = (
        np.log2(pairs.turns.words.lengths[turns]).astype(int)
        for turns in (pairs.last_turn, pairs.response)
    )
    others = _another_of_its_group(asked)
    association = Association(pairs, ranks)
    associated = _in_spreads(association.as_paired(), association.with_turns_of(others))
    related = _in_spreads(
        similarity_to_response(pairs.last_turn, corpus, vectors),
        similarity_to_response(pairs.last_turn[others], corpus, vectors),
    )
    own, mismatched = ASSOCIATION_WEIGHT * associated + related
    shares = np.empty(len(pairs))
    for group in _members(asked * (answered.max() + 1) + answered):
        chance = np.sort(mismatched[group])
        below, up_to = (np.searchsorted(chance, own[group], side) for side in ("left", "right"))
        shares[group] = (below + up_to) / (2 * len(group))
    return shares


def _in_spreads(own: np.ndarray, mismatched: np.ndarray) -> np.ndarray:
    """[2, pairs] Both, in standard deviations of the second. An undefined score is no evidence."""
    both = np.nan_to_num(np.stack([own, mismatched]))
    return both / (both[1].std() or 1)


def _another_of_its_group(groups: np.ndarray) -> np.ndarray:
    """[pairs] A fixed random cycle through each of the `groups` [pairs]."""
    others, rng = np.empty(len(groups), np.int64), generator(0, "mismatched turns")
    for members in map(rng.permutation, _members(groups)):
        others[members] = np.roll(members, 1)
    return others


def _members(groups: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(groups == group) for group in np.unique(groups)]

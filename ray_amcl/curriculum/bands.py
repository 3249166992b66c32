"""A ranking as pools: bands of it, from which a policy takes as many as are worth having."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ray_amcl.config.selection import LEAST_CUT, REACH
from ray_amcl.curriculum.pools import Pool

EDGES = (0.5, 1, 2, REACH)  # where the bands end, in multiples of the selection's cut
# The logit by which a policy starts for a band above the cut, and against one below. After one
# probe, the bandit then takes the first at 35% of the own pairs' agreement, and the second at 65%.
TRUST_IN_CUT = 0.15


@dataclass(frozen=True, eq=False)
class Band(Pool):
    first: int  # ranks, from 1
    last: int
    above_cut: bool


def bands_of(ranks: np.ndarray, cut: int) -> list[Band]:
    """`ranks` [pairs] are from 1, and 0 for the own pairs. The selection kept the first `cut`."""
    last = int(ranks.max())
    ends = [round(edge * max(cut, LEAST_CUT)) for edge in EDGES]
    bands: list[Band] = []
    for low, high in pairwise([0, *(end for end in ends if end < last), last]):
        if len(pairs := np.flatnonzero((ranks > low) & (ranks <= high))):
            name = f"band {len(bands) + 1}"
            bands.append(Band(name, pairs, low + 1, high, above_cut=low + high < 2 * cut))
    return bands


def prior_of(pools: Sequence[Pool], may_stop: bool) -> np.ndarray:
    """[pools] The logits that a policy starts from: the cut if it may stop, or else the sizes."""
    if may_stop:
        sides = [(1 if each.above_cut else -1) if isinstance(each, Band) else 0 for each in pools]
        return TRUST_IN_CUT * np.array(sides, float)
    sizes = np.array([len(pool.pairs) for pool in pools])
    return np.log(sizes / sizes.max(initial=1))

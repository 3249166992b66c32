"""A paired t test that may be looked at after every added seed (Pocock 1977).

Each look is held to one nominal level. What that costs over all the looks has no formula, so it is
simulated, from a fixed seed, for normal differences with no true effect. The luck of the
conversations is the same at every look, so where it counts the level is stricter than it need be.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import stdtr

from ray_amcl.verdict.statistics import ALPHA, FEWEST_SEEDS, Estimate

SIMULATED = 100_000
SAFE = 0.95  # of the level that the simulation allows: it has an error of its own, of 1.4%


def allowing_for_looks(estimate: Estimate, first: int, last: int) -> Estimate:
    """With the p and the interval that hold at any stop from `first` to `last` seeds."""
    first = max(first, FEWEST_SEEDS)
    if estimate.p is None or estimate.interval is None or last <= first:
        return estimate
    smallest = _smallest_p(first, last)
    simulated = (np.searchsorted(smallest, estimate.p, "right") + 1) / (SAFE * SIMULATED)
    nominal = smallest[int(ALPHA * SAFE * SIMULATED) - 1]
    p = min(1, simulated, estimate.p * (last - first + 1))  # Bonferroni, beyond its reach
    return replace(estimate.at_level(float(nominal)), p=float(p))


@cache
def _smallest_p(first: int, last: int) -> np.ndarray:
    """[SIMULATED] in order: each sweep's least p at any look."""
    rng = np.random.default_rng(0)
    total, squares, smallest = np.zeros(SIMULATED), np.zeros(SIMULATED), np.ones(SIMULATED)
    for seeds in range(1, last + 1):
        difference = rng.standard_normal(SIMULATED)
        total, squares = total + difference, squares + difference**2
        if seeds >= first:
            t = total * np.sqrt((seeds - 1) / (seeds * squares - total**2))
            smallest = np.minimum(smallest, 2 * stdtr(seeds - 1, -np.abs(t)))
    return np.sort(smallest)

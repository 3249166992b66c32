"""A group sequential t test, which may be looked at after every added seed (Pocock 1977).

Every look is held to the same nominal level. The chance of a false verdict at any of the looks has
no formula, so it is simulated, from a fixed seed, for normal differences with no true effect. The
conversations' sampling error is the same at every look, so where it counts, the test is too strict.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import stdtr

from ray_amcl.verdict.statistics import ALPHA, FEWEST_SEEDS, Estimate

SIMULATED = 100_000
# The share of the simulated level that is used. So many draws give a tail of 5% a relative standard
# error of 1.4%, and this leaves room for three of those.
SAFE = 0.95


def allowing_for_looks(estimate: Estimate, first: int, last: int) -> Estimate:
    """With the p and the interval that hold at any stop from `first` to `last` seeds."""
    first = max(first, FEWEST_SEEDS)
    if estimate.p is None or estimate.interval is None or last <= first:
        return estimate
    smallest = _smallest_p(first, last)
    simulated = (np.searchsorted(smallest, estimate.p, "right") + 1) / (SAFE * SIMULATED)
    nominal = smallest[int(ALPHA * SAFE * SIMULATED) - 1]
    # For a p too small to have come up in the simulation, Bonferroni's bound is the tighter.
    p = min(1, simulated, estimate.p * (last - first + 1))
    return replace(estimate.at_level(float(nominal)), p=float(p))


@cache
def _smallest_p(first: int, last: int) -> np.ndarray:
    """[SIMULATED] Each simulated sweep's least p at any look, sorted."""
    rng = np.random.default_rng(0)
    total, squares, smallest = np.zeros(SIMULATED), np.zeros(SIMULATED), np.ones(SIMULATED)
    for seeds in range(1, last + 1):
        difference = rng.standard_normal(SIMULATED)
        total, squares = total + difference, squares + difference**2
        if seeds >= first:
            t = total * np.sqrt((seeds - 1) / (seeds * squares - total**2))
            smallest = np.minimum(smallest, 2 * stdtr(seeds - 1, -np.abs(t)))
    return np.sort(smallest)

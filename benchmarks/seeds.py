"""Adding seeds until a verdict is settled, against a fixed number of them, in simulation."""

from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.timing import Figures
from ray_amcl.verdict.sequential import allowing_for_looks
from ray_amcl.verdict.statistics import ALPHA, paired

FIRST, LAST = 3, 20


def simulate(effect: float, sweeps: int) -> tuple[float, float]:
    """How often a sweep declares a difference, and its mean seeds. `effect` is in units of the
    differences' standard deviation."""
    found, seeds = 0, 0
    for differences in np.random.default_rng(1).normal(effect, 1, (sweeps, LAST)):
        for count in range(FIRST, LAST + 1):
            estimate = paired(differences[:count], np.zeros(count))
            if settled := allowing_for_looks(estimate, FIRST, LAST).p <= ALPHA:
                break
        found, seeds = found + settled, seeds + count
    return found / sweeps, seeds / sweeps


def fixed_seeds(effect: float, power: float) -> int:
    def misses(seeds: int) -> float:
        return stats.nct.cdf(stats.t.ppf(1 - ALPHA / 2, seeds - 1), seeds - 1, effect * seeds**0.5)

    return next(seeds for seeds in range(FIRST, 1000) if not misses(seeds) > 1 - power)


def seeds(corpus: Path) -> Figures:
    figures = {"false_winners": simulate(0, 20_000)[0]}
    for effect in (1.0, 1.25):
        power, mean = simulate(effect, 10_000)
        figures[f"power_at_{effect}"] = power
        figures[f"seeds_share_at_{effect}"] = mean / fixed_seeds(effect, power)
    # One who plans for an effect of 1, and meets a clear one.
    planned = fixed_seeds(1.0, figures["power_at_1.0"])
    return figures | {"seeds_share_when_clear": simulate(2.0, 10_000)[1] / planned}

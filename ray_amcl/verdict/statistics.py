"""The paired t test, Holm's correction, power and Fleiss' κ."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, nctdtr, stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
FEWEST_SEEDS = 3
MOST_SEEDS = 1000
# Below this, scores differ by rounding or by BLEU's smoothing constant.
RESOLUTION = 1e-9


@dataclass(frozen=True)
class Estimate:
    """An arm's score less its baseline's, over the seeds that both finished."""

    seeds: int
    difference: float | None = None
    interval: tuple[float, float] | None = None
    p: float | None = None
    deviation: float = 0.0  # of the differences
    constant: bool = False  # the scores differ, but neither moves with the seed

    @property
    def excludes_zero(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


def paired(arm: Sequence[float], baseline: Sequence[float]) -> Estimate:
    """Student's t on the differences. The two give their scores in the same order of seeds."""
    differences, seeds = np.subtract(arm, baseline), len(arm)
    if seeds < FEWEST_SEEDS:
        return Estimate(seeds, float(differences.mean()) if seeds else None)
    if np.abs(differences).max() < RESOLUTION:
        return Estimate(seeds, 0.0, (0.0, 0.0), 1.0)
    mean, deviation = float(differences.mean()), float(differences.std(ddof=1))
    if max(np.ptp(arm), np.ptp(baseline)) < RESOLUTION:
        # As when both models collapse to one reply. t would be infinite, so only signs count.
        return Estimate(seeds, mean, (mean, mean), sign_test(seeds, 0), constant=True)
    error = deviation / seeds**0.5
    margin = float(stdtrit(seeds - 1, 1 - ALPHA / 2)) * error
    p = 2 * float(stdtr(seeds - 1, -abs(mean) / error)) if error else 0.0
    return Estimate(seeds, mean, (mean - margin, mean + margin), p, deviation)


def sign_test(wins: int, losses: int) -> float:
    """The two-sided chance of so uneven a split from a fair coin."""
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted p-values. A test still to come (None) counts, or early verdicts would be lax."""
    p = np.array([1.0 if each is None else each for each in p_values])
    order = np.argsort(p)
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return [None if was is None else float(now) for was, now in zip(p_values, p, strict=True)]


def seeds_to_settle(estimate: Estimate, comparisons: int) -> int | None:
    """The seeds that would detect the estimated difference four times in five, were it true.

    None if that takes over `MOST_SEEDS`. The level is that of Holm's first, strictest step.
    """
    if not estimate.difference or estimate.p is None:
        return None
    level = ALPHA / comparisons
    effect = abs(estimate.difference) / max(estimate.deviation, RESOLUTION)

    def enough(seeds: int) -> bool:
        if estimate.constant:
            return sign_test(seeds, 0) <= level
        missed = nctdtr(seeds - 1, effect * seeds**0.5, stdtrit(seeds - 1, 1 - level / 2))
        return bool(np.isnan(missed) or missed <= 1 - POWER)  # NaN is a tail too thin to compute

    seeds = bisect_left(range(MOST_SEEDS + 1), True, lo=estimate.seeds + 1, key=enough)
    return seeds if seeds <= MOST_SEEDS else None


def fleiss_kappa(votes: np.ndarray) -> float | None:
    """From votes [items, choices]. Items may have unequal numbers of raters; one is too few.

    None where agreement beyond chance is undefined: no such item, or only one choice ever made.
    """
    votes = votes[votes.sum(axis=1) > 1]
    if np.count_nonzero(votes.sum(axis=0)) < 2:
        return None
    raters = votes.sum(axis=1)
    observed = np.mean((votes * (votes - 1)).sum(axis=1) / (raters * (raters - 1)))
    chance = np.sum((votes / raters[:, None]).mean(axis=0) ** 2)
    return float((observed - chance) / (1 - chance))

"""The paired t test, Holm's correction and Fleiss' κ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import bdtr, stdtr, stdtrit

ALPHA = 0.05  # the conventional level
FEWEST_SEEDS = 3  # two leave one degree of freedom, and a margin of 12.7 standard errors
# Below this, scores differ by rounding or by BLEU's smoothing constant.
RESOLUTION = 1e-9
_SMALLEST_P = 1e-30  # the lower end of the search for p


@dataclass(frozen=True)
class SamplingError:
    """Of the held-out conversations: the part of a difference's error that all seeds share."""

    conversations: int  # that a seed is tested on
    variance: float
    freedom: float  # the degrees of freedom of that variance


@dataclass(frozen=True)
class Estimate:
    """An arm's score less its baseline's, over the seeds that both finished."""

    seeds: int
    difference: float | None = None
    interval: tuple[float, float] | None = None
    p: float | None = None
    deviation: float = 0.0  # of the differences
    constant: bool = False  # the scores differ, but neither moves with the seed
    sampling: SamplingError | None = None  # without it, the interval covers the seeds alone

    @property
    def excludes_zero(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)

    def margin(self, level: float) -> float:
        """The half-width of the confidence interval, at the significance `level`.

        Each source of error gets the t of its own degrees of freedom. Pooling them by
        Satterthwaite's rule gives too narrow an interval where three seeds happen to agree.
        """
        of_seeds = stdtrit(self.seeds - 1, level / 2) * self.deviation / math.sqrt(self.seeds)
        if not self.sampling:
            return abs(float(of_seeds))
        return math.hypot(
            of_seeds, stdtrit(self.sampling.freedom, level / 2) * self.sampling.variance**0.5
        )

    def at_level(self, level: float) -> "Estimate":
        assert self.difference is not None
        margin = self.margin(level)
        return replace(self, interval=(self.difference - margin, self.difference + margin))


def paired(
    arm: Sequence[float], baseline: Sequence[float], sampling: SamplingError | None = None
) -> Estimate:
    """Student's t on the differences, widened by `sampling`. Both give their seeds in one order."""
    differences, seeds = np.subtract(arm, baseline), len(arm)
    if seeds < FEWEST_SEEDS:
        return Estimate(seeds, float(differences.mean()) if seeds else None, sampling=sampling)
    if np.abs(differences).max() < RESOLUTION:
        return Estimate(seeds, 0.0, (0.0, 0.0), 1.0, sampling=sampling)
    mean, deviation = float(differences.mean()), float(differences.std(ddof=1))
    if sampling and sampling.conversations < 2:  # no variance can be estimated from one
        return Estimate(seeds, mean, None, 1.0, deviation, sampling=sampling)
    # If both models collapse to one reply, say, t is infinite. Then a sign test must pass as well.
    constant = bool(max(np.ptp(arm), np.ptp(baseline)) < RESOLUTION)
    estimate = Estimate(seeds, mean, None, None, 0.0 if constant else deviation, constant, sampling)
    p = max(_p_value(estimate, abs(mean)), sign_test(seeds, 0) if constant else 0)
    return replace(estimate.at_level(ALPHA), p=p)


def _p_value(estimate: Estimate, size: float) -> float:
    """The level at which the interval just reaches zero."""
    if not (estimate.sampling and estimate.sampling.variance):
        error = estimate.deviation / math.sqrt(estimate.seeds)
        return 2 * float(stdtr(estimate.seeds - 1, -size / error)) if error else 0.0
    if estimate.margin(_SMALLEST_P) <= size:
        return _SMALLEST_P
    if estimate.margin(1) >= size:
        return 1.0
    found = brentq(lambda log: estimate.margin(math.exp(log)) - size, math.log(_SMALLEST_P), 0)
    return math.exp(found)


def sign_test(wins: int, losses: int) -> float:
    """The two-sided p of the exact binomial test, with even odds."""
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values. A test still to come (None) counts towards the correction."""
    p = np.array([1.0 if each is None else each for each in p_values])
    order = np.argsort(p)
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return [None if was is None else float(now) for was, now in zip(p_values, p, strict=True)]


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

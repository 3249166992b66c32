"""Power analysis: the seeds or conversations that it would take to detect an estimated difference.

The level is `ALPHA` over the number of comparisons, which is Holm's first and strictest step.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import nctdtr, ndtri, stdtrit

from ray_amcl.verdict.statistics import ALPHA, RESOLUTION, Estimate, sign_test

POWER = 0.8  # the conventional chance of detecting a true difference
MOST_SEEDS, MOST_CONVERSATIONS = 1000, 1_000_000  # where the bisection gives up


@dataclass(frozen=True)
class Design:
    conversations: int  # held out
    seeds: int


def seeds_to_settle(estimate: Estimate, comparisons: int) -> int | None:
    """On the same conversations. None if that takes over `MOST_SEEDS`, or no number would do."""
    if not estimate.difference or estimate.interval is None:
        return None
    level = ALPHA / comparisons
    return _fewest(
        estimate.seeds + 1, MOST_SEEDS, lambda n: _is_enough(replace(estimate, seeds=n), level)
    )


def design_to_settle(estimate: Estimate, comparisons: int) -> Design | None:
    """Where seeds alone cannot settle it, but more conversations could.

    It first takes enough seeds to keep their variance to half of what the test can bear, and then
    enough conversations for their sampling error to fit in the rest.
    """
    sampling, level = estimate.sampling, ALPHA / comparisons
    if not (sampling and sampling.variance and estimate.difference and estimate.interval):
        return None
    if seeds_to_settle(estimate, comparisons):
        return None
    doubled = replace(estimate, deviation=estimate.deviation * math.sqrt(2), sampling=None)
    seeds = _fewest(
        estimate.seeds, MOST_SEEDS, lambda n: _is_enough(replace(doubled, seeds=n), level)
    )
    if seeds is None:
        return None

    def enough(conversations: int) -> bool:
        more = conversations / sampling.conversations
        then = replace(sampling, variance=sampling.variance / more, freedom=sampling.freedom * more)
        return _is_enough(replace(estimate, seeds=seeds, sampling=then), level)

    conversations = _fewest(sampling.conversations + 1, MOST_CONVERSATIONS, enough)
    return Design(conversations, seeds) if conversations else None


def growth_to_settle(margin: float, difference: float) -> float:
    """By what factor the conversations must grow to detect `difference`, given today's 95% margin.

    This is the normal approximation, with the whole error falling as the root of the conversations.
    Where each seed holds out its own, their sampling error cannot be told from that of training.
    """
    detectable = margin * (1 + ndtri(POWER) / ndtri(1 - ALPHA / 2))
    # At least double: an interval may exclude zero where the verdict, which is corrected, does not.
    return max(float(detectable / difference) ** 2, 2)


def _is_enough(estimate: Estimate, level: float) -> bool:
    """Whether it has `POWER`: by the noncentral t, or with a sampling error by the normal."""
    size, seeds = abs(estimate.difference or 0), estimate.seeds
    if estimate.constant and sign_test(seeds, 0) > level:
        return False
    if estimate.sampling and estimate.sampling.variance:
        error = math.sqrt(estimate.deviation**2 / seeds + estimate.sampling.variance)
        return bool(size >= estimate.margin(level) + ndtri(POWER) * error)
    effect = size / max(estimate.deviation, RESOLUTION)
    missed = nctdtr(seeds - 1, effect * seeds**0.5, stdtrit(seeds - 1, 1 - level / 2))
    return bool(np.isnan(missed) or missed <= 1 - POWER)  # NaN is a tail too thin to compute


def _fewest(least: int, most: int, enough: Callable[[int], bool]) -> int | None:
    found = bisect_left(range(most + 1), True, lo=least, key=enough)
    return found if found <= most else None

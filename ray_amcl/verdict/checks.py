"""Three checks of an arm against its baseline, for harm that the loss does not show.

Junk teaches the words and the style of the user's replies, and so lowers the loss as well.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from ray_amcl.verdict.conversations import Parts, parts_of, sampling_error
from ray_amcl.verdict.runs import Run, sampling_error_of
from ray_amcl.verdict.statistics import Estimate, SamplingError, paired

BARRING = ("preference", "ending")  # the checks that an arm can fail. Higher is better
# The share of the baseline's figure that an arm may lose. It is a judgement: without it, enough
# conversations would show some fall in almost any arm.
TOLERANCE = 0.02


class Check(NamedTuple):
    baseline: float  # its own mean
    estimate: Estimate  # of the arm's less that

    @property
    def has_fallen(self) -> bool:
        """Its interval is not corrected for the number of checks, which would let junk through."""
        fall = -(self.estimate.difference or 0)
        return self.estimate.excludes_zero and fall > TOLERANCE * abs(self.baseline)


def checks_of(pairs: Sequence[tuple[Run, Run]], split: str, untaken: set[int]) -> dict[str, Check]:
    """From each seed's arm and baseline. A seed counts where both stored what a check takes."""
    found = {}
    for name in BARRING:
        seeds = {}
        for pair in pairs:
            ours, theirs = (run.parts(split, name, "checks") for run in pair)
            if ours and theirs and ours.below.any():
                seeds[pair] = ours, theirs
        if seeds:
            sampling = sampling_error_of(list(seeds), split, name, "checks")
            found[name] = _check(list(seeds.values()), sampling)
    if pairs and untaken:
        losses = [(_on_heap(ours, untaken), _on_heap(theirs, untaken)) for ours, theirs in pairs]
        sampling = sampling_error(losses, [sorted(untaken)] * len(losses))
        found["forgetting"] = _check(losses, sampling)
    return found


def untaken_by(runs: Iterable[Run]) -> set[int]:
    """The conversations of the heap's sample that all these runs scored, so none trained on."""
    scored = [{line["dialogue"] for line in run.heap_losses} for run in runs]
    return set.intersection(*scored) if scored else set()


def _on_heap(run: Run, untaken: set[int]) -> Parts:
    parts = parts_of((line for line in run.heap_losses if line["dialogue"] in untaken), "loss")
    assert parts
    return parts


def _check(seeds: Sequence[tuple[Parts, Parts]], sampling: SamplingError | None) -> Check:
    arm, baseline = ([pair[side].score for pair in seeds] for side in (0, 1))
    return Check(fmean(baseline), paired(arm, baseline, sampling))

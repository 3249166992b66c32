"""Did it help? Each group of a sweep against its baseline, seed by seed."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from ray_amcl.config.metrics import metric_named
from ray_amcl.verdict.runs import Run, unlike
from ray_amcl.verdict.sequential import allowing_for_looks
from ray_amcl.verdict.statistics import ALPHA, Estimate, holm, paired, seeds_to_settle
from ray_amcl.verdict.sweeps import Group, Sweep

Outcome = Literal["better", "worse", "no detectable difference", "too few seeds"]


@dataclass(frozen=True)
class Ruling:
    """On the declared metric, allowing for the other comparisons of the sweep."""

    outcome: Outcome
    estimate: Estimate
    adjusted_p: float | None
    seeds_to_settle: int | None


def rule(estimates: Sequence[Estimate], metric: str) -> list[Ruling]:
    rulings = []
    for estimate, p in zip(estimates, holm([each.p for each in estimates]), strict=True):
        outcome: Outcome
        needed = None
        if p is None or estimate.difference is None:
            outcome = "too few seeds"
        elif p <= ALPHA:
            gain = estimate.difference * metric_named(metric).direction
            outcome = "better" if gain > 0 else "worse"
        else:
            outcome, needed = "no detectable difference", seeds_to_settle(estimate, len(estimates))
        rulings.append(Ruling(outcome, estimate, p, needed))
    return rulings


@dataclass(frozen=True)
class Speed:
    """The means are over the seeds that `reached` the loss."""

    seeds: int
    reached: int
    steps: float | None = None
    seconds: float | None = None
    seconds_with_scoring: float | None = None


def speed(group: Group, baseline: Group) -> Speed | None:
    """Each seed chases the baseline's run on that seed. None where losses do not compare."""
    targets = baseline.finished
    pairs = [(run, targets[seed]) for seed, run in group.finished.items() if seed in targets]
    if not pairs or unlike([run for pair in pairs for run in pair], "validation", "loss"):
        return None
    if any(a.inputs.get("round_pairs") != b.inputs.get("round_pairs") for a, b in pairs):
        return None
    arrivals = [(run, at) for run, target in pairs if (at := _arrival(run, target)) is not None]
    if not arrivals:
        return Speed(len(pairs), 0)
    seconds = fmean(run.seconds[index] for run, index in arrivals)
    steps = fmean(run.rounds[index]["step"] for run, index in arrivals)
    scoring = fmean(run.inputs["scoring_seconds"] for run, _ in arrivals)
    return Speed(len(pairs), len(arrivals), steps, seconds, seconds + scoring)


def at_equal_time(group: Group, baseline: Group) -> float | None:
    """Its best validation loss by the time that the baseline ended, less the baseline's best."""
    differences = []
    for seed, run in group.finished.items():
        if other := baseline.finished.get(seed):
            ours, theirs = ([*each.curve("metrics", "loss").values()] for each in (run, other))
            in_time = bisect_right(run.seconds, other.seconds[-1])
            differences.append(min(ours[: max(in_time, 1)]) - min(theirs))
    return fmean(differences) if differences else None


def _arrival(run: Run, target: Run) -> int | None:
    """The first round of its last phase with the target's final loss."""
    loss = target.rounds[-1]["metrics"]["loss"]
    reached = (line for line in run.last_phase if line["metrics"]["loss"] <= loss)
    return next(map(run.rounds.index, reached), None)


@dataclass(frozen=True)
class Comparison:
    group: Group
    baseline: Group | None
    estimates: dict[str, Estimate]  # for each metric on which the two can be compared
    speed: Speed | None = None
    obstacle: str = ""  # why the declared metric is not among those
    ruling: Ruling | None = None  # unless there is an obstacle

    @property
    def outcome(self) -> str:
        return self.ruling.outcome if self.ruling else "not compared"


def compare(sweep: Sweep) -> list[Comparison]:
    """Every group but the baselines."""
    baselines = {group: sweep.baseline_of(group) for group in sweep.groups}
    comparisons = [_measure(sweep, one, other) for one, other in baselines.items() if one != other]
    estimates = [each.estimates[sweep.metric] for each in comparisons if not each.obstacle]
    if sweep.looks:
        estimates = [allowing_for_looks(each, *sweep.looks) for each in estimates]
    rulings = iter(rule(estimates, sweep.metric))
    return [each if each.obstacle else replace(each, ruling=next(rulings)) for each in comparisons]


def measured(comparisons: Sequence[Comparison]) -> list[Comparison]:
    return [each for each in comparisons if any(one.seeds for one in each.estimates.values())]


def _measure(sweep: Sweep, group: Group, baseline: Group | None) -> Comparison:
    if baseline is None:
        return Comparison(group, None, {}, obstacle="the baseline has no trial in its cell")
    if group.pruned or baseline.pruned:
        who = "it" if group.pruned else "its baseline"
        return Comparison(group, baseline, {}, obstacle=f"{who} was stopped early")
    ours, theirs = group.finished, baseline.finished
    runs = [*ours.values(), *theirs.values()]
    seeds = [seed for seed in ours if seed in theirs]
    scores = [(ours[seed].scores(sweep.split), theirs[seed].scores(sweep.split)) for seed in seeds]
    estimates = {}
    for metric in sweep.ranked:
        if not unlike(runs, sweep.split, metric):
            both = [(a[metric], b[metric]) for a, b in scores if metric in a and metric in b]
            estimates[metric] = paired([a for a, _ in both], [b for _, b in both])
    obstacle = unlike(runs, sweep.split, sweep.metric)
    return Comparison(group, baseline, estimates, speed(group, baseline), obstacle)


def best_first(sweep: Sweep, comparisons: Sequence[Comparison]) -> list[Comparison]:
    def merit(each: Comparison) -> tuple[bool, bool, float]:
        estimate = each.ruling.estimate if each.ruling else Estimate(0)
        gain = metric_named(sweep.metric).direction * (estimate.difference or 0)
        return each.outcome == "better", estimate.interval is not None, gain

    return sorted(comparisons, key=merit, reverse=True)

"""Did it help? Each group of a sweep against its baseline, seed by seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ray_amcl.config.metrics import metric_named
from ray_amcl.verdict.checks import BARRING, Check, checks_of, untaken_by
from ray_amcl.verdict.runs import sampling_error_of, unlike_on_a_seed
from ray_amcl.verdict.sequential import allowing_for_looks
from ray_amcl.verdict.settling import Design, design_to_settle, seeds_to_settle
from ray_amcl.verdict.speed import Speed, speed
from ray_amcl.verdict.statistics import ALPHA, Estimate, holm, paired
from ray_amcl.verdict.sweeps import Group, Sweep

Outcome = Literal["better", "worse", "no detectable difference", "too few seeds", "incomplete"]


@dataclass(frozen=True)
class Ruling:
    """The verdict on the sweep's metric, Holm-corrected for its other comparisons."""

    outcome: Outcome
    estimate: Estimate
    adjusted_p: float | None
    seeds_to_settle: int | None = None
    design_to_settle: Design | None = None  # where no number of seeds would
    withheld: str = ""  # why it is `incomplete`


def rule(estimates: Sequence[Estimate], metric: str) -> list[Ruling]:
    rulings = []
    for estimate, p in zip(estimates, holm([each.p for each in estimates]), strict=True):
        if p is None or estimate.difference is None:
            ruling = Ruling("too few seeds", estimate, p)
        elif p <= ALPHA:
            gain = estimate.difference * metric_named(metric).direction
            ruling = Ruling("better" if gain > 0 else "worse", estimate, p)
        else:
            seeds = seeds_to_settle(estimate, len(estimates))
            design = design_to_settle(estimate, len(estimates))
            ruling = Ruling("no detectable difference", estimate, p, seeds, design)
        rulings.append(ruling)
    return rulings


@dataclass(frozen=True)
class Comparison:
    group: Group
    baseline: Group | None
    estimates: dict[str, Estimate]  # for each metric on which the two can be compared
    speed: Speed | None = None
    obstacle: str = ""  # why the declared metric is not among those
    ruling: Ruling | None = None  # unless there is an obstacle
    checks: dict[str, Check] = field(default_factory=dict)

    @property
    def fails(self) -> list[str]:
        """The checks on which it is clearly worse. With any, it is not advised."""
        return [name for name in BARRING if name in self.checks and self.checks[name].has_fallen]

    @property
    def wins(self) -> bool:
        return self.outcome == "better" and not self.fails

    @property
    def outcome(self) -> str:
        return self.ruling.outcome if self.ruling else "not compared"


def compare(sweep: Sweep) -> list[Comparison]:
    """Every group but the baselines."""
    baselines = {group: sweep.baseline_of(group) for group in sweep.groups}
    untaken = untaken_by(run for group in sweep.groups for run in group.finished.values())
    comparisons = [_measure(sweep, a, b, untaken) for a, b in baselines.items() if a != b]
    estimates = [each.estimates[sweep.metric] for each in comparisons if not each.obstacle]
    if sweep.looks:
        estimates = [allowing_for_looks(each, *sweep.looks) for each in estimates]
    rulings = iter(rule(estimates, sweep.metric))
    return [each if each.obstacle else _ruled(each, next(rulings)) for each in comparisons]


def _ruled(comparison: Comparison, ruling: Ruling) -> Comparison:
    """A side that lacks seeds cannot win: they may be its bad ones, which is survivorship bias."""
    group, baseline = comparison.group, comparison.baseline
    if baseline and ruling.outcome in ("better", "worse"):
        winner = group if ruling.outcome == "better" else baseline
        if winner.failed:
            reason = f"“{winner.name}” failed on {winner.failed} of its {len(winner.runs)} seeds"
            ruling = replace(ruling, outcome="incomplete", withheld=reason)
        elif waiting := next((each for each in (group, baseline) if each.unfinished), None):
            reason = f"“{waiting.name}” has trials still to end"
            ruling = replace(ruling, outcome="incomplete", withheld=reason)
    return replace(comparison, ruling=ruling)


def measured(comparisons: Sequence[Comparison]) -> list[Comparison]:
    return [each for each in comparisons if any(one.seeds for one in each.estimates.values())]


def _measure(sweep: Sweep, group: Group, baseline: Group | None, untaken: set[int]) -> Comparison:
    if baseline is None:
        return Comparison(group, None, {}, obstacle="the baseline has no trial in its cell")
    if group.pruned or baseline.pruned:
        who = "it" if group.pruned else "its baseline"
        return Comparison(group, baseline, {}, obstacle=f"{who} was stopped early")
    ours, theirs, split = group.finished, baseline.finished, sweep.split
    pairs = [(run, theirs[seed]) for seed, run in ours.items() if seed in theirs]
    estimates = {}
    for metric in sweep.ranked:
        if not unlike_on_a_seed([ours, theirs], split, metric):
            both = [pair for pair in pairs if all(metric in run.scores(split) for run in pair)]
            a, b = ([pair[side].judged_score(split, metric) for pair in both] for side in (0, 1))
            # A sampling error takes a pass over every reply, so exploratory metrics get none.
            wanted = metric in (sweep.metric, "loss") and len(both) > 1
            sampling = sampling_error_of(both, split, metric) if wanted else None
            estimates[metric] = paired(a, b, sampling)
    obstacle = unlike_on_a_seed([ours, theirs], split, sweep.metric)
    checks = checks_of(pairs, split, untaken) if "loss" in estimates else {}
    return Comparison(group, baseline, estimates, speed(group, baseline), obstacle, checks=checks)


def best_first(sweep: Sweep, comparisons: Sequence[Comparison]) -> list[Comparison]:
    def merit(each: Comparison) -> tuple[bool, bool, float]:
        estimate = each.ruling.estimate if each.ruling else Estimate(0)
        gain = metric_named(sweep.metric).direction * (estimate.difference or 0)
        return each.wins, estimate.interval is not None, gain

    return sorted(comparisons, key=merit, reverse=True)

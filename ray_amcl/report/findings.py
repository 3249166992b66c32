"""The verdict in words and tables."""

from typing import get_args

from ray_amcl.config.metrics import metric_named
from ray_amcl.report.formatting import (
    counted,
    heading,
    listing,
    metric_name,
    probability,
    scale,
    signed,
    spread,
    whole,
)
from ray_amcl.report.runs import unlike
from ray_amcl.report.statistics import FEWEST_SEEDS, MOST_SEEDS, Estimate
from ray_amcl.report.sweeps import Sweep
from ray_amcl.report.tables import MISSING, Table
from ray_amcl.report.verdict import Comparison, Outcome, Ruling, at_equal_time, speed

NOT_COMPARED = "not compared"
MOST_NAMED = 3  # in the headline; more are counted

# What is said of one group, and of several.
_PREDICATES = {
    "better": ("is better", "are better"),
    "worse": ("is worse", "are worse"),
    "no detectable difference": ("shows no detectable difference", "show no detectable difference"),
    "too few seeds": ("has too few seeds to tell", "have too few seeds to tell"),
    NOT_COMPARED: ("cannot be compared", "cannot be compared"),
}


def outcome(comparison: Comparison) -> str:
    return comparison.ruling.outcome if comparison.ruling else NOT_COMPARED


def headline(sweep: Sweep, comparisons: list[Comparison]) -> str:
    if not sweep.count("finished"):
        failed = f", and {sweep.count('failed'):,} failed" if sweep.count("failed") else ""
        return f"There is no verdict: no trial of {len(sweep.runs):,} has finished{failed}."
    measure = f"{sweep.split} {'loss' if sweep.metric == 'loss' else metric_name(sweep.metric)}"
    if not comparisons:
        group = sweep.groups[0]
        values = group.values(sweep.split, sweep.metric)
        unit = "%" if scale(sweep.metric) > 1 else ""
        found = f"{spread(sweep.metric, values)}{unit} over {counted(len(values), 'seed')}"
        known = f": its {measure} is {found}" if values else ""
        return f"There is nothing to compare {group.name} with{known}."
    clauses = []
    for kind in (*get_args(Outcome), NOT_COMPARED):
        if alike := [each for each in comparisons if outcome(each) == kind]:
            clauses.append(_clause(alike, len(comparisons), sweep.metric))
    opening = "So far, on" if sweep.count("unfinished") else "On"
    return f"{opening} {measure} against {baseline_name(sweep)}, {'; '.join(clauses)}."


def _clause(alike: list[Comparison], total: int, metric: str) -> str:
    names, ruling = [each.group.name for each in alike], alike[0].ruling
    one, several = _PREDICATES[outcome(alike[0])]
    if len(names) > 1:
        subject = listing(names) if len(names) <= MOST_NAMED else f"{len(names)} of {total}"
        return f"{subject} {several}"
    if ruling and ruling.outcome in ("better", "worse"):
        size = signed(metric, ruling.estimate.difference or 0)[0].lstrip("+-")
        return f"{names[0]} {one} by {size}{' points' if scale(metric) > 1 else ''}"
    return f"{names[0]} {one}"


def baseline_name(sweep: Sweep) -> str:
    baselines = {found.name for group in sweep.groups if (found := sweep.baseline_of(group))}
    return baselines.pop() if len(baselines) == 1 else f"{sweep.baseline} in the same cell"


def caveats(sweep: Sweep, comparisons: list[Comparison]) -> list[str]:
    """What a reader must know before trusting the headline."""
    notes, trials = [], counted(len(sweep.runs), "trial")
    if waiting := sweep.count("unfinished"):
        notes.append(f"The sweep is unfinished: {waiting:,} of {trials} still to end.")
    if failed := sweep.count("failed"):
        notes.append(
            f"{failed:,} of {trials} failed. Only seeds that both sides finished are paired, "
            "which flatters an arm that fails on its bad seeds."
        )
    for obstacle in dict.fromkeys(each.obstacle for each in comparisons if each.obstacle):
        names = [each.group.name for each in comparisons if each.obstacle == obstacle]
        notes.append(f"Not compared, because {obstacle}: {listing(names)}.")
    runs = [run for group in sweep.groups for run in group.finished.values()]
    kinds = {"bleu": "Scores", "loss": "Losses", "coherence": "Embedding metrics"}
    reasons = {what: unlike(runs, sweep.split, metric) for metric, what in kinds.items()}
    for reason in filter(None, dict.fromkeys(reasons.values())):
        what = next(what for what in reasons if reasons[what] == reason)
        notes.append(f"{what} do not compare across the whole sweep, because {reason}.")
    return notes + _selection_caveats(sweep)


def _selection_caveats(sweep: Sweep) -> list[str]:
    notes = []
    if sweep.searched:
        notes.append("Each arm stands for its setting with the best mean on validation.")
    if sweep.split == "validation" and (sweep.searched or sweep.count("pruned")):
        notes.append(
            "This verdict is optimistic: the settings were chosen on the validation scores "
            "that it judges. Confirm it with split=test."
        )
    for group in sweep.groups:
        runs = [run for setting in group.settings for run in setting.runs]
        if len(group.settings) > 1 and (reason := unlike(runs, "validation", sweep.metric)):
            notes.append(f"The choice of setting for {group.name} is unsound, because {reason}.")
    return notes


def verdict_table(sweep: Sweep, comparisons: list[Comparison]) -> Table:
    rows = [
        [each.group.name, *_ruling_cells(each.ruling, sweep.metric)]
        if each.ruling
        else [each.group.name, *[MISSING] * 4, NOT_COMPARED, MISSING]
        for each in comparisons
    ]
    rulings = [each.ruling for each in comparisons if each.ruling]
    better = "Higher" if metric_named(sweep.metric).direction > 0 else "Lower"
    notes = [
        f"{better} is better. Paired t intervals "
        f"over seeds; p is Holm-corrected for {counted(len(rulings), 'comparison')}."
    ]
    if any(map(_only_uncorrected, rulings)):
        notes.append("* Excludes zero, but the interval is uncorrected and the verdict is not.")
    if any(each.estimate.constant for each in rulings):
        notes.append("Where neither score moves with the seed, p is from a sign test.")
    if any(each.outcome == "too few seeds" for each in rulings):
        notes.append(f"A verdict takes {FEWEST_SEEDS} seeds that both sides finished.")
    if any(each.seeds_to_settle for each in rulings):
        notes.append(
            "Seeds to settle would detect the difference four times in five, if it is real."
        )
    return Table(
        f"{heading(sweep.metric)} on {sweep.split}, less that of {baseline_name(sweep)}",
        ["Arm", "Seeds", "Difference", "95% interval", "p", "Verdict", "Seeds to settle"],
        rows,
        " ".join(notes),
        name="verdict",
    )


def _only_uncorrected(ruling: Ruling) -> bool:
    return ruling.outcome == "no detectable difference" and ruling.estimate.excludes_zero


def _ruling_cells(ruling: Ruling, metric: str) -> list[str]:
    estimate = ruling.estimate
    difference = interval = MISSING
    if estimate.difference is not None:
        difference, *ends = signed(metric, estimate.difference, *(estimate.interval or ()))
        if ends:
            interval = f"[{', '.join(ends)}]" + ("*" if _only_uncorrected(ruling) else "")
    needed = whole(ruling.seeds_to_settle)
    if ruling.outcome == "no detectable difference" and estimate.difference and needed == MISSING:
        needed = f"> {MOST_SEEDS:,}"
    p = probability(ruling.adjusted_p)
    return [str(estimate.seeds), difference, interval, p, ruling.outcome, needed]


def exploratory_table(sweep: Sweep, comparisons: list[Comparison]) -> Table:
    metrics = [each for each in sweep.ranked if each != sweep.metric]
    rows = [
        [each.group.name, *(_margin(metric, each.estimates.get(metric)) for metric in metrics)]
        for each in comparisons
        if any(estimate.seeds for estimate in each.estimates.values())
    ]
    return Table(
        "The other metrics, less the baseline's (exploratory)",
        ["Arm", *map(heading, metrics)],
        rows,
        "± is half the 95% interval, and * marks one that excludes zero. Nothing here is "
        "corrected, so one cell in twenty earns a * by chance. To test a lead, declare it as the "
        "sweep's metric and use new seeds.",
        name="exploratory",
    )


def _margin(metric: str, estimate: Estimate | None) -> str:
    if estimate is None or estimate.difference is None:
        return MISSING
    if estimate.interval is None:
        return signed(metric, estimate.difference)[0]
    mean, margin = signed(metric, estimate.difference, estimate.interval[1] - estimate.difference)
    starred = estimate.excludes_zero and not estimate.constant
    return f"{mean} ± {margin.removeprefix('+')}{'*' if starred else ''}"


def speed_table(sweep: Sweep) -> Table:
    rows = []
    for group in sweep.groups:
        baseline = sweep.baseline_of(group)
        if baseline and (found := speed(group, baseline)):
            times = (found.seconds, found.seconds_with_scoring)
            rows.append(
                [
                    group.name,
                    f"{found.reached} of {found.seeds}",
                    whole(found.steps),
                    *(MISSING if each is None else f"{each:,.1f}" for each in times),
                    *signed("loss", at_equal_time(group, baseline) or 0),
                ]
            )
    return Table(
        "Reaching the baseline's final validation loss",
        [
            "Arm",
            "Seeds that reached it",
            "Steps",
            "Seconds",
            "Seconds with scoring",
            "Loss at equal time",
        ],
        rows,
        "Means over the seeds that reached it, to the next validation. Scoring is what the "
        "difficulty scores and the pilot run cost when they were first computed; a sweep pays "
        "it once. The last column is the best validation loss by the time that the baseline "
        "ended, less the baseline's. Seconds depend on what else the machine was doing.",
        name="speed",
    )

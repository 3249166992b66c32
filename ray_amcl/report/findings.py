"""The verdict's tables, and what a reader must know before trusting it."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ray_amcl.config.models import MODELS
from ray_amcl.config.models.base import ModelSettings
from ray_amcl.report.cells import Cell, Interval, Number, OutOf, number
from ray_amcl.report.corpus_tables import OVERLAP_KEPT, cut_notes, keeps_overlap, leak_notes
from ray_amcl.report.even_mixture import even_mixture_notes
from ray_amcl.report.formatting import about, better, counted, heading, listing, probability, signed
from ray_amcl.report.tables import Table
from ray_amcl.verdict.comparison import Comparison, Ruling, measured
from ray_amcl.verdict.runs import Run, unlike_on_a_seed
from ray_amcl.verdict.settling import MOST_SEEDS
from ray_amcl.verdict.speed import at_equal_time, speed
from ray_amcl.verdict.statistics import FEWEST_SEEDS, Estimate
from ray_amcl.verdict.sweeps import Sweep

PAST_BEST = 0.05  # nats above the lowest validation loss; less is within a round's noise
STILL_FALLING = 0.01  # nats over the last fifth of the steps


def caveats(sweep: Sweep, comparisons: list[Comparison]) -> list[str]:
    notes, trials = [], counted(len(sweep.runs), "trial")
    if waiting := sweep.count("unfinished"):
        notes.append(f"The sweep is unfinished: {waiting:,} of {trials} still to end.")
    if failed := sweep.count("failed"):
        notes.append(f"{failed:,} of {trials} failed. An arm that lacks such a seed cannot win.")
    for obstacle in dict.fromkeys(each.obstacle for each in comparisons if each.obstacle):
        names = [each.group.name for each in comparisons if each.obstacle == obstacle]
        notes.append(f"Not compared, because {obstacle}: {listing(names)}.")
    finished = {group.name: [*group.finished.values()] for group in sweep.baseline_first}
    sides = [group.finished for group in sweep.baseline_first]
    kinds = {"bleu": "Scores", "loss": "Losses", "coherence": "Embedding metrics"}
    kinds["relevance"] = "Scores of relevance"
    kinds = {name: kind for name, kind in kinds.items() if name in sweep.metrics}
    # Each reason once, with the first kind that it bars.
    reasons = {unlike_on_a_seed(sides, sweep.split, m): kinds[m] for m in reversed(kinds)}
    for reason, what in ((reason, what) for reason, what in reasons.items() if reason):
        notes.append(f"{what} do not compare across the whole sweep, because {reason}.")
    if sweep.search_seed is not None:
        notes.append(
            f"Each arm stands for its simplest setting within a standard error of the best on seed "
            f"{sweep.search_seed}'s validation. Where another seed tests on some of those "
            "conversations, its differences leave them out."
        )
    elif sweep.searched:
        notes.append(
            "Each arm stands for its simplest setting within a standard error of the best mean on "
            "validation."
        )
    if sweep.split == "validation" and (sweep.searched or sweep.count("pruned")):
        notes.append(
            "This verdict is optimistic: the settings were chosen on the validation scores "
            "that it judges. Confirm it with split=test."
        )
    for group in sweep.groups:
        sides = [setting.by_seed for setting in group.settings]
        if reason := unlike_on_a_seed(sides, "validation", sweep.metric):
            notes.append(f"The choice of setting for {group.name} is unsound, because {reason}.")
    return notes + run_caveats(finished)


def run_caveats(arms: Mapping[str, Sequence[Run]]) -> list[str]:
    notes, runs = [], [run for each in arms.values() for run in each]
    ends = {name: np.mean([*map(_last_and_lowest, each)], 0) for name, each in arms.items() if each}
    if late := {name: each for name, each in ends.items() if each[0] - each[1] > PAST_BEST}:
        name, (kept, lowest) = next(iter(late.items()))
        others = f", and so did {counted(len(late) - 1, 'other')}" if len(late) > 1 else ""
        notes.append(
            f"The result rests on a run past its best: “{name}” ended at a validation loss of "
            f"{kept:.2f} after reaching {lowest:.2f}{others}. Its train.select did not keep "
            "the lowest loss."
        )
    trained = [each for each in arms.values() if each]
    if trained and all(np.mean([*map(_last_fall, each)]) > STILL_FALLING for each in trained):
        if len(arms) > 1:
            notes.append(
                "Every arm was still improving when it stopped, so the verdict says which learns "
                "sooner, and may not hold for longer training."
            )
        else:
            notes.append("The model was still improving when it stopped. Train it for longer.")
    notes += cut_notes(arms)
    if copies := [run.inputs["near_copies"] for run in runs if "near_copies" in run.inputs]:
        share = f"{'Up to ' * (len(set(copies)) > 1)}{max(copies):.1%} of the exemplars"
        notes.append(f"{share} are near-copies of the true reply, which the model can just copy.")
    notes += even_mixture_notes(arms)
    notes += leak_notes([run for run in runs if run.inputs])
    return notes + [OVERLAP_KEPT] * any(keeps_overlap(r.inputs["audit"]) for r in runs if r.inputs)


def _falling(run: Run) -> list[float]:
    """Its validation losses in the last phase, by the measure that falls as its model learns."""
    falling = MODELS.get(run.settings.get("model.name", ""), ModelSettings).falling
    return [line["metrics"][falling] for line in run.last_phase if line["metrics"]] or [0]


def _last_fall(run: Run) -> float:
    """How far the last loss is below the lowest that came before the last fifth of the steps."""
    losses, steps = _falling(run), [line["step"] for line in run.last_phase]
    if len(steps) < 2 or not run.result:
        return 0
    earlier = bisect_right(steps, steps[-1] - (steps[-1] - steps[0]) / 5)
    return min(losses[:earlier]) - losses[-1]


def _last_and_lowest(run: Run) -> tuple[float, float]:
    """Weights that were selected are not past their best."""
    losses = _falling(run)
    is_last = run.result and run.result["selected_step"] == run.result["steps"]
    return losses[-1] if is_last else min(losses), min(losses)


def verdict_table(sweep: Sweep, comparisons: list[Comparison]) -> Table:
    rows: list[list[Cell]] = [
        [each.group.name, *_ruling_cells(each, sweep.metric)] for each in comparisons
    ]
    rulings = [each.ruling for each in comparisons if each.ruling]
    notes = [f"{better(sweep.metric).capitalize()} is better.", *_coverage(comparisons)]
    notes.append(f"p is Holm-corrected for {counted(len(rulings), 'comparison')}.")
    if sweep.looks:
        notes.append(f"Both allow for a look after each seed, up to {sweep.looks[1]}.")
    if any(map(_only_uncorrected, rulings)):
        notes.append("* Excludes zero, but the interval is uncorrected and the verdict is not.")
    if any(each.estimate.constant for each in rulings):
        notes.append("Where neither score moves with the seed, p is from a sign test.")
    if any(each.outcome == "too few seeds" for each in rulings):
        notes.append(f"A verdict takes {FEWEST_SEEDS} seeds that both sides finished.")
    if any(each.seeds_to_settle for each in rulings):
        notes.append("Seeds to settle would detect the difference four times in five, if real.")
    title = f"{heading(sweep.metric)} on {sweep.split}, less that of {sweep.baseline_name}"
    columns = ["Arm", "Seeds", "Difference", "95% interval", "p", "Verdict", "Seeds to settle"]
    if any(each.design_to_settle for each in rulings):
        columns.append("Conversations to settle")
        notes.append("Conversations to settle are held-out ones, for the seeds beside them.")
    return Table(title, columns, [row[: len(columns)] for row in rows], " ".join(notes), "verdict")


def _coverage(comparisons: list[Comparison]) -> list[str]:
    errors = {
        each.group.name: each.ruling.estimate.sampling
        for each in comparisons
        if each.ruling and each.ruling.estimate.interval
    }
    alone = [name for name, error in errors.items() if not error]
    if len(alone) == len(errors):
        return ["The intervals cover the seeds alone."] if errors else []
    both = "The intervals cover the seeds' variance and the conversations' sampling error."
    return [both, f"For {listing(alone)} they cover the seeds alone."] if alone else [both]


def _only_uncorrected(ruling: Ruling) -> bool:
    return ruling.outcome == "no detectable difference" and ruling.estimate.excludes_zero


def _ruling_cells(comparison: Comparison, metric: str) -> list[Cell]:
    if (ruling := comparison.ruling) is None:
        return [None, None, None, None, "not compared", None, None]
    estimate, design = ruling.estimate, ruling.design_to_settle
    difference = interval = None
    if estimate.difference is not None:
        difference, *ends = signed(metric, estimate.difference, *(estimate.interval or ()))
        if ends:
            interval = Interval(
                ends[0].value, ends[1].value, difference.style, _only_uncorrected(ruling)
            )
    needed: list[Cell] = [ruling.seeds_to_settle, None]
    if design:
        needed = [design.seeds, about(design.conversations)]
    elif ruling.outcome == "no detectable difference" and estimate.difference and interval:
        needed[0] = ruling.seeds_to_settle or Number(MOST_SEEDS, ",", beyond=True)
    p = probability(ruling.adjusted_p)
    barred = ", but fails a check" * (ruling.outcome == "better" and not comparison.wins)
    return [estimate.seeds, difference, interval, p, ruling.outcome + barred, *needed]


def exploratory_table(sweep: Sweep, comparisons: list[Comparison]) -> Table:
    metrics = [each for each in sweep.ranked if each != sweep.metric]
    rows = [
        [each.group.name, *(_margin(metric, each.estimates.get(metric)) for metric in metrics)]
        for each in measured(comparisons)
    ]
    return Table(
        "The other metrics, less the baseline's (exploratory)",
        ["Arm", *map(heading, metrics)],
        rows,
        "± is half the 95% interval, and * marks one that excludes zero. These intervals, but for "
        "that of the loss, cover the seeds alone. Nothing here is corrected, so one "
        "cell in twenty or more earns a * by chance. To test a lead, declare it as the sweep's "
        "metric and use new seeds.",
        name="exploratory",
    )


def _margin(metric: str, estimate: Estimate | None) -> Number | None:
    if estimate is None or estimate.difference is None:
        return None
    if estimate.interval is None:
        return signed(metric, estimate.difference)[0]
    mean, margin = signed(metric, estimate.difference, estimate.interval[1] - estimate.difference)
    starred = estimate.excludes_zero and not estimate.constant
    return replace(mean, margin=margin.value, starred=starred)


def speed_table(sweep: Sweep) -> Table:
    rows: list[list[Cell]] = []
    for group in sweep.groups:
        if (baseline := sweep.baseline_of(group)) and (found := speed(group, baseline)):
            seconds = (found.seconds, found.seconds_with_scoring)
            times = (number(time, ",.1f") for time in seconds)
            gap = signed("loss", at_equal_time(group, baseline) or 0)
            reached = OutOf(found.reached, found.seeds)
            rows.append([group.name, reached, number(found.steps, ",.0f"), *times, *gap])
    columns = ["Arm", "Seeds that reached it", "Steps", "Seconds", "Seconds with scoring"]
    return Table(
        "Reaching the baseline's final validation loss",
        [*columns, "Loss at equal time"],
        rows,
        "Means over the seeds that reached it, to the next validation. Scoring is what the "
        "difficulty scores and the pilot run cost when they were first computed; a sweep pays "
        "it once. The last column is the best validation loss by the time that the baseline "
        "ended, less the baseline's. Seconds depend on what else the machine was doing.",
        name="speed",
    )

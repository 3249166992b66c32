"""Figures of scores and mixtures: over time, and across a sweep's grid."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, product
from statistics import fmean
from typing import Any

import numpy as np

from ray_amcl.config.metrics import metric_named
from ray_amcl.report.cells import Cell
from ray_amcl.report.formatting import heading, scale, score
from ray_amcl.report.page import Figure
from ray_amcl.report.plots import STROKES, Line, lines_plot
from ray_amcl.report.score_tables import NO_BLEU, WHY_NO_BLEU
from ray_amcl.report.tables import Table
from ray_amcl.verdict.names import assignments, setting_value
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.sweeps import Sweep

# The loss, and a metric of each kind in Cai et al.'s Figure 3.
CURVE_METRICS = ("loss", "bleu", "dist_1", "dist_2", "intra_1", "extrema", "coherence", "entropy_2")
BANDS = "Lines are means over seeds, and bands one standard deviation."

# A name to its runs, one a seed.
Seeds = Mapping[str, Sequence[Run]]
# After the sweep's own metric, the first of these that it has, up to six in all.
_SAMPLED = ("bleu_f1", "bow_average", "intra_dist_2", "inter_dist_2")
_PLOTTED = ("loss", *_SAMPLED, "dist_2", "bleu", "coherence", "entropy_2", "length")


def learning_curves(arms: Seeds, metrics: Sequence[str], title: str = "Learning curves") -> Figure:
    arms = {name: runs for name, runs in arms.items() if any(run.rounds for run in runs)}
    legend, panels = dict(zip(arms, cycle(STROKES))), {}
    notes = ["On a fixed subset of the validation pairs. High losses may be off the scale."]
    # Seeds and arms take different amounts, so only their passes over the own pairs line up.
    every = [run for runs in arms.values() for run in runs if run.rounds]
    by_pass = len(every) > 1 and all(run.is_single_pass for run in every)
    across = "passes over your conversations" if by_pass else "step"
    for metric in dict.fromkeys(metrics):
        seeds = {
            name: aligned([_curve(run, metric, by_pass) for run in arms[name]]) for name in arms
        }
        values = [value for each in seeds.values() for seed in each for value in seed.values()]
        if metric == "bleu" and values and max(values) < NO_BLEU:
            notes.append(f"BLEU is 0 throughout, so it is not drawn. {WHY_NO_BLEU}")
        elif values:  # or no round measured it
            lines = [Line(legend[name], seeds[name], scale(metric)) for name in arms]
            panels[heading(metric)] = lines_plot(
                heading(metric), lines, across, late=metric == "loss"
            )
    if any(len(runs) > 1 for runs in arms.values()):
        notes.append(f"{BANDS} A seed that ended early counts with its last value.")
    if any("phase" in run.rounds[0] for runs in arms.values() for run in runs if run.rounds):
        notes.append("A model that trains in phases is not whole before the last of them.")
    return Figure(title, panels, " ".join(notes), legend)


def aligned(seeds: Sequence[Mapping[Any, float]]) -> list[dict[Any, float]]:
    """Each at every x of any, from where all have begun. Or a mean would jump as seeds drop out."""
    seeds = [seed for seed in seeds if seed]
    start = max(map(min, seeds), default=0)
    xs = sorted({x for seed in seeds for x in seed if x >= start})
    ys = (np.interp(xs, [*seed], [*seed.values()]).tolist() for seed in seeds)
    return [dict(zip(xs, each, strict=True)) for each in ys]


def _curve(run: Run, metric: str, by_pass: bool) -> Mapping[Any, float]:
    curve = run.curve("metrics", metric)
    return {run.own_passes[step]: value for step, value in curve.items()} if by_pass else curve


def training_curve(run: Run) -> Figure:
    """For a run that held nothing out."""
    plot = lines_plot("Training loss", [Line(STROKES[0], [run.curve("training", "loss")])])
    note = "Each point is the mean of the batches since the one before."
    return Figure("The loss as it trained", {"Training loss": plot} if run.rounds else {}, note)


def mixtures(arms: Seeds) -> Figure:
    """Cai et al.'s Figure 4."""
    shown = {name: ("mixture", runs) for name, runs in arms.items()}
    note = BANDS if any(len(runs) > 1 for runs in arms.values()) else ""
    return _by_pool("Where the training pairs came from, over time", shown, note)


def schedule(run: Run) -> Figure:
    """One run's mixture, beside how far each curriculum had opened."""
    shown = {"Share of the draws": ("mixture", [run])} if has_choice([run]) else {}
    paced = not run.inputs.get("pools")
    if paced and any(share < 1 for line in run.rounds for share in line["admitted"].values()):
        shown["Share of pairs that it admits"] = ("admitted", [run])
    return _by_pool("Each pool over time", shown)


def has_choice(runs: Sequence[Run]) -> bool:
    """Of a mixture that lasts. A single pass has a figure of its own."""
    return any(len(run.curricula) > 1 and not run.is_single_pass for run in runs)


def _by_pool(title: str, shown: Mapping[str, tuple[str, Sequence[Run]]], note: str = "") -> Figure:
    """`shown` gives each panel's title, which part of the rounds it draws, and of which runs."""
    names = dict.fromkeys(n for _, runs in shown.values() for run in runs for n in run.curricula)
    legend, panels = dict(zip(names, cycle([*STROKES[1:], STROKES[0]]))), {}
    for label, (part, runs) in shown.items():
        lines = [Line(legend[n], aligned([run.curve(part, n) for run in runs])) for n in names]
        panels[label] = lines_plot(label, lines, shares=True)
    return Figure(title, panels, note, legend)


def across_the_grid(sweep: Sweep) -> list[Figure | Table]:
    axes = sweep.axes if any(group.finished for group in sweep.groups) else {}
    if len(axes) == 1:
        ((key, values),) = axes.items()
        if not all(_is_pair_of_numbers(value) for value in values):
            return [_against_one_key(sweep, key, values)]
        # Such as `model.phase_epochs`, which is two lengths in one key.
        halves = {f"{key}[{i}]": sorted({value[i] for value in values}) for i in (0, 1)}
        return [_heat_map(sweep, halves, lambda cell: cell[key])]
    if len(axes) == 2:
        return [_heat_map(sweep, axes, lambda cell: [cell.get(key) for key in axes])]
    return []


def _is_pair_of_numbers(value: Any) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2
    return is_pair and all(isinstance(each, int | float) for each in value)


def _against_one_key(sweep: Sweep, key: str, values: list[Any]) -> Figure:
    """Lei et al.'s Figure 5."""
    arms = sorted(sweep.arms, key=lambda arm: arm != sweep.baseline)
    legend = dict(zip(arms, cycle(STROKES)))

    def line(arm: str, metric: str) -> Line:
        seeds: dict[int, dict[int, float]] = {}
        for group in (each for each in sweep.groups if each.arm == arm):
            for seed, run in group.finished.items():
                if (value := run.scores(sweep.split).get(metric)) is not None:
                    seeds.setdefault(seed, {})[values.index(group.cell.get(key))] = value
        return Line(legend[arm], list(seeds.values()), scale(metric))

    metrics = [each for each in dict.fromkeys([sweep.metric, *_PLOTTED]) if each in sweep.metrics]
    ticks = [setting_value(value) for value in values]
    lines = {heading(metric): [line(arm, metric) for arm in arms] for metric in metrics[:6]}
    panels = {label: lines_plot(label, each, key, ticks) for label, each in lines.items()}
    title = f"Scores on {sweep.split} against {key}"
    return Figure(title, panels, BANDS, legend if len(arms) > 1 else {})


def _heat_map(sweep: Sweep, axes: dict[str, list[Any]], place: Callable[[Any], list[Any]]) -> Table:
    (down, rows), (across, columns) = axes.items()
    metric, lines, merits = sweep.metric, [*product(sweep.arms, rows)], {}
    cells: list[list[Cell]] = [
        [f"{arm} ({assignments({down: y})})", *[None] * len(columns)] for arm, y in lines
    ]
    for group in sweep.groups:
        if values := group.values(sweep.split, metric):
            row, column = place(group.cell)
            y, x = lines.index((group.arm, row)), 1 + columns.index(column)
            cells[y][x] = score(metric, fmean(values))
            merits[y, x] = metric_named(metric).direction * fmean(values)
    low, high = min(merits.values(), default=0), max(merits.values(), default=0)
    shades = {at: (merit - low) / (high - low or 1) for at, merit in merits.items()}
    title = f"{heading(metric)} on {sweep.split} across the grid"
    names = ["Arm", *(assignments({across: column}) for column in columns)]
    return Table(title, names, cells, "Means over seeds. Darker is better.", "grid", shades=shades)

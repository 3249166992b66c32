"""Figures of scores and mixtures: over time, and across a sweep's grid."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from statistics import fmean
from typing import Any

import numpy as np

from ray_amcl.config.metrics import metric_named
from ray_amcl.report.formatting import heading, scale, score, setting_value
from ray_amcl.report.page import Figure
from ray_amcl.report.plots import STROKES, Line, heat_map, lines_plot
from ray_amcl.report.runs import Run, unlike
from ray_amcl.report.sweeps import Sweep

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
    legend = dict(zip(arms, cycle(STROKES)))
    panels = {}
    for metric in metrics if arms else ():
        lines = [
            Line(legend[name], [run.curve("metrics", metric) for run in runs], scale(metric))
            for name, runs in arms.items()
        ]
        if any(any(line.seeds) for line in lines):  # or no round measured it
            label = heading(metric)
            panels[label] = lines_plot(label, lines, skip_start=metric == "loss")
    notes = ["On a fixed subset of the validation pairs. The first losses may be off the scale."]
    if any(len(runs) > 1 for runs in arms.values()):
        notes.append(BANDS)
    if any("phase" in run.rounds[0] for runs in arms.values() for run in runs if run.rounds):
        notes.append("A model that trains in phases is not whole before the last of them.")
    return Figure(title, panels, " ".join(notes), legend)


def mixtures(arms: Seeds) -> Figure:
    """Cai et al.'s Figure 4, for each arm whose policy has a choice."""
    shown = {name: ("mixture", runs) for name, runs in arms.items() if has_choice(runs)}
    note = f"The share of the draws that goes to each pool. {BANDS}"
    return _by_curriculum("The policy's mixture", shown, note)


def schedule(run: Run) -> Figure:
    """One run's mixture, beside how far each curriculum had opened."""
    shown = {"Share of the draws": ("mixture", [run])} if has_choice([run]) else {}
    paced = not run.inputs.get("pools")
    if paced and any(share < 1 for line in run.rounds for share in line["admitted"].values()):
        shown["Share of pairs that it admits"] = ("admitted", [run])
    return _by_curriculum("Each pool over time", shown)


def has_choice(runs: Sequence[Run]) -> bool:
    return any(len(line["admitted"]) > 1 for run in runs for line in run.rounds[:1])


def _by_curriculum(
    title: str, shown: Mapping[str, tuple[str, Sequence[Run]]], note: str = ""
) -> Figure:
    """`shown` gives each panel's title, which part of the rounds it draws, and of which runs."""
    names = dict.fromkeys(n for _, runs in shown.values() for run in runs for n in run.curricula)
    legend = dict(zip(names, cycle([*STROKES[1:], STROKES[0]])))
    panels = {
        label: lines_plot(
            label,
            [Line(legend[name], [run.curve(part, name) for run in runs]) for name in names],
            from_zero=True,
        )
        for label, (part, runs) in shown.items()
    }
    return Figure(title, panels, note, legend)


def grid_figures(sweep: Sweep) -> list[Figure]:
    axes = sweep.axes
    if not any(group.finished for group in sweep.groups):
        return []
    if len(axes) == 1:
        ((key, values),) = axes.items()
        if not all(_is_pair_of_numbers(value) for value in values):
            return [_against_one_key(sweep, key, values)]
        # Such as `model.phase_epochs`, which is two lengths in one key.
        halves = {f"{key}[{i}]": sorted({value[i] for value in values}) for i in (0, 1)}
        return [_heat_maps(sweep, halves, lambda cell: cell[key])]
    if len(axes) == 2:
        return [_heat_maps(sweep, axes, lambda cell: [cell.get(key) for key in axes])]
    return []


def _is_pair_of_numbers(value: Any) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2
    return is_pair and all(isinstance(each, int | float) for each in value)


def _warning(sweep: Sweep, metric: str) -> str:
    runs = (run for group in sweep.groups for run in group.finished.values())
    reason = unlike(runs, sweep.split, metric)
    return f" Not all of these compare, because {reason}." if reason else ""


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
    panels = {
        heading(metric): lines_plot(heading(metric), [line(a, metric) for a in arms], key, ticks)
        for metric in metrics[:6]
    }
    title = f"Scores on {sweep.split} against {key}"
    return Figure(title, panels, BANDS + _warning(sweep, "loss"), legend if len(arms) > 1 else {})


def _heat_maps(
    sweep: Sweep, axes: dict[str, list[Any]], coordinates: Callable[[dict[str, Any]], list[Any]]
) -> Figure:
    (down, rows), (across, columns) = axes.items()
    metric = sweep.metric
    means = {arm: np.full((len(rows), len(columns)), np.nan) for arm in sweep.arms}
    for group in sweep.groups:
        if values := group.values(sweep.split, metric):
            row, column = coordinates(group.cell)
            means[group.arm][rows.index(row), columns.index(column)] = fmean(values)
    merits = {arm: metric_named(metric).direction * each for arm, each in means.items()}
    limits = np.nanmin(list(merits.values())), np.nanmax(list(merits.values()))
    names = (down, [*map(setting_value, rows)]), (across, [*map(setting_value, columns)])
    panels = {
        arm: heat_map(
            arm,
            merits[arm],
            [[score(metric, None if np.isnan(mean) else mean) for mean in row] for row in each],
            names,
            "Blues",
            limits,
        )
        for arm, each in means.items()
    }
    note = "Means over seeds. Darker is better, on one scale for all arms." + _warning(
        sweep, metric
    )
    return Figure(f"{heading(metric)} on {sweep.split} across the grid", panels, note)

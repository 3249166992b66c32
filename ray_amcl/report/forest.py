"""The verdict as a figure: each arm's difference from its baseline, with its interval."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ray_amcl.atomic import write_bytes
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.report.formatting import better, heading, scale
from ray_amcl.report.plots import BLUE, GREY, INK, VERMILION, WIDTH, canvas, svg, wrapped
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.comparison import Comparison, compare, measured
from ray_amcl.verdict.sweeps import Sweep

KEY = (
    "The upright line is no difference, and a bar is a 95% interval. A blue diamond "
    "is clearly better, and an orange square clearly worse."
)
MOST_ROWS = 60  # that are drawn unasked


def save_verdict_figure(folder: Path, out: Path, metrics: Sequence[str]) -> None:
    """An SVG of the sweep in `folder`, with a panel for each of `metrics`."""
    sweep = Sweep(SweepFolder(folder))
    known = sweep.ranked
    for metric in metrics:
        if metric not in known:
            raise UserError(f"{folder} has no metric {metric!r}. {did_you_mean(metric, known)}")
    comparisons = measured(compare(sweep))
    if not comparisons:
        raise UserError(f"{folder} has no two arms that finished on the same seed.")
    write_bytes(out, forest(sweep, comparisons, metrics))


def forest(sweep: Sweep, comparisons: Sequence[Comparison], metrics: Sequence[str]) -> bytes:
    """With several metrics, the figure is to stand alone, and so carries its own caption."""
    alone = len(metrics) > 1
    names = [wrapped(each.group.name, 26 if alone else 15, 3) for each in comparisons]
    row = 0.17 + 0.14 * max(name.count("\n") + 1 for name in names)
    width = 1.6 + 2.5 * len(metrics) if alone else WIDTH
    with canvas(width, (1.5 if alone else 0.95) + row * len(names)) as figure:
        panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
        for axes, metric in zip(panels, metrics, strict=True):
            _draw(axes, comparisons, metric, metric == sweep.metric)
        panels[0].set_yticks(range(len(names)), names, color=INK)
        panels[0].set_ylim(len(names) - 0.4, -0.6)
        if alone:
            caption = f"Differences from {sweep.baseline_name} on {sweep.split}. {KEY}"
            caption += " Hollow marks are exploratory."
            figure.supxlabel(wrapped(caption, int(width * 15), 4), size=8, color=GREY)
        return svg(figure)


def mark(outcome: str) -> tuple[str, str]:
    """A colour and a marker."""
    return {"better": (BLUE, "D"), "worse": (VERMILION, "s")}.get(outcome, (GREY, "o"))


def _draw(axes: Axes, comparisons: Sequence[Comparison], metric: str, declared: bool) -> None:
    axes.axvline(0, color=INK, lw=0.8)
    for row, comparison in enumerate(comparisons):
        ruling = comparison.ruling if declared else None  # its interval allows for the looks
        estimate = ruling.estimate if ruling else comparison.estimates.get(metric)
        if estimate is None or estimate.difference is None:
            continue
        colour, marker = mark(comparison.outcome if declared else "")
        if estimate.interval:
            low, high = (end * scale(metric) for end in estimate.interval)
            axes.hlines(row, low, high, colour, lw=2)
        fill = colour if declared else "white"
        axes.plot(estimate.difference * scale(metric), row, marker, color=colour, mfc=fill, mew=1.4)
    ends = "← worse · better →" if better(metric) == "higher" else "← better · worse →"
    axes.set(title=heading(metric), xlabel=ends)
    axes.margins(x=0.08)
    axes.grid(axis="x")
    axes.xaxis.set_major_locator(MaxNLocator(3, min_n_ticks=3, steps=[1, 2, 5, 10]))

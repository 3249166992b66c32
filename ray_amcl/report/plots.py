"""Plots as SVG. Each is small, so that a page can lay them in a row or in a column.

Text is left for the browser to set, which has the fonts for any script, and is never read as TeX.
"""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ray_amcl.report.exports import one_line
from ray_amcl.report.page import Stroke

INK, GREY, FAINT, BLUE, VERMILION = "#1f2933", "#616e7c", "#e4e7eb", "#0072b2", "#d55e00"
WIDTH, HEIGHT = 3.9, 2.7  # inches

# Okabe and Ito's colours, less the yellow. Dashes tell the lines apart where colours cannot.
STROKES = (
    Stroke(INK),
    Stroke(BLUE),
    Stroke(VERMILION, (5, 1.5)),
    Stroke("#009e73", (1.2, 1.2)),
    Stroke("#e69f00"),
    Stroke("#cc79a7", (5, 1.2, 1.2, 1.2)),
    Stroke("#56b4e9", (2.5, 1.5)),
    Stroke("#8c8c8c", (8, 2)),
)
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ray-amcl",  # the same data gives the same bytes
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.wspace": 0.08,
    "grid.color": FAINT,
    "text.color": INK,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "ytick.major.size": 0,
}


@contextmanager
def canvas(width: float = WIDTH, height: float = HEIGHT, fitted: bool = True) -> Iterator[Figure]:
    """Fitting the margins to the labels doubles the time to draw."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure((width, height), layout="constrained" if fitted else None)


def svg(figure: Figure) -> bytes:
    """Call it inside the `canvas`."""
    file = io.BytesIO()
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
    )
    return file.getvalue()


def wrapped(text: str, width: int, lines: int = 2) -> str:
    """At most so many lines. One too long loses its middle, since names differ at their ends."""
    text, room = one_line(text), width * lines
    parts = textwrap.wrap(text, width)
    if len(parts) > lines:
        text = text if len(text) <= room else f"{text[: room // 2 - 1]}…{text[-(room // 2) :]}"
        parts = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(parts)


@dataclass(frozen=True)
class Line:
    """The mean over seeds, in a band of one standard deviation."""

    stroke: Stroke
    seeds: Sequence[Mapping[Any, float]]  # each seed's x to y; some may end early
    scale: float = 1

    def points(self) -> tuple[list[Any], np.ndarray, np.ndarray]:
        xs = sorted({x for seed in self.seeds for x in seed})
        ys = np.array([[seed.get(x, np.nan) for x in xs] for seed in self.seeds]) * self.scale
        mean, count = np.nanmean(ys, axis=0), np.isfinite(ys).sum(axis=0)
        return xs, mean, np.sqrt(np.nansum((ys - mean) ** 2, axis=0) / np.maximum(count - 1, 1))


def lines_plot(
    title: str,
    lines: Sequence[Line],
    across: str = "step",
    ticks: Sequence[str] = (),
    from_zero: bool = False,
    skip_start: bool = False,
) -> bytes:
    """With `ticks`, an x is an index into them. `skip_start` scales to all but the first fifth."""
    with canvas(fitted=bool(ticks)) as figure:
        axes = figure.add_subplot() if ticks else figure.add_axes((0.14, 0.17, 0.82, 0.71))
        tops = []
        for line in (each for each in lines if any(each.seeds)):
            xs, mean, deviation = line.points()
            colour, dashes = line.stroke
            marker = "o" if ticks or len(xs) == 1 else ""
            axes.plot(xs, mean, color=colour, dashes=dashes, lw=1.5, marker=marker, ms=4)
            axes.fill_between(xs, mean - deviation, mean + deviation, fc=colour, alpha=0.13)
            tops.append((mean + deviation)[len(xs) // 5 :].max())
        axes.set(title=wrapped(title, 38, 1), xlabel=wrapped(across, 44, 1))
        axes.grid(axis="y")
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        if ticks:
            _name_columns(axes, ticks)
        if from_zero:
            axes.set_ylim(0, 1.1 * axes.dataLim.ymax)
        if skip_start and tops and (span := max(tops) - axes.dataLim.ymin) > 0:
            axes.set_ylim(axes.dataLim.ymin - 0.05 * span, max(tops) + 0.15 * span)
        return svg(figure)


def _name_columns(axes: Axes, names: Sequence[str], first: float = 0) -> None:
    slanted = max(map(len, names)) * len(names) > 30
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    labels = [wrapped(name, 16, 1) for name in names]
    axes.set_xticks(first + np.arange(len(names)), labels, **(slant if slanted else {}))


def heat_map(
    title: str,
    values: np.ndarray,
    labels: Sequence[Sequence[str]],
    axes_names: tuple[tuple[str, Sequence[str]], tuple[str, Sequence[str]]],
    colours: str,
    limits: tuple[float, float],
) -> bytes:
    """`values` [rows, columns], NaN where there is none. An axis is a name and its values."""
    (down, rows), (across, columns) = axes_names
    if len(down) > 20:
        down = down.replace(".", ". ", 1)  # so that a long key breaks after its section
    with canvas(max(WIDTH, 1.2 + 0.55 * len(columns)), 1.3 + 0.38 * len(rows)) as figure:
        axes = figure.add_subplot()
        mesh = axes.pcolormesh(values, cmap=colormaps[colours], ec="white", lw=1.5)
        mesh.set_clim(*limits)
        for (row, column), value in np.ndenumerate(values):
            light = np.isnan(value) or np.dot(mesh.to_rgba(value), (0.3, 0.59, 0.11, 0)) > 0.5
            place = (column + 0.5, row + 0.5, labels[row][column])
            axes.text(*place, ha="center", va="center", size=8.5, color=INK if light else "white")
        _name_columns(axes, columns, first=0.5)
        axes.set_yticks(np.arange(len(rows)) + 0.5, [wrapped(name, 16, 1) for name in rows])
        axes.set(title=wrapped(title, 30), xlabel=wrapped(across, 36, 1), ylabel=wrapped(down, 20))
        axes.invert_yaxis()
        axes.spines["bottom"].set_visible(False)
        axes.tick_params(length=0)
        return svg(figure)


def violin(title: str, values: np.ndarray, easy_end: str) -> bytes:
    """With a box over the middle half, and whiskers from 5% to 95%."""
    with canvas(height=1.9) as figure:
        axes = figure.add_subplot()
        # Evenly spaced quantiles have the same shape as a million scores, and are quick to smooth.
        sample = np.quantile(values, np.linspace(0, 1, min(len(values), 4000)))
        shape: Any = axes.violinplot(sample, orientation="horizontal", showextrema=False)
        shape["bodies"][0].set(facecolor=BLUE, alpha=0.35)
        low, first, median, third, high = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
        axes.hlines([1, 1], [low, first], [high, third], color=INK, linewidths=[1, 5])
        axes.plot(median, 1, "o", color="white", mec=INK, ms=5)
        ends = "easy ← → hard" if easy_end == "low" else "hard ← → easy"
        axes.set(title=wrapped(title, 38, 1), xlabel=ends, yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return svg(figure)

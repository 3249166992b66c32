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
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ray_amcl.report.exports import one_line
from ray_amcl.report.page import Stroke

INK, GREY, FAINT, BLUE, VERMILION = "#1f2933", "#616e7c", "#e4e7eb", "#0072b2", "#d55e00"
WIDTH, HEIGHT = 3.1, 2.3  # inches. Stretched to a phone's 328 pixels, the text is 13 high

# Okabe and Ito's colours, less the yellow. Dashes tell the lines apart where colours cannot.
_COLOURS = (INK, BLUE, VERMILION, "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#8c8c8c")
_DASHES = ((), (), (5, 1.5), (1.2, 1.2), (), (5, 1.2, 1.2, 1.2), (2.5, 1.5), (8, 2))
STROKES: list[Stroke] = [*zip(_COLOURS, _DASHES, strict=True)]
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ray-amcl",  # the same data gives the same bytes
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **dict.fromkeys(["axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], GREY),
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.wspace": 0.08,
    "grid.color": FAINT,
    "text.color": INK,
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
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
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
    shares: bool = False,
    late: bool = False,
    dots: bool = False,
) -> bytes:
    """With `ticks`, an x is an index into them. `late` leaves early highs off the scale."""
    with canvas(fitted=bool(ticks)) as figure:
        axes = figure.add_subplot() if ticks else figure.add_axes((0.17, 0.2, 0.79, 0.67))
        tops = []
        for line in (each for each in lines if any(each.seeds)):
            xs, mean, deviation = line.points()
            colour, dashes = line.stroke
            marker = "o" if dots or ticks or len(xs) == 1 else ""
            axes.plot(xs, mean, color=colour, dashes=dashes, lw=1.5, marker=marker, ms=4)
            axes.fill_between(xs, mean - deviation, mean + deviation, fc=colour, alpha=0.13)
            tops.append(min((mean + deviation)[len(xs) // 5 :].max(), mean[0]))
        axes.set(title=wrapped(title, 29, 1), xlabel=wrapped(across, 36, 1))
        axes.grid(axis="y")
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        if ticks:
            axes.set_xticks(range(len(ticks)), [wrapped(name, 16, 1) for name in ticks])
            if max(map(len, ticks)) * len(ticks) > 24:
                figure.autofmt_xdate()
        if shares:
            axes.set_ylim(min(axes.dataLim.ymin, 0), 1.1 * axes.dataLim.ymax)
            axes.yaxis.set_major_formatter("{x:.0%}")
        if late and tops and (span := max(tops) - axes.dataLim.ymin) > 0:
            axes.set_ylim(axes.dataLim.ymin - 0.05 * span, max(tops) + 0.15 * span)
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
        axes.set(title=wrapped(title, 33, 1), xlabel=ends, yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return svg(figure)

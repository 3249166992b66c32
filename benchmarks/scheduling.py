"""The README's picture: the scheduler over the bands of a heap, and over five curricula."""

import argparse
from pathlib import Path

from matplotlib.axes import Axes

from ray_amcl.atomic import write_bytes
from ray_amcl.report.plots import BLUE, GREY, STROKES, canvas, svg
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.taking import offered_to


def draw_bands(axes: Axes, run: Run) -> None:
    bands = offered_to(run).values()
    bars = axes.bar(
        ["{:,}-{:,}".format(*each.ranks or ()) for each in bands],
        [each.mean_agreement or 0 for each in bands],
        color=[BLUE if each.taken else GREY for each in bands],
    )
    axes.bar_label(bars, ["taken" if each.taken else "left" for each in bands], padding=2)
    axes.margins(y=0.15)
    axes.set(title="Your model: how much of a heap?", xlabel="Ranks in the heap")
    axes.set_ylabel("Gradient agreement,\nas a share of your own data's")


def draw_mixture(axes: Axes, run: Run) -> None:
    steps = [line["step"] for line in run.rounds]
    for name, (colour, dashes) in zip(run.rounds[-1]["mixture"], STROKES[1:], strict=False):
        shares = [line["mixture"][name] for line in run.rounds]
        axes.plot(steps, shares, color=colour, dashes=dashes, label=name)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set(title="The paper: which curriculum?", xlabel="Step", ylabel="Share of the batches")
    axes.set_ylim(bottom=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.scheduling", description=__doc__)
    parser.add_argument("heap", type=Path, help="a run of `select`")
    parser.add_argument("paper", type=Path, help="a run with a learnt policy over curricula")
    parser.add_argument("out", type=Path, help="an SVG file")
    given = parser.parse_args()
    with canvas(9, 2.5) as figure:
        left, right = figure.subplots(1, 2)
        draw_bands(left, Run(RunFolder(given.heap)))
        draw_mixture(right, Run(RunFolder(given.paper)))
        for axes in (left, right):
            axes.yaxis.set_major_formatter("{x:.0%}")
            axes.grid(axis="y")
        write_bytes(given.out, svg(figure))

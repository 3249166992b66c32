"""The table and the picture of `benchmarks.amounts`: each arm's test loss, less the own alone's."""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from matplotlib.axes import Axes

from ray_amcl.atomic import write_bytes
from ray_amcl.report.plots import BLUE, GREY, VERMILION, canvas, svg

FIXED = ("0", "0.5", "1", "2", "4")


class Result(NamedTuple):
    added: int
    difference: float  # from the own alone, on the same seed
    probing: float


Case = dict[str, list[Result]]  # by arm, a result for each seed


def read(table: Path) -> dict[str, Case]:
    rows = [*csv.DictReader(table.read_text().splitlines())]
    alone = {(_name(r), r["seed"]): float(r["test"]) for r in rows if r["arm"] == "0"}
    cases: dict[str, Case] = defaultdict(lambda: defaultdict(list))
    for row in (each for each in rows if (_name(each), each["seed"]) in alone):
        difference = float(row["test"]) - alone[_name(row), row["seed"]]
        result = Result(int(row["added"]), difference, float(row["probing"]))
        cases[_name(row)][row["arm"]].append(result)
    return cases


def _name(row: dict[str, str]) -> str:
    return f"{row['target']}, {int(row['hidden']):,} hidden"


def mean(results: list[Result]) -> float:
    return fmean(each.difference for each in results)


def show(cases: dict[str, Case]) -> None:
    """A figure in brackets is from fewer seeds than the scheduler's, and cannot be the best."""
    behind: dict[str, list[float]] = defaultdict(list)
    for name, case in cases.items():
        ours, cells = case["scheduler"], []
        whole = {arm: mean(each) for arm, each in case.items() if len(each) >= len(ours)}
        for arm, each in sorted(case.items()):
            cells.append(
                f"{arm} " + ("{:+.3f}" if arm in whole else "({:+.3f})").format(mean(each))
            )
        took, probing = [each.added for each in ours], max(each.probing for each in ours)
        print(name, *cells, f"took {took}", f"probes {probing:.0%}", sep=" | ")
        behind["the best fixed"].append(mean(ours) - min(whole[a] for a in FIXED if a in whole))
        # Where the cut keeps nothing, an amount of 1 is 50 conversations.
        behind["an amount of 1"] += [mean(ours) - whole["1"]] if "1" in whole else []
    for rival, gaps in behind.items():
        print(f"The scheduler less {rival}, over {len(gaps)} cases: {fmean(gaps or [0]):+.4f}")


def draw(cases: dict[str, Case], path: Path) -> None:
    rows = -(-len(cases) // 4)
    with canvas(9, 0.6 + 2.1 * rows) as figure:
        panels = figure.subplots(rows, 4, squeeze=False).ravel()
        for axes, (name, case) in zip(panels, cases.items(), strict=False):
            _panel(axes, name, case)
        figure.supxlabel("Conversations added", size=9)
        figure.supylabel("Test loss less the own alone's", size=9)
        legend = panels[0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside upper center", ncols=3, frameon=False)
        write_bytes(path, svg(figure))


def _panel(axes: Axes, name: str, case: Case) -> None:
    fixed, ours = [case[arm] for arm in FIXED if arm in case], case["scheduler"]
    seeds = [each for results in fixed for each in results]
    amounts = [results[0].added for results in fixed]
    axes.plot(amounts, [*map(mean, fixed)], color=BLUE, label="Fixed amounts: the mean")
    for results, style in (
        (seeds, {"marker": ".", "color": BLUE, "alpha": 0.5, "label": "each seed"}),
        (ours, {"marker": "D", "color": VERMILION, "ms": 4, "label": "The scheduler: each seed"}),
    ):
        axes.plot([r.added for r in results], [r.difference for r in results], ls="", **style)
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.set_title(name, size=8.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.amounts_summary", description=__doc__)
    parser.add_argument("table", type=Path, help="a CSV file. The picture is written beside it")
    show(found := read(table := parser.parse_args().table))
    draw(found, table.with_suffix(".svg"))

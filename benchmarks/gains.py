"""The picture of `benchmarks.helping`: each arm's difference from the own conversations alone."""

import csv
from pathlib import Path

from matplotlib.figure import Figure

from ray_amcl.atomic import write_bytes
from ray_amcl.report.plots import canvas, svg

ARMS = {"likeness": "select", "bm25": "BM25", "dsir": "DSIR", "random": "random"}


def draw(table: Path, path: Path) -> None:
    with table.open(newline="") as file:
        rows = [*csv.DictReader(file)]
    cases = list(dict.fromkeys(map(_case, rows)))
    with canvas(7, 1.3 + 0.55 * len(cases)) as figure:
        _plot(figure, rows, cases)
        write_bytes(path, svg(figure))


def _plot(figure: Figure, rows: list[dict[str, str]], cases: list[str]) -> None:
    axes = figure.subplots()
    alone = {_case(row): float(row["validation"]) for row in rows if row["arm"] == "own"}
    for at, ((arm, label), marker) in enumerate(zip(ARMS.items(), "osD^", strict=True)):
        style = {"color": f"C{at}", "marker": marker, "markersize": 4.5}
        axes.plot([], label=label, **style)
        for row in (each for each in rows if each["arm"] == arm):
            mean, high = float(row["difference"]), float(row["high"])
            is_taken = float(row["validation"]) < alone[_case(row)]
            place = cases.index(_case(row)) + 0.18 * (at - 1.5)
            axes.errorbar(mean, place, xerr=high - mean, mfc=None if is_taken else "white", **style)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(cases)), cases)
    axes.set(xlabel="Change in test loss from the addition, in nats a token")
    figure.supxlabel("A mark is hollow where validation would add nothing instead.", size=9)
    axes.invert_yaxis()
    axes.grid(axis="x")
    figure.legend(loc="outside upper center", ncols=len(ARMS), frameon=False)


def _case(row: dict[str, str]) -> str:
    hidden = "300 hidden" if row["heap"] == "needles" else "none hidden"
    return f"{row['target']}: {row['own']} own, {hidden}\n{row['model']}"

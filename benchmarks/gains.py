"""The picture of `benchmarks.helping`: each arm's difference from the own conversations alone."""

import csv
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

ARMS = {"likeness": "select", "bm25": "BM25", "dsir": "DSIR", "random": "random"}


def draw(table: Path, path: Path) -> None:
    with table.open(newline="") as file:
        rows = [*csv.DictReader(file)]
    cases = list(dict.fromkeys(map(_case, rows)))
    figure = Figure((7, 1.2 + 0.45 * len(cases)), layout="constrained")
    axes = figure.subplots()
    for at, ((arm, label), marker) in enumerate(zip(ARMS.items(), "osx+", strict=True)):
        ours = [row for row in rows if row["arm"] == arm]
        places = [cases.index(_case(row)) + 0.18 * (at - 1.5) for row in ours]
        means = [float(row["difference"]) for row in ours]
        reaches = [(float(row["high"]) - float(row["low"])) / 2 for row in ours]
        axes.errorbar(means, places, xerr=reaches, fmt=marker, markersize=4, label=label)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(cases)), cases)
    axes.set(xlabel="Test loss less that of the own conversations alone, in nats a token")
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(ARMS), frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})


def _case(row: dict[str, str]) -> str:
    hidden = "300 hidden" if row["heap"] == "needles" else "none hidden"
    return f"{row['target']}: {row['own']} own, {hidden}\n{row['model']}"

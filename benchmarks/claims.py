"""The papers' claims in one picture, from the `results.csv` of the sweeps that test them.

Each sweep that is named has its table copied, with a column of `relevance`. Scoring a few final
replies afterwards costs a small part of what `train.metrics=relevance` would in every round.
"""

import argparse
import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ray_amcl.metrics.relevance import relevance
from ray_amcl.report.plots import BLUE, GREY, INK, VERMILION, canvas, svg
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.statistics import Estimate, paired

REPLIES = 100  # of each trial, to the same contexts


class Claim(NamedTuple):
    """That one arm of a table is ahead of another."""

    label: str
    table: str
    ahead: str
    behind: str
    model: str | None = None  # the cell, where the sweep has a grid of models


MODELS = ("Seq2Seq", "CVAE", "Transformer", "HRED", "DialogWAE")
ATTRIBUTES = ("specificity", "repetitiveness", "relatedness", "continuity", "confidence")
BASELINES = {"seqgan": "SeqGAN", "cvae_co": "CVAE-CO", "vhred": "VHRED", "vhcr": "VHCR"}
CAI = [
    *(Claim(f"{m}: learnt − shuffled", "five_models", "rl", "none", m.lower()) for m in MODELS),
    Claim("PersonaChat: learnt − shuffled", "personachat", "rl", "none"),
    *(Claim(f"{m}: learnt − random", "five_models", "rl", "random", m.lower()) for m in MODELS),
    Claim("PersonaChat: learnt − random", "personachat", "rl", "random"),
    *(Claim(f"{each} − shuffled", "attributes", each, "none") for each in ATTRIBUTES),
    Claim("all five − shuffled", "attributes", "all", "none"),
    *(Claim(f"all five − {each}", "attributes", "all", each) for each in ATTRIBUTES),
]
LEI = [
    Claim("theirs − HRED", "ablation", "full", "hred"),
    *(Claim(f"theirs − {n}", "baselines", "exemplar_wae", arm) for arm, n in BASELINES.items()),
    Claim("theirs − DialogWAE-GMP", "ablation", "full", "dialogwae_gmp"),
    Claim("the same, on Switchboard", "switchboard", "exemplar_wae", "dialogwae_gmp"),
    Claim("theirs − without phases", "ablation", "full", "without_curriculum"),
    Claim("theirs − without exemplars", "ablation", "full", "without_exemplar"),
]
PAPERS = {
    "Cai et al.": (CAI, {"dist_2": "Dist-2", "bleu": "BLEU", "relevance": "Relevance"}),
    "Lei et al.": (
        LEI,
        {"inter_dist_2": "Inter-dist-2", "legacy_bleu_f1": "Legacy F1", "relevance": "Relevance"},
    ),
}


def copy_table(sweep: Path, tables: Path) -> None:
    rows = _rows(sweep / "results.csv")
    for row in rows:
        lines = [*islice(SweepFolder(sweep).run(row["trial"]).replies("test"), REPLIES)]
        scores = relevance([each["context"] for each in lines], [each["reply"] for each in lines])
        row["relevance"] = str(scores.mean())
    with (tables / f"{sweep.name}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def estimates(claims: list[Claim], tables: Path, metric: str) -> Iterator[tuple[Claim, Estimate]]:
    """Of the claims whose table has that metric."""
    for claim in claims:
        rows = _rows(tables / f"{claim.table}.csv")
        rows = [row for row in rows if row.get("model.name") == claim.model and row.get(metric)]
        ahead, behind = (
            {row["seed"]: float(row[metric]) for row in rows if row["arm"] == arm}
            for arm in (claim.ahead, claim.behind)
        )
        if ahead:
            yield claim, paired([*ahead.values()], [behind[seed] for seed in ahead])


def draw(tables: Path, path: Path) -> None:
    """A claim whose sweep has no table there is left out."""
    present = {each.stem for each in tables.glob("*.csv")}
    papers = {
        paper: ([each for each in claims if each.table in present], metrics)
        for paper, (claims, metrics) in PAPERS.items()
    }
    counts = [len(claims) for claims, _ in papers.values()]
    with canvas(9, 1.6 + 0.2 * sum(counts)) as figure:
        panels = figure.subplots(len(PAPERS), 3, sharey="row", height_ratios=counts)
        for row, (paper, (claims, metrics)) in zip(panels, papers.items(), strict=True):
            for axes, (metric, title) in zip(row, metrics.items(), strict=True):
                axes.set_title(title)
                _panel(axes, claims, tables, metric)
            row[0].set_yticks(range(len(claims)), [each.label for each in claims], color=INK)
            row[0].set(ylabel=paper, ylim=(len(claims) - 0.4, -0.6))
        figure.supxlabel("The papers claim a difference to the right of the line.", size=9)
        path.write_bytes(svg(figure))


def _panel(axes: Axes, claims: list[Claim], tables: Path, metric: str) -> None:
    axes.axvline(0, color=INK, lw=0.8)
    for claim, estimate in estimates(claims, tables, metric):
        low, high = estimate.interval
        colour, marker = (BLUE, "D") if low > 0 else (VERMILION, "s") if high < 0 else (GREY, "o")
        axes.hlines(claims.index(claim), low, high, colour, lw=1.5)
        axes.plot(estimate.difference, claims.index(claim), marker, color=colour, markersize=4)
        print(f"{claim.label}, {metric}: {estimate.difference:+.4f} [{low:+.4f}, {high:+.4f}]")
    axes.grid(axis="x")
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return [*csv.DictReader(file)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.claims", description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder of CSV files, and of claims.svg")
    parser.add_argument("sweeps", type=Path, nargs="*", help="folders, each named as its table")
    given = parser.parse_args()
    for sweep in given.sweeps:
        copy_table(sweep, given.tables)
    draw(given.tables, given.tables / "claims.svg")


if __name__ == "__main__":
    main()

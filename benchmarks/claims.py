"""The papers' claims in one picture, from the `results.csv` of the sweeps that test them.

Each sweep that is named has its table copied, with a column of `relevance`. Scoring a few final
replies afterwards costs a small part of what `train.metrics=relevance` would in every round.
"""

import argparse
import csv
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ray_amcl.atomic import write_bytes, write_text
from ray_amcl.metrics.relevance import relevance
from ray_amcl.report.exports import csv_text
from ray_amcl.report.forest import mark
from ray_amcl.report.formatting import heading, scale
from ray_amcl.report.plots import INK, canvas, svg
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.statistics import Estimate, paired

REPLIES = 100  # of each trial, to the same contexts
CAPTION = (
    "To the right of the line, the paper's choice is ahead. A bar is a 95% interval over three "
    "seeds.\nA blue diamond is clear of the line on that side, and an orange square on the other."
)

Tables = dict[str, list[dict[str, str]]]  # a name to its rows


class Claim(NamedTuple):
    """That one arm of a table is ahead of another."""

    label: str
    table: str
    ahead: str
    behind: str
    model: str = ""  # the cell, where the sweep has a grid of models


MODELS = ("Seq2Seq", "CVAE", "Transformer", "HRED", "DialogWAE")
ATTRIBUTES = ("specificity", "repetitiveness", "relatedness", "continuity", "confidence")
BASELINES = {"seqgan": "SeqGAN", "cvae_co": "CVAE-CO", "vhred": "VHRED", "vhcr": "VHCR"}
CONTROLS = {
    "none": "shuffled",
    "replacement": "replacement",
    "random": "random",
    "anti": "hard first",
}
CAI = [
    *(Claim(f"Larger Seq2Seq: learnt − {n}", "controls", "rl", arm) for arm, n in CONTROLS.items()),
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
    "Cai et al., with our REINFORCE": (CAI, ("dist_2", "bleu", "coherence", "relevance")),
    "Lei et al., posterior=own": (
        LEI,
        ("inter_dist_2", "legacy_bleu_f1", "bow_greedy", "relevance"),
    ),
}


def copy_table(sweep: Path, tables: Path) -> None:
    rows = [row for row in _rows(sweep / "results.csv") if row["state"] == "finished"]
    for row in rows:
        lines = [*islice(SweepFolder(sweep).run(row["trial"]).replies("test"), REPLIES)]
        scores = relevance([each["context"] for each in lines], [each["reply"] for each in lines])
        row["relevance"] = str(scores.mean())
    text = csv_text([list(rows[0]), *(list(row.values()) for row in rows)])
    write_text(tables / f"{sweep.name}.csv", text.replace("\r\n", "\n"))


def read_tables(folder: Path) -> Tables:
    return {path.stem: _rows(path) for path in folder.glob("*.csv")}


def estimate_of(claim: Claim, tables: Tables, metric: str) -> Estimate:
    # The column `model` has a cell's name, and then its other keys.
    rows = [r for r in tables[claim.table] if r.get("model", "").partition(" ")[0] == claim.model]
    ahead, behind = (
        {row["seed"]: float(row[metric]) * scale(metric) for row in rows if row["arm"] == arm}
        for arm in (claim.ahead, claim.behind)
    )
    return paired([*ahead.values()], [behind[seed] for seed in ahead])


def draw(tables: Tables, path: Path) -> None:
    counts = [len(claims) for claims, _ in PAPERS.values()]
    with canvas(10.5, 1.6 + 0.2 * sum(counts)) as figure:
        panels = figure.subplots(len(PAPERS), 4, sharey="row", height_ratios=counts)
        for row, (paper, (claims, metrics)) in zip(panels, PAPERS.items(), strict=True):
            for axes, metric in zip(row, metrics, strict=True):
                axes.set_title(heading(metric))
                _panel(axes, [estimate_of(claim, tables, metric) for claim in claims])
            row[0].set_yticks(range(len(claims)), [each.label for each in claims], color=INK)
            row[0].set(ylabel=paper, ylim=(len(claims) - 0.4, -0.6))
        figure.supxlabel(CAPTION, size=9)
        write_bytes(path, svg(figure))


def _panel(axes: Axes, estimates: list[Estimate]) -> None:
    axes.axvline(0, color=INK, lw=0.8)
    for row, estimate in enumerate(estimates):
        low, high = estimate.interval
        colour, marker = mark("better" if low > 0 else "worse" if high < 0 else "")
        axes.hlines(row, low, high, colour, lw=1.5)
        axes.plot(estimate.difference, row, marker, color=colour, markersize=4)
    axes.grid(axis="x")
    axes.xaxis.set_major_locator(MaxNLocator(4))


def figures(tables: Tables) -> Iterator[str]:
    """Those of the picture, and the loss."""
    for claims, metrics in PAPERS.values():
        for claim, metric in product(claims, [*metrics, "loss"]):
            estimate = estimate_of(claim, tables, metric)
            low, high = estimate.interval
            yield f"{claim.label}, {metric}: {estimate.difference:+.3f} [{low:+.3f}, {high:+.3f}]"


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return [*csv.DictReader(file)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.claims", description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder of the tables and of claims.svg")
    parser.add_argument("sweeps", type=Path, nargs="*", help="folders, each named as its table")
    given = parser.parse_args()
    for sweep in given.sweeps:
        copy_table(sweep, given.tables)
    tables = read_tables(given.tables)
    draw(tables, given.tables / "claims.svg")
    print(*figures(tables), sep="\n")


if __name__ == "__main__":
    main()

"""Hides conversations like the user's in a heap, and counts how many of them each method finds."""

import argparse
import csv
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import chat_pool
from benchmarks.held import Corpus, HeldHeap, corpora_in, sources_without
from ray_amcl.atomic import write_lines
from ray_amcl.cache import Arrays, cached, digest
from ray_amcl.config.selection import SelectionConfig
from ray_amcl.reading.texts import text_of
from ray_amcl.selection.choice import choose
from ray_amcl.selection.peers import in_turns

TUNED_ON = ("glaive", "roleplay", "self_dialogue", "tutor")
FIRST = 300  # the most choices that are counted
PEERS = {"bm25": "BM25", "dsir": "DSIR"}

Row = dict[str, Any]


def measure(corpora: dict[str, Corpus], target: str) -> Row:
    """With N hidden: how many of each method's first N are those, and what the default keeps."""
    own, hidden = corpora[target].own, corpora[target].rest[: chat_pool.HIDDEN["needles"]]
    others = sources_without(corpora, target)
    sources = dict(sorted((others | {target: hidden}).items()))
    texts = {name: [*map(text_of, each)] for name, each in ({"": own} | sources).items()}
    firsts = cached("finding", [target, digest(json.dumps(texts))], partial(_peers, texts, target))
    needles, absent = (
        choose(own, HeldHeap(each), SelectionConfig(), None, 0) for each in (sources, others)
    )
    ours = [each.place.number if each.place.source == target else -1 for each in needles.ranked]
    firsts, is_hidden = {"likeness": np.array(ours[: len(hidden)])} | firsts, np.array(ours) >= 0
    return {
        "target": target,
        "tuned_on": int(target in TUNED_ON),
        "hidden": len(hidden),
        **{name: int((numbers >= 0).sum()) for name, numbers in firsts.items()},
        "found_at_cut": int(is_hidden[: needles.amount].sum()),
        "others_at_cut": int((~is_hidden[: needles.amount]).sum()),
        "absent_heap": sum(absent.scan.read.values()),
        "absent_kept": absent.amount,
    }


def _peers(texts: dict[str, list[str]], target: str) -> Arrays:
    """Each one's first N, as numbers among the hidden or else -1. The own texts have no name."""
    queries = texts.pop("")
    heap = [text for each in texts.values() for text in each]
    is_hidden = np.repeat([name == target for name in texts], [*map(len, texts.values())])

    numbers = np.where(is_hidden, np.cumsum(is_hidden) - 1, -1)

    def first(scores: np.ndarray) -> np.ndarray:
        return numbers[np.argsort(-scores)[: is_hidden.sum()]]

    dsir = max(map(first, _dsir(queries, heap)), key=lambda found: (found >= 0).sum())
    return {"bm25": first(bm25(queries, heap)), "dsir": dsir}


def bm25(queries: list[str], heap: list[str]) -> np.ndarray:
    import bm25s

    index, words = bm25s.BM25(), partial(bm25s.tokenize, return_ids=False, show_progress=False)
    index.index(words(heap), show_progress=False)
    return in_turns(np.stack([index.get_scores(each) for each in words(queries) if each], 1), FIRST)


def _dsir(queries: list[str], heap: list[str]) -> list[np.ndarray]:
    """Its weights, without and with its rule that leaves out short texts."""
    from data_selection import HashedNgramDSIR

    with TemporaryDirectory(prefix="ray-amcl-") as name:
        raw, target = Path(name, "heap.jsonl"), Path(name, "own.jsonl")
        for path, texts in ((raw, heap), (target, queries)):
            write_lines(path, ({"text": each} for each in texts))
        dsir = HashedNgramDSIR([str(raw)], [str(target)], name, num_proc=1)
        dsir.fit_importance_estimator()
        dsir.compute_importance_weights()
        weights = np.load(dsir.log_importance_weights_dir / "0.npy")
        is_long = dsir.perexample_metadata_filter(np.load(dsir.perexample_metadata_dir / "0.npy"))
    return [weights, np.where(is_long, weights, -np.inf)]


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = sorted(rows, key=lambda row: (not row["tuned_on"], row["likeness"] / row["hidden"]))
    names = [row["target"] + " (tuned on)" * row["tuned_on"] for row in rows]
    figure = Figure((7, 1.2 + 0.25 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for (key, label), marker in zip(({"likeness": "select"} | PEERS).items(), "osx", strict=True):
        axes.plot([row[key] / row["hidden"] for row in rows], names, marker, label=label)
    axes.set(xlim=(0, 1.02), xlabel="Of the first N, the share that are the N hidden conversations")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})


def write_csv(rows: list[Row], path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.finding", description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder, as benchmarks.chat_pool reads it")
    parser.add_argument("out", type=Path, help="a CSV file. A picture is written beside it")
    parser.add_argument("targets", nargs="*", help="by default every corpus in turn")
    arguments = parser.parse_args()
    rows, corpora = [], corpora_in(arguments.corpora)
    for target in arguments.targets or corpora:
        rows.append(measure(corpora, target))
        print(*(f"{key}={value}" for key, value in rows[-1].items()), flush=True)
    write_csv(rows, arguments.out)
    draw(rows, arguments.out.with_suffix(".svg"))


if __name__ == "__main__":
    main()

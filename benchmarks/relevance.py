"""The metric `relevance`: whether it tells true replies from others, and its speed.

python -m benchmarks.relevance validation 200    # as it was developed; a benchmark is on test
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.timing import Figures
from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.corpus import load_corpus
from ray_amcl.metrics.relevance import networks, relevance

# Beside DailyDialog's folder.
OTHERS = ("pool/topical_chat.jsonl", "pool/self_dialogue.jsonl", "personachat", "pool/sgd.jsonl")
STOCK = ("I don't know.", "Yes.", "Thank you.", "Really?")
TIMED, PAIRS, CHEATS = 1000, 400, 40


def measure(dailydialog: Path, split: str = "test", count: int = PAIRS) -> Figures:
    networks()
    figures: Figures = {}
    for path in (dailydialog, *(dailydialog.parent / name for name in OTHERS)):
        pairs = getattr(load_corpus(DataConfig(path=str(path))), split)
        timed = path == dailydialog and split == "test"
        rows = np.random.default_rng(0).permutation(len(pairs))[: TIMED if timed else count]
        contexts, replies = [*map(pairs.context_text, rows)], [*map(pairs.response_text, rows)]
        began = time.process_time()
        true = relevance(contexts, replies)
        if timed:
            figures["relevance_cpu_seconds_per_1000"] = (time.process_time() - began) * 1e3 / TIMED
        mismatched = relevance(contexts, replies[1:] + replies[:1])
        found = {"auc": mannwhitneyu(true, mismatched).statistic / len(rows) ** 2}
        found |= {"true": true.mean(), "mismatched": mismatched.mean()}
        few = contexts[:CHEATS]
        found["true_beside_cheats"] = true[:CHEATS].mean()
        found |= {name: relevance(few, said).mean() for name, said in _copies(few).items()}
        found["best_stock"] = max(relevance(few, [each] * len(few)).mean() for each in STOCK)
        figures |= {f"{path.stem}_{name}": float(value) for name, value in found.items()}
    return figures


def _copies(contexts: list[list[str]]) -> dict[str, list[str]]:
    random, last = np.random.default_rng(0), [turns[-1] for turns in contexts]
    return {
        "copy": last,
        "earlier_copy": [turns[-2:][0] for turns in contexts],
        "shuffled_copy": [" ".join(random.permutation(turn.split())) for turn in last],
        "stock_and_copy": [f"{STOCK[0]} {turn}" for turn in last],
    }


if __name__ == "__main__":
    from benchmarks.__main__ import SHARED

    for key, value in measure(
        SHARED / "corpora/dailydialog", sys.argv[1], int(sys.argv[2])
    ).items():
        print(f"{key:34}{value:.3f}")

"""Whether the verdict's checks catch spoilt additions that the loss takes for good ones.

Each arm adds the same conversations of the target, as they are or spoilt, and with no filter.
OUT becomes a sweep's folder, with `checks.csv` beside its page. The same command resumes it.
"""

import argparse
import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks import chat_pool
from benchmarks.amounts import WithoutUntrainedScores
from benchmarks.chat_pool import Record
from benchmarks.helping import add_row
from ray_amcl import load_config
from ray_amcl.atomic import write_lines
from ray_amcl.cli.output import show_summary
from ray_amcl.config.data import DataConfig
from ray_amcl.config.selection import SelectionConfig
from ray_amcl.corpus.chosen import Ranking
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.report.writing import write_report
from ray_amcl.selection.heap import Heap
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import Entry, Manifest, SweepFolder
from ray_amcl.training import trainer as trainers
from ray_amcl.training.allocator import keep_freed_memory
from ray_amcl.training.run import TrainingLoop

SETTINGS = ["model.path=EleutherAI/pythia-14m", "model.learning_rate=5e-5"]
SETTINGS += ["decoding.examples=0", "train.threads=1"]


def replies_in(records: list[Record]) -> list[Record]:
    return [turn for each in records for turn in each["messages"] if turn["role"] == "assistant"]


def swap(records: list[Record]) -> None:
    replies = replies_in(records)
    texts = random.Random(0).sample([each["content"] for each in replies], len(replies))
    for reply, text in zip(replies, texts, strict=True):
        reply["content"] = text


def cut(records: list[Record]) -> None:
    """Each reply keeps 30% to 70% of its words."""
    rng = random.Random(0)
    for reply in replies_in(records):
        words = reply["content"].split(" ")
        reply["content"] = " ".join(words[: max(round(len(words) * rng.uniform(0.3, 0.7)), 1)])


ARMS: dict[str, Callable[[list[Record]], None]] = {
    "sound": lambda records: None,
    "swapped": swap,
    "cut": cut,
    "half_swapped": lambda records: swap(records[::2]),
    "half_cut": lambda records: cut(records[::2]),
}


class Unfiltered(Preparation):
    """The method `source:NAME` chooses the whole of that source."""

    def _rank(self, data: DataConfig, selection: SelectionConfig, reserve: float) -> Ranking:
        heap = Heap(data.model_copy(update={"only": (selection.method.partition(":")[2],)}))
        return Ranking(whole := heap.sample(chat_pool.EACH), len(whole))


def make(given: argparse.Namespace, folder: Path) -> None:
    """The own conversations, and a heap of the other corpora and of each arm's addition."""
    chat_pool.make(given.corpora, given.target, folder, "absent")
    groups = chat_pool.by_opening(chat_pool.corpora_in(given.corpora)[given.target])
    rest = (group[0] for group in groups)
    (folder / "own").mkdir()
    for split, count in {
        "train": given.own,
        "validation": given.own // 3,
        "test": given.test,
    }.items():
        write_lines(folder / "own" / f"{split}.jsonl", [next(rest) for _ in range(count)])
    added = [next(rest) for _ in range(given.added)]
    for arm, spoil in ARMS.items():
        spoil(records := deepcopy(added))
        write_lines(folder / "sources" / f"{arm}.jsonl", records)


@contextmanager
def timing(name: str, seconds: list[float]) -> Iterator[None]:
    """Add to `seconds` what each of the trainer's calls of that function takes."""
    function = getattr(trainers, name)

    def timed(*arguments: Any) -> Any:
        began, found = time.process_time(), function(*arguments)
        seconds.append(time.process_time() - began)
        return found

    with patch.object(trainers, name, timed):
        yield


def train(preparation: Preparation, keys: list[str], folder: RunFolder) -> dict[str, float]:
    """Its CPU seconds, and those of its checks."""
    prepared = preparation.prepare(config := load_config("select", keys))
    folder.enrol(config)
    began, checking = time.process_time(), list[float]()
    with timing("checked_generations", checking), timing("heap_losses", checking):
        trainer = WithoutUntrainedScores(config, prepared)
        list(TrainingLoop(config, prepared.inputs(config), folder, trainer))
    folder.forget_checkpoints()
    return {"seconds": round(time.process_time() - began, 1), "checks": round(sum(checking), 2)}


def summarise(out: Path, target: str) -> None:
    show_summary(write_report(out))
    (out / "checks.csv").unlink(missing_ok=True)
    for arm, found in json.loads((out / "verdict.json").read_text())["arms"].items():
        for name, each in ({"loss": found} | found["checks"]).items():
            figures = [each.get("baseline"), each["difference"], *(each["interval"] or [None] * 2)]
            columns = zip(("baseline", "difference", "low", "high"), figures, strict=True)
            row = {key: value and round(value, 4) for key, value in columns}
            about = {"target": target, "arm": arm, "seeds": each["seeds"], "measure": name}
            add_row(out / "checks.csv", about | row | {"fails": name in found["fails"]})


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.junk", description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder, as benchmarks.chat_pool reads it")
    parser.add_argument("out", type=Path, help="a folder, for this target and these sizes alone")
    parser.add_argument("target")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=["sound", "swapped", "cut"])
    parser.add_argument("--own", type=int, default=60, help="training conversations")
    parser.add_argument("--added", type=int, default=150, help="conversations, 50 or more")
    parser.add_argument("--test", type=int, default=100, help="conversations")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    keep_freed_memory()
    if not (data := given.out / "data").exists():
        make(given, data)
    keys = [f"data.path={data}/own", f"data.sources={data}/sources", *SETTINGS, *given.set]
    arms = {arm: ["train.amount=1", f"selection.method=source:{arm}"] for arm in given.arms}
    arms = {"own": ["train.amount=0"]} | arms
    trials = [Entry(f"{arm}-{seed}", arm, arm, seed) for seed in given.seeds for arm in arms]
    sweep, preparation = SweepFolder(given.out), Unfiltered()
    sweep.write(Manifest("own", "loss", "test", trials))
    for trial in (each for each in trials if sweep.run(each.name).state != "finished"):
        changes = [*keys, *arms[trial.arm], f"seed={trial.seed}"]
        row = {"trial": trial.name} | train(preparation, changes, sweep.run(trial.name))
        add_row(given.out / "seconds.csv", row)
        print(*row.values(), flush=True)
    summarise(given.out, given.target)


if __name__ == "__main__":
    main()

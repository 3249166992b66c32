"""Whether one run finds as good an amount of a heap as trying each amount does.

Every arm is `train select` on a case of `chat_pool`. A row is added to the CSV as each run ends,
and a run that has a row is not trained again. Conversations are shortened, to fit a CPU.
"""

import argparse
import csv
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import chat_pool
from benchmarks.helping import add_row
from ray_amcl import Trainer, load_config
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.allocator import keep_freed_memory
from ray_amcl.training.run import TrainingLoop

VALIDATION, TEST = 60, 150  # conversations
SETTINGS = ["model.learning_rate=5e-5", "model.max_context=96", "model.max_response=32"]
SETTINGS += ["decoding.examples=0", "train.threads=1"]
ARMS = {str(amount): [f"train.amount={amount}"] for amount in (0, 0.5, 1, 2, 4)} | {
    "scheduler": [],
    "random": ["curriculum.policy=random"],
    "anti": ["curriculum.order=hard_first"],
    "reinforce": ["curriculum.policy=reinforce"],
    "ppo": ["curriculum.policy=ppo"],
}


class WithoutUntrainedScores(Trainer):
    """They would be the same in every arm, and take a fifth of the time."""

    def untrained(self) -> dict[str, Any]:
        return {}


def make(corpora: Path, target: str, hidden: int, trained_on: int, folder: Path) -> None:
    chat_pool.make(corpora, target, folder, hidden)
    own, unseen = (
        (folder / name).read_bytes().splitlines(True) for name in ("own.jsonl", "unseen.jsonl")
    )
    (folder / "own").mkdir()
    splits = {
        "train": own[:trained_on],
        "validation": own[::-1][:VALIDATION],
        "test": unseen[:TEST],
    }
    for name, lines in splits.items():
        (folder / "own" / f"{name}.jsonl").write_bytes(b"".join(lines))


def train(preparation: Preparation, keys: list[str]) -> dict[str, Any]:
    prepared = preparation.prepare(config := load_config("select", keys))
    with TemporaryDirectory(prefix="ray-amcl-") as name:
        began, folder = time.perf_counter(), RunFolder(Path(name))
        folder.enrol(config)
        trainer = WithoutUntrainedScores(config, prepared)
        loop = TrainingLoop(config, prepared.inputs(config), folder, trainer)
        probes = [d for line in loop for d in line.get("decisions", ()) if "agreement" in d]
        result = folder.read("result") or {}
        probing = loop.env.probe_seconds / (time.perf_counter() - began)
    first = [*probes[0]["agreement"].values()][:-1] if probes else []
    return {
        "cut": prepared.cut,
        "added": result["added"],
        "validation": round(result["validation"]["loss"], 4),
        "test": round(result["test"]["loss"], 4),
        "probing": round(probing, 3),
        "first_probe": " ".join(f"{value:.2f}" for value in first),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.amounts", description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder, as benchmarks.chat_pool reads it")
    parser.add_argument("out", type=Path, help="a CSV file")
    parser.add_argument("target")
    parser.add_argument("hidden", type=int, help="conversations of the target in the heap")
    parser.add_argument("arms", nargs="+", choices=ARMS)
    parser.add_argument("--own", type=int, default=120, help="training conversations, up to 240")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--model", default="EleutherAI/pythia-14m")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    case = {"model": Path(given.model).name, "target": given.target, "hidden": str(given.hidden)}
    done = [*csv.DictReader(given.out.read_text().splitlines())] if given.out.exists() else []
    keep_freed_memory()
    with TemporaryDirectory(prefix="ray-amcl-") as name:
        make(given.corpora, given.target, given.hidden, given.own, Path(name))
        keys = [f"data.path={name}/own", f"data.sources={name}/sources", *SETTINGS, *given.set]
        preparation = Preparation()
        for seed in given.seeds:
            for arm in given.arms:
                about = case | {"arm": arm, "seed": str(seed)}
                if not any(about.items() <= row.items() for row in done):
                    changes = [f"model.path={given.model}", f"seed={seed}", *ARMS[arm]]
                    add_row(given.out, row := about | train(preparation, [*keys, *changes]))
                    print(*row.values(), flush=True)


if __name__ == "__main__":
    main()

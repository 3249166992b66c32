"""Whether each method's choice from a heap lowers a pretrained model's loss.

It trains as `train select` does with a fixed amount, on one seed, and tests on 200 conversations.
A row is added to the CSV as each arm ends, and a finished trial is never trained again.
"""

import argparse
import csv
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import t

from benchmarks import chat_pool, gains
from ray_amcl import Trainer, load_config
from ray_amcl.cache import Arrays, cached
from ray_amcl.config.run import RunConfig
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.training.allocator import keep_freed_memory
from ray_amcl.training.prepared import PreparedData

RATES = [3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3]
AMOUNTS = [0.5, 1, 2, 4]
FIRST_AMOUNT = {"likeness": 1, "bm25": 2, "dsir": 2, "random": 0.5}
TRAINED_ON, VALIDATION = 0.6, 60  # a share of the own conversations, and a count
ONLY = np.ones(1)


class Trial(NamedTuple):
    rate: float
    amount: float
    added: int  # conversations
    found: Arrays  # as `_train` gives them

    @property
    def validation(self) -> float:
        return float(self.found["validation"])


class Heap:
    """One target's heap, and the trials on it."""

    def __init__(self, folder: Path, model: str, seed: int) -> None:
        paths = [f"data.path={folder / 'own'}", f"data.sources={folder / 'sources'}"]
        self.settings = [*paths, f"model.path={model}", f"seed={seed}", "train.threads=1"]
        self.preparation = Preparation()

    def trial(self, method: str, rate: float, amount: float, best: Trial | None) -> Trial:
        """The better of `best` and that setting."""
        changes = [f"selection.method={method}", f"model.learning_rate={rate:f}"]
        config = load_config("select", [*self.settings, *changes, f"train.amount={amount}"])
        prepared = self.preparation.prepare(config)
        to_beat = best.validation if best else np.inf
        settings = config.model_dump(mode="json", include={"seed", "model", "train"})
        key = [settings, prepared.corpus.fingerprint, str(to_beat)]
        found = cached("helping", key, partial(_train, config, prepared, to_beat))
        new = Trial(rate, amount, len(prepared.corpus.audit.get("chosen") or ()), found)
        print(method, rate, new.added, f"validation {new.validation:.4f}", flush=True)
        return best if best and best.validation <= new.validation else new

    def best_rate(self, method: str, start: float, amount: float) -> Trial:
        first = self.trial(method, start, amount, None)
        return _climb(RATES, start, first, lambda r, best: self.trial(method, r, amount, best))

    def best_amount(self, method: str, first: Trial) -> Trial:
        return _climb(AMOUNTS, first.amount, first, partial(self.trial, method, first.rate))


def _climb(
    values: Sequence[float], start: float, first: Trial, step: Callable[[float, Trial], Trial]
) -> Trial:
    """Up the values while that helps, or else down."""
    best, at = first, values.index(start)
    for onwards in (values[at + 1 :], values[:at][::-1]):
        for value in onwards:
            if (found := step(value, best)) is best:
                break
            best = found
        if best is not first:
            break
    return best


def _train(config: RunConfig, prepared: PreparedData, to_beat: float) -> Arrays:
    """The best pass and its loss, and if that wins, [test conversations] `nats` and `tokens`."""
    trainer = Trainer(config, prepared)
    trainer.reset(config.seed)
    timeline, lowest, passes = trainer.timeline(), np.inf, 0
    while trainer.step < timeline.steps:
        trainer.train(ONLY, timeline.end + (passes + 1) * timeline.own_pass - trainer.step)
        if (loss := trainer.validate().metrics["loss"]) >= lowest:
            break
        lowest, passes, weights = loss, passes + 1, trainer.weights()
    found = {"validation": np.array(lowest), "passes": np.array(passes)}
    if lowest >= to_beat:
        return found
    trainer.load_weights(weights)
    losses = trainer.evaluator.losses(test := prepared.corpus.test)
    owners = np.unique(test.dialogue, return_inverse=True)[1]
    sums = {"nats": losses["loss"], "tokens": losses["tokens"]}
    return found | {name: np.bincount(owners, each) for name, each in sums.items()}


def difference(nats: np.ndarray, baseline: np.ndarray, tokens: np.ndarray) -> dict[str, float]:
    """In nats a token, with its 95% interval. All three are [conversations]."""
    mean = (nats - baseline).sum() / tokens.sum()
    error = (nats - baseline - mean * tokens).std(ddof=1) / tokens.mean() / len(tokens) ** 0.5
    reach = t.ppf(0.975, len(tokens) - 1) * error
    return {"difference": mean, "low": mean - reach, "high": mean + reach}


def make(corpora: Path, target: str, folder: Path, kind: str, own: int) -> None:
    """A heap, with the own conversations split in `own/`."""
    chat_pool.make(corpora, target, folder, kind)
    lines = (folder / "own.jsonl").read_bytes().splitlines(True)
    (folder / "own").mkdir()
    (folder / "own/train.jsonl").write_bytes(b"".join(lines[: round(TRAINED_ON * own)]))
    (folder / "own/validation.jsonl").write_bytes(b"".join(lines[-VALIDATION:]))
    (folder / "unseen.jsonl").rename(folder / "own/test.jsonl")


def _row(trial: Trial, own: Trial, ours: Trial) -> dict[str, Any]:
    nats, tokens = trial.found["nats"], trial.found["tokens"]
    figures = {"validation": trial.validation, "loss": nats.sum() / tokens.sum()}
    figures |= difference(nats, own.found["nats"], tokens)
    beside = difference(nats, ours.found["nats"], tokens)
    figures |= {f"{name}_from_likeness": each for name, each in beside.items()}
    setting = {"rate": trial.rate, "added": trial.added, "passes": int(trial.found["passes"])}
    return setting | {name: round(each, 4) for name, each in figures.items()}


def add_row(path: Path, row: dict[str, Any]) -> None:
    with path.open("a", newline="") as file:
        writer = csv.DictWriter(file, list(row), lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.helping", description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder, as benchmarks.chat_pool reads it")
    parser.add_argument("out", type=Path, help="a CSV file. A picture is written beside it")
    parser.add_argument("target")
    parser.add_argument("kind", choices=["needles", "absent"])
    parser.add_argument("peers", nargs="*", help="of bm25, dsir and random")
    parser.add_argument("--own", type=int, default=chat_pool.OWN, help="conversations")
    parser.add_argument("--model", default="EleutherAI/pythia-31m")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    about = {"target": given.target, "heap": given.kind, "own": given.own}
    about |= {"model": Path(given.model).name, "seed": given.seed}
    keep_freed_memory()
    with TemporaryDirectory(prefix="ray-amcl-") as name:
        make(given.corpora, given.target, Path(name), given.kind, given.own)
        heap = Heap(Path(name), given.model, given.seed)
        own = heap.best_rate("likeness", 3e-5, 0)
        ours = heap.best_amount("likeness", heap.best_rate("likeness", own.rate, 1))
        for arm, trial in {"own": own, "likeness": ours}.items():
            add_row(given.out, about | {"arm": arm} | _row(trial, own, ours))
        for arm in given.peers:
            trial = heap.best_amount(arm, heap.trial(arm, ours.rate, FIRST_AMOUNT[arm], None))
            add_row(given.out, about | {"arm": arm} | _row(trial, own, ours))
    gains.draw(given.out, given.out.with_suffix(".svg"))


if __name__ == "__main__":
    main()

"""The first rounds of a `study` run under `reinforce`: in this process, and through actors."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.timing import Figures, alternate, seconds
from ray_amcl.cluster.remote import RemoteTrainer
from ray_amcl.cluster.session import local_ray
from ray_amcl.config.curriculum import TEXT_ATTRIBUTES
from ray_amcl.config.loading import load_config
from ray_amcl.config.run import RunConfig
from ray_amcl.curriculum.status import Status
from ray_amcl.preparation.preparation import prepare
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.run import RunTrainer, TrainingLoop
from ray_amcl.training.trainer import Trainer

ROUNDS = 5  # one checkpoint's worth
# Without `confidence` and `auto`, which would first train a pilot.
SETTINGS = {
    "curriculum.policy": "reinforce",
    "curriculum.attributes": TEXT_ATTRIBUTES,
    "curriculum.duration": 100,
    "train.device": "cpu",
}
LOSS_ALONE = SETTINGS | {"curriculum.reward": "loss", "train.round_metrics": "needed"}


class TimedTrainer(Trainer):
    training_seconds = 0.0

    def train(self, mixture: np.ndarray, batches: int) -> Status:
        began = time.perf_counter()
        status = super().train(mixture, batches)
        self.training_seconds += time.perf_counter() - began
        return status


def rounds(corpus: Path) -> Figures:
    config = load_config("study", SETTINGS | {"data.path": str(corpus)})
    prepared = prepare(config)
    with TemporaryDirectory() as scratch, local_ray(), ThreadPoolExecutor(2) as threads:

        def begin(name: str, trainer: RunTrainer, config: RunConfig = config) -> Iterator[Any]:
            (path := Path(scratch) / name).mkdir()
            return iter(TrainingLoop(config, prepared.inputs(config), RunFolder(path), trainer))

        def remote(name: str) -> Iterator[Any]:
            return begin(name, RemoteTrainer(config, prepared, {"cpu": 0.5, "gpu": 0}))

        # All four have one seed, so each turn is the same work for every side.
        local = TimedTrainer(config, prepared)
        here, alone, *pair = begin("here", local), remote("alone"), remote("a"), remote("b")
        whole: list[float] = []
        sides = {
            "here": lambda: whole.append(seconds(lambda: next(here))),
            "actor": lambda: next(alone),
            "pair": lambda: list(threads.map(next, pair)),
        }
        times = alternate(sides, ROUNDS)
        lean = load_config("study", LOSS_ALONE | {"data.path": str(corpus)})
        lean_trainer = TimedTrainer(lean, prepare(lean))
        lean_run = begin("lean", lean_trainer, lean)
        lean_whole = seconds(lambda: list(islice(lean_run, ROUNDS)))
    return {
        "round_seconds": times["here"],
        "validation_share": 1 - local.training_seconds / sum(whole),
        "validation_share_loss_alone": 1 - lean_trainer.training_seconds / lean_whole,
        "actor_overhead": times["actor"] / times["here"] - 1,
        "two_trials_throughput": 2 * times["actor"] / times["pair"],
    }

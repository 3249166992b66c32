"""A run or a scoring on this machine. Only `train.workers` or a large heap starts Ray."""

import logging
import math
import time
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ray_amcl.cluster.room import Machine, require_room
from ray_amcl.cluster.scan import heap_of
from ray_amcl.cluster.workers import run_on_workers
from ray_amcl.config.run import RunConfig
from ray_amcl.difficulty.analysis import analyse
from ray_amcl.errors import RunError
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.progress import Progress, forecast, quiet
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.scoring_folder import ScoringFolder
from ray_amcl.training.allocator import keep_freed_memory
from ray_amcl.training.hardware import Hardware
from ray_amcl.training.prepared import PreparedData, fingerprints
from ray_amcl.training.run import TrainingLoop
from ray_amcl.training.trainer import Trainer

SORTING = {"policy": "random", "pools": "attributes", "policy_from": None}

log = logging.getLogger(__name__)


def train_here(
    config: RunConfig, out: Path, progress: Progress = quiet, own_process: bool = False
) -> RunFolder:
    """Train into `out`, or go on with the run that is there."""
    folder, preparation = RunFolder(out), Preparation(progress)
    folder.refuse_other_config(config)
    preparation.heap = partial(heap_of, progress=progress)
    config = preparation.as_begun(config, folder)
    Hardware.of(config.train)
    preparation.check(config)
    with folder.lock():
        folder.refuse_other_config(config)  # it may have been written while the corpus was read
        folder.refuse_other_data(preparation.fingerprints(config))
        folder.reopen_if_damaged()
        folder.enrol(config)  # also if it is finished, since its corpus may have moved
        if folder.state == "finished":
            return folder
        require_room([config], Machine.for_run(config), out)
        try:
            prepared = preparation.prepare(config)
            if own_process:
                keep_freed_memory()
            with closing(_rounds(config, prepared, folder)) as rounds:
                _follow(rounds, preparation.steps(config), progress)
        except RunError as error:
            with suppress(RunError):  # the cause may be a full disk
                folder.fail(str(error))
            raise
    return folder


def _follow(rounds: Iterable[dict[str, Any]], steps: int, progress: Progress) -> None:
    """The second round gives the pace, since the first also opens the model."""
    for number, line in enumerate(rounds):
        steps = line.get("planned", steps)
        if number == 0:
            began, first = time.perf_counter(), line["step"]
        elif number == 1 and line["step"] < steps:
            pace = (time.perf_counter() - began) / (line["step"] - first)
            log.info(forecast(pace * (steps - line["step"])))
        kind, losses = ("", line["metrics"]) if line["metrics"] else ("training ", line["training"])
        progress("train", line["step"], steps, f"{kind}loss {losses['loss']:.3f}")


def _rounds(
    config: RunConfig, prepared: PreparedData, folder: RunFolder
) -> Generator[dict[str, Any], None, None]:
    if config.train.workers > 1:
        yield from run_on_workers(config, prepared, folder)
    else:
        yield from TrainingLoop(config, prepared.inputs(config), folder, Trainer(config, prepared))


def score_here(config: RunConfig, out: Path, progress: Progress = quiet) -> ScoringFolder:
    """Score the training pairs on the attributes of `config`, whatever its policy and order."""
    folder, preparation = ScoringFolder(out), Preparation(progress)
    sorting = config.curriculum.model_copy(update=SORTING)
    curricula = preparation.check(config.model_copy(update={"curriculum": sorting})).listed()
    corpus, vectors = preparation.data(config)
    with folder.lock():
        folder.begin(config, fingerprints(corpus, vectors))
        scores = preparation.scores(config, dict.fromkeys(each.attribute for each in curricula))
        train = corpus.train
        columns = {
            name: [None if math.isnan(score) else score for score in each.tolist()]
            for name, each in scores.items()
        }
        lines = (
            {"context": train.context_text(pair), "response": train.response_text(pair)}
            | {name: column[pair] for name, column in columns.items()}
            for pair in range(len(train))
        )
        folder.finish(
            lines, analyse(scores, train) | {"vectors": vectors.name, "audit": corpus.audit}
        )
    return folder

"""One trial under Tune. It runs on the head, writes its run folder, and drives a trainer actor."""

import signal
import traceback
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune

from ray_amcl.cluster.remote import RemoteTrainer
from ray_amcl.cluster.resources import Resources
from ray_amcl.config.run import RunConfig
from ray_amcl.errors import RunError, UserError
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.prepared import PreparedData
from ray_amcl.training.run import TrainingLoop

# A killed sweep's processes take a moment to notice, and to let go of their folders.
LOCK_WAIT = 60


@dataclass(frozen=True)
class TrialSpec:
    """All that a trial needs. Its data is packed."""

    config: RunConfig
    prepared: PreparedData
    inputs: dict[str, Any]
    folder: RunFolder
    steps: int  # that it trains itself
    source: tuple[RunFolder, int | None] | None = None  # as `TrainingLoop` takes them
    branches: frozenset[int] = frozenset()


class CurriculumTrial(tune.Trainable):
    """A step is a round. Tune keeps no checkpoint: after any death, the run folder is the truth."""

    def setup(self, config: dict[str, Any], specs: Mapping[str, Any], resources: Resources) -> None:
        self._specs, self._resources = specs, resources
        self._trainer: RemoteTrainer | None = None
        self._rounds = self._play(config["name"])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._rounds.close()
        self._rounds = self._play(new_config["name"])
        return True

    def step(self) -> dict[str, Any]:
        return next(self._rounds, {"done": True})

    def cleanup(self) -> None:
        self._rounds.close()
        self._dismiss_trainer()
        # Ray may send SIGTERM as this process exits, and its handler would print a traceback.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _play(self, name: str) -> Generator[dict[str, Any], None, None]:
        spec: TrialSpec = ray.get(self._specs[name])
        folder = spec.folder
        if folder.state in ("finished", "pruned"):
            return
        try:
            with folder.lock(LOCK_WAIT):
                if self._trainer:
                    self._trainer.build(spec.config, spec.prepared)
                else:
                    self._trainer = RemoteTrainer(spec.config, spec.prepared, self._resources)
                run = TrainingLoop(
                    spec.config, spec.inputs, folder, self._trainer, spec.source, spec.branches
                )
                for line in run:
                    pace = run.seconds[-1] / line["step"]
                    told = {key: line[key] for key in ("step", "metrics", "planned") if key in line}
                    yield told | {"pace": pace}
        except ray.exceptions.RayError:
            raise  # a lost actor or node, for which Tune starts the trial again
        except Exception as error:
            self._dismiss_trainer()  # its memory or its CUDA context may be spoilt
            cause = cause_of(error)
            with suppress(RunError):  # on a full disk, the driver is still told
                folder.fail(cause, traceback.format_exc())
            yield {"done": True, "cause": cause}

    def _dismiss_trainer(self) -> None:
        if self._trainer:
            self._trainer.close()
            self._trainer = None


def cause_of(error: BaseException) -> str:
    ours = isinstance(error, RunError | UserError)
    return str(error) if ours else f"{type(error).__name__}: {error}"

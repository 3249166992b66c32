"""One trial under Tune. It runs on the head, writes its run folder, and drives a trainer actor."""

import re
import signal
import traceback
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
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

Reports = Generator[dict[str, Any], None, None]


class RunTrial(tune.Trainable):
    """A step is a round. After any death the run folder is the truth, and not Tune's checkpoint."""

    _trainer: RemoteTrainer | None = None
    _reports: Reports | None = None

    def play(self) -> Reports:
        """The reports of the trial that `self.config` describes."""
        raise NotImplementedError

    def step(self) -> dict[str, Any]:
        self._reports = self._reports or self.play()
        return next(self._reports, {"done": True})

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.leave_run()
        return True

    def cleanup(self) -> None:
        self.leave_run()
        self.dismiss_trainer()
        # Ray may send SIGTERM as this process exits, and its handler would print a traceback.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def trainer_for(
        self, config: RunConfig, prepared: PreparedData, resources: Resources
    ) -> RemoteTrainer:
        if self._trainer:
            self._trainer.build(config, prepared)
        else:
            self._trainer = RemoteTrainer(config, prepared, resources)
        return self._trainer

    def reports_of(self, run: TrainingLoop) -> Reports:
        """Each round that Tune has not heard of, also from a checkpoint. The last waits for the
        run's result, since Tune may stop a trial at any report."""
        heard, restored = self.iteration, len(run.rounds)
        for number, line in enumerate(chain(run.rounds[:], run), 1):
            report = _report(line) | {"run": str(run.folder.path)}
            if number > restored:
                report["pace"] = run.seconds[-1] / line["step"]
            if number > heard and not (number == len(run.rounds) and run.is_over()):
                yield report
        result = run.folder.read("result") or {}
        yield report | {"validation": result.get("validation", {}), "done": True}

    @contextmanager
    def recording_failure(self, folder: RunFolder) -> Iterator[None]:
        try:
            yield
        except ray.exceptions.RayError:
            raise  # a lost actor or node, after which the run can go on
        except Exception as error:
            self.dismiss_trainer()  # its memory or its CUDA context may be spoilt
            with suppress(RunError):  # on a full disk, the driver is still told
                folder.fail(cause_of(error), traceback.format_exc())
            raise

    def leave_run(self) -> None:
        if self._reports:
            self._reports.close()
            self._reports = None

    def dismiss_trainer(self) -> None:
        if self._trainer:
            self._trainer.close()
            self._trainer = None


@dataclass(frozen=True)
class TrialSpec:
    """All that a sweep's trial needs. Its data is packed."""

    config: RunConfig
    prepared: PreparedData
    inputs: dict[str, Any]
    folder: RunFolder
    steps: int  # that it trains itself
    source: tuple[RunFolder, int | None] | None = None  # as `TrainingLoop` takes them
    branches: frozenset[int] = frozenset()


class SweepTrial(RunTrial):
    def setup(self, config: dict[str, Any], specs: Mapping[str, Any], resources: Resources) -> None:
        self._specs, self._resources = specs, resources

    def play(self) -> Reports:
        spec: TrialSpec = ray.get(self._specs[self.config["name"]])
        folder, sharing = spec.folder, (spec.source, spec.branches)
        if folder.state in ("finished", "pruned"):
            return
        try:
            with self.recording_failure(folder), folder.lock(LOCK_WAIT):
                trainer = self.trainer_for(spec.config, spec.prepared, self._resources)
                run = TrainingLoop(
                    spec.config, spec.inputs, folder, trainer, *sharing, is_trial=True
                )
                yield from self.reports_of(run)
        except ray.exceptions.RayError:
            raise  # Tune starts the trial again
        except Exception as error:  # and would for these too, only to meet them again
            yield {"done": True, "failed": True, "cause": cause_of(error)}


def _report(line: Mapping[str, Any]) -> dict[str, Any]:
    """Of a round. Tune's loggers plot against `timesteps_total`."""
    kept = {key: line[key] for key in ("step", "training", "reward", "planned") if key in line}
    # A source may have any name, and MLflow refuses most punctuation.
    mixture = {re.sub(r"[^\w-]", "_", k): v for k, v in line.get("mixture", {}).items()}
    return line["metrics"] | kept | {"mixture": mixture, "timesteps_total": line["step"]}


def cause_of(error: BaseException) -> str:
    ours = isinstance(error, RunError | UserError)
    return str(error) if ours else f"{type(error).__name__}: {error}"

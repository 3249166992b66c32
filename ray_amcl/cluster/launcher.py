"""Puts a wave of trials on the cluster: their shared work first, then a fresh Tuner.

`Tuner.restore` would go back to the driver's last snapshot.
"""

import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import TrialScheduler

from ray_amcl.cluster.named import build_callbacks, build_scheduler
from ray_amcl.cluster.nodes import ON_HEAD, require_seen_by_head
from ray_amcl.cluster.resources import Resources, resources_for
from ray_amcl.cluster.schedulers import Milestones, OneForEachArm, SettingHalving
from ray_amcl.cluster.session import environment
from ray_amcl.cluster.sharing import Share, steps_to_train
from ray_amcl.cluster.shipping import ObjectStore
from ray_amcl.cluster.trial import SweepTrial, TrialSpec, cause_of
from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import SweepConfig, Trial
from ray_amcl.errors import RunError, UserError
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.progress import Progress, forecast
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.training.prepared import PreparedData

PREPARED_AT_ONCE = 16  # settings; the threads only wait, for Ray or for a cache entry's lock
RESTARTS = 5  # of a trial whose process or node dies

_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer reporter prints a banner, however quiet it is told to be
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # runs write their own files
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Ctrl-C need not wait for a snapshot that is never read
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "86400",  # sic; `resources_for` has checked
}

log = logging.getLogger(__name__)


class Launcher:
    def __init__(
        self,
        config: SweepConfig,
        runs: Sequence[RunConfig],
        folder: SweepFolder,
        preparation: Preparation,
        progress: Progress,
    ) -> None:
        self.config, self.folder = config, folder
        self.preparation, self.progress = preparation, progress
        require_seen_by_head(folder.path)
        self.resources = resources_for(config.resources, runs)
        self.store = ObjectStore(self.resources)
        preparation.work = self.store.work
        # A named scheduler for each arm. They last from wave to wave.
        self.schedulers: defaultdict[str, TrialScheduler] = defaultdict(
            partial(build_scheduler, config.scheduler, config.metric) if config.scheduler else None
        )

    def run(self, trials: Sequence[Trial], shares: Mapping[str, Share]) -> dict[str, str]:
        """Gives the cause of each failure, by the trial's name."""
        for trial in trials:
            self.folder.run(trial.name).enrol(trial.config)
        settings = {trial.basis: trial.config for trial in trials}
        pool = ThreadPoolExecutor(PREPARED_AT_ONCE)
        try:
            ready = dict(zip(settings, pool.map(self._prepare, settings.values()), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a pilot

        branches: dict[str, set[int]] = defaultdict(set)
        for source, step in shares.values():
            branches[source] |= {step} if step else set()
        specs, failures, milestones = {}, {}, {}
        for trial in trials:
            if isinstance(each := ready[trial.basis], str):
                failures[trial.name] = each
            else:
                prepared, inputs, milestones[trial.name] = each
                share, run = shares.get(trial.name), self.folder.run(trial.name)
                specs[trial.name] = TrialSpec(
                    *(trial.config, prepared, inputs, run, steps_to_train(inputs["steps"], share)),
                    source=(self.folder.run(share.source), share.step) if share else None,
                    branches=frozenset(branches[trial.name]),
                )
        scheduler = self._scheduler(milestones)
        walks = self.config.search is not None and self.config.search.method == "walk"
        watcher = _Watcher(specs, self.resources, self.progress, foretells=not walks)
        while specs:  # each source before the trials that take over from it
            waiting = {name for name in specs if name in shares and shares[name].source in specs}
            names = [name for name in specs if name not in waiting]
            if walks:  # the longest first, or one core would be left to end the wave alone
                names.sort(key=lambda name: -specs[name].steps)
            wave = {name: specs.pop(name) for name in names}
            self._tune(wave, scheduler, watcher)
        failures |= watcher.failures
        for trial in trials:
            run = self.folder.run(trial.name)
            if trial.name in failures and run.state == "unfinished":
                with suppress(RunError):  # the cause may be a full disk
                    run.fail(failures[trial.name])
        return failures

    def _prepare(self, config: RunConfig) -> tuple[PreparedData, dict[str, Any], Milestones] | str:
        """What the setting's trials need, or why they cannot have it."""
        try:
            prepared = self.preparation.prepare(self.resources.fitted(config))
        except UserError:
            raise
        except Exception as error:
            return f"While preparing: {cause_of(error)}"
        return (
            self.store.pack(prepared),
            prepared.inputs(config),
            Milestones.of(config, prepared),
        )

    def _scheduler(self, milestones: Mapping[str, Milestones]) -> TrialScheduler | None:
        config = self.config
        if config.scheduler:
            return OneForEachArm(self.schedulers, config.metric, self.folder, config.seeds[0])
        return config.asha and SettingHalving(config.asha, config.metric, self.folder, milestones)

    def _tune(
        self, specs: Mapping[str, TrialSpec], scheduler: TrialScheduler | None, watcher: "_Watcher"
    ) -> None:
        stored = {name: ray.put(spec) for name, spec in specs.items()}
        trainable = tune.with_resources(
            tune.with_parameters(SweepTrial, specs=stored, resources=self.resources),
            tune.PlacementGroupFactory([ON_HEAD, self.resources.bundle]),
        )
        # For a lost worker it prints a page of Ray's own frames. The watcher says it in a line.
        logging.getLogger("ray.tune.execution.tune_controller").setLevel(logging.CRITICAL)
        # Windows cannot remove a file that one of Tune's processes still has open.
        temporary = TemporaryDirectory(prefix="ray-amcl-", ignore_cleanup_errors=True)
        with temporary as scratch, environment(_TUNE), _out_of_memory_in_a_line():
            tune.Tuner(
                trainable,
                param_space=self._param_space(list(specs)),
                tune_config=tune.TuneConfig(
                    scheduler=scheduler,
                    reuse_actors=True,
                    trial_name_creator=_name,
                    trial_dirname_creator=_name,
                ),
                run_config=tune.RunConfig(
                    storage_path=scratch,
                    name="wave",
                    failure_config=tune.FailureConfig(max_failures=RESTARTS),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    callbacks=[watcher, *build_callbacks(self.config.callbacks)],
                    verbose=0,
                ),
            ).fit()
            # What callbacks wrote for each trial. The rest of Tune's folder has their arguments.
            for name, spec in specs.items() if self.config.callbacks else ():
                if any((logs := Path(scratch, "wave", name)).glob("*")):
                    shutil.copytree(logs, spec.folder.path / "tune", dirs_exist_ok=True)

    def _param_space(self, names: list[str]) -> dict[str, Any]:
        """A trial needs its name alone. The rest, as in results.csv, is for callbacks."""
        rows = {
            entry.name: {"arm": entry.arm, "seed": entry.seed} | entry.cell | entry.sampled
            for entry in self.folder.read().trials
        }
        return {"name": tune.grid_search(names)} | {
            key: tune.sample_from(lambda config, key=key: rows[config["name"]].get(key))
            for key in dict.fromkeys(key for name in names for key in rows[name])
        }


@contextmanager
def _out_of_memory_in_a_line() -> Iterator[None]:
    """Tune recovers from any death of a trial's own process but this one."""
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error.__cause__, ray.exceptions.OutOfMemoryError):
            raise
        raise RunError(
            "The head's memory ran out, and Ray killed a trial. The same command resumes the "
            "sweep. With a higher resources.cpu, fewer trials run at once."
        ) from error


def _name(trial: Any) -> str:
    return trial.config["name"]


class _Watcher(tune.Callback):
    def __init__(
        self,
        specs: Mapping[str, TrialSpec],
        resources: Resources,
        progress: Progress,
        foretells: bool = True,
    ) -> None:
        """It `foretells` when the trials will end, which misleads if more waves may follow."""
        self.failures: dict[str, str] = {}
        self._steps = {name: spec.inputs["steps"] for name, spec in specs.items()}
        self._progress, self._ended = progress, 0
        nodes = ray.cluster_resources()
        room = min(nodes.get(name, 0) // amount for name, amount in resources.bundle.items())
        at_once = max(1, min(room, len(specs)))
        self._steps_in_a_row = sum(spec.steps for spec in specs.values()) / at_once * foretells
        progress("trials", 0, len(specs), "")

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for `restore`, and a progress bar holds a lock

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        name = trial.config["name"]
        if "cause" in result:
            self.failures[name] = result["cause"]
        elif "pace" in result:  # a round that it has just trained
            self._steps[name] = result.get("planned", self._steps[name])
            if self._steps_in_a_row:
                log.info(forecast(result["pace"] * self._steps_in_a_row))
                self._steps_in_a_row = 0
            self._progress(name, result["step"], self._steps[name], f"loss {result['loss']:.3f}")

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        log.warning("%s lost its process, and goes on from its checkpoint.", trial.config["name"])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        last = str(trial.get_error() or "").strip().splitlines() or ["no message"]
        reason = next((line for line in last if "memory" in line.lower()), last[-1]).strip()
        self.failures[trial.config["name"]] = (
            f"Its process died {RESTARTS + 1} times: {reason:.400}"
        )
        self.on_trial_complete(iteration, trials, trial)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        name = trial.config["name"]
        self._ended += 1
        self._progress(name, 0, 0, "failed" if name in self.failures else "")
        failed = f"{len(self.failures)} failed" if self.failures else ""
        self._progress("trials", self._ended, len(self._steps), failed)

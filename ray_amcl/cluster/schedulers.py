"""Early stopping in a sweep: all of a setting's seeds stop together, and arms never compete."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from ray_amcl.config.metrics import metric_named
from ray_amcl.config.run import RunConfig
from ray_amcl.config.search import Asha
from ray_amcl.store.sweep_folder import Entry, SweepFolder
from ray_amcl.training.prepared import PreparedData, phase_ends

log = logging.getLogger(__name__)


class Milestones(NamedTuple):
    """Steps before which a trial's scores say little about where it will end."""

    judged: int  # its first validation in its last phase
    paced: int  # when its curricula have admitted all that they will, if drawn from equally
    steps: int

    @classmethod
    def of(cls, config: RunConfig, prepared: PreparedData) -> "Milestones":
        curricula, every = prepared.curriculum.listed(), config.train.validate_every
        # Pace squared grows linearly, so a cap is reached after its square's share of T.
        durations = [
            (each.duration or prepared.duration) * (each.cap or 1) ** 2
            for each in curricula
            if each.start != 1
        ]
        clocks = len(curricula) if prepared.curriculum.clock == "own" else 1
        steps = prepared.timeline(config.train).steps
        warm_up = config.model.warm_up * steps
        phased = max(phase_ends(config, prepared.corpus), default=0)
        begin = prepared.curriculum.first_step(steps)
        paced = max(warm_up, begin + clocks * max(durations, default=0))
        return cls((phased // every + 1) * every, math.ceil(paced), steps)


class _Pruning(FIFOScheduler):
    """It stops a trial whose folder says so. A resumed sweep then leaves that one alone."""

    def __init__(self, metric: str, folder: SweepFolder) -> None:
        super().__init__()
        self._judged, self._folder = metric, folder
        self._entries = {entry.name: entry for entry in folder.read().trials}

    def is_behind(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> bool:
        raise NotImplementedError

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        entry = self._entry(trial)
        if self.is_behind(tune_controller, trial, result):
            for sibling in self._entries.values():
                if sibling.setting == entry.setting:
                    self._folder.run(sibling.name).prune(result["step"])
        return self.STOP if self._folder.run(entry.name).state == "pruned" else self.CONTINUE

    def _entry(self, trial: Any) -> Entry:
        return self._entries[trial.config["name"]]

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its scheduler for `restore`, which a sweep never calls


class OneForEachArm(_Pruning):
    """A named scheduler. Each set of rivals has its own, which sees their trials on one seed, and
    so one trial for each setting, as it would in a Tuner."""

    def __init__(
        self,
        schedulers: defaultdict[str, TrialScheduler],
        metric: str,
        folder: SweepFolder,
        seed: int,
    ) -> None:
        super().__init__(metric, folder)
        self._schedulers, self._seed = schedulers, seed

    def is_behind(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> bool:
        return self._of(trial).on_trial_result(tune_controller, trial, result) == self.STOP

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._of(trial).on_trial_add(tune_controller, trial)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self._of(trial).on_trial_error(tune_controller, trial)

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        if self._judged in result:
            self._of(trial).on_trial_complete(tune_controller, trial, result)
        else:
            self.on_trial_error(tune_controller, trial)

    def _of(self, trial: Any) -> TrialScheduler:
        entry = self._entry(trial)
        return self._schedulers[_rivals(entry)] if entry.seed == self._seed else FIFOScheduler()


class SettingHalving(_Pruning):
    """Asynchronous successive halving (Li et al. 2020) on each setting's mean over like seeds.

    Tune's own judges by one trial, and forgets its rungs when a sweep is resumed.
    """

    def __init__(
        self, config: Asha, metric: str, folder: SweepFolder, trials: Mapping[str, Milestones]
    ) -> None:
        super().__init__(metric, folder)
        self._config = config
        # Rivals share their rungs, so the slowest starter among them sets the first.
        self._grace: dict[str, int] = defaultdict(int)
        for name, (judged, paced, steps) in trials.items():
            rivals = _rivals(self._entries[name])
            self._grace[rivals] = max(
                self._grace[rivals], judged, config.grace or max(paced, steps // 10)
            )
        spared = [
            entry.arm
            for name, entry in self._entries.items()
            if name in trials and self._grace[_rivals(entry)] >= trials[name].steps
        ]
        for arm in dict.fromkeys(spared):
            log.warning(
                "ASHA stops nothing in the arm %s, whose grace period lasts the whole run.", arm
            )
        # (rivals, rung) to setting to seed to score; higher is better
        self._scores: dict[tuple[str, int], dict[str, dict[int, float]]] = {}
        for entry in self._entries.values():  # what earlier waves and commands found
            for line in self._folder.run(entry.name).rounds():
                self._record(entry, line["metrics"] | {"step": line["step"]})

    def is_behind(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> bool:
        entry = self._entry(trial)
        return any(self._is_below_cutoff(entry, rung) for rung in self._record(entry, result))

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        if self._judged in result:  # its last round, which Tune does not put to a scheduler
            self._record(self._entry(trial), result)

    def _record(self, entry: Entry, line: Mapping[str, Any]) -> list[int]:
        """The rungs that this round is the trial's first to reach."""
        rung, reached = self._grace[_rivals(entry)], []
        while 0 < rung <= line["step"]:
            seeds = self._scores.setdefault((_rivals(entry), rung), {}).setdefault(
                entry.setting, {}
            )
            if entry.seed not in seeds:
                seeds[entry.seed] = metric_named(self._judged).direction * line[self._judged]
                reached.append(rung)
            rung *= self._config.reduction
        return reached

    def _is_below_cutoff(self, entry: Entry, rung: int) -> bool:
        settings = self._scores[_rivals(entry), rung]
        seeds = settings[entry.setting].keys()
        means = {
            name: np.mean([scores[seed] for seed in seeds])
            for name, scores in settings.items()
            if seeds <= scores.keys()
        }
        cutoff = np.quantile(list(means.values()), 1 - 1 / self._config.reduction)
        return bool(means[entry.setting] < cutoff)


def _rivals(entry: Entry) -> str:
    """A search's settings compete within an arm and cell; a grid's cells, within an arm."""
    return str((entry.arm, entry.cell if entry.sampled else None))

"""Asynchronous successive halving (Li et al. 2020) over settings, not over single trials.

Tune's own ASHA would rank a seed against its siblings, and has one grace period for all arms.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from ray.tune.schedulers import FIFOScheduler

from ray_amcl.config.metrics import metric_named
from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import Asha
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


class SettingHalving(FIFOScheduler):
    """At each rung, stops all seeds of a setting that is behind its rivals on the same seeds."""

    def __init__(
        self, config: Asha, metric: str, folder: SweepFolder, trials: Mapping[str, Milestones]
    ) -> None:
        super().__init__()
        self._config, self._judged, self._folder, self._trials = config, metric, folder, trials
        self._entries = {entry.name: entry for entry in folder.read().trials}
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
                self._record(entry, line)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        # Tune flattens what a trial reports before a scheduler sees it.
        line = {
            "step": result["step"],
            "metrics": {self._judged: result[f"metrics/{self._judged}"]},
        }
        return self.STOP if self.judge(trial.config["name"], line) else self.CONTINUE

    def judge(self, name: str, line: Mapping[str, Any]) -> bool:
        """Whether the trial is to stop after this round."""
        entry = self._entries[name]
        behind = any(self._is_behind(entry, rung) for rung in self._record(entry, line))
        if behind and line["step"] < self._trials[name].steps:
            for sibling in self._entries.values():
                if sibling.setting == entry.setting:
                    self._folder.run(sibling.name).prune(line["step"])
        return self._folder.run(name).state == "pruned"

    def _record(self, entry: Entry, line: Mapping[str, Any]) -> list[int]:
        """The rungs that this round is the trial's first to reach."""
        rung, reached = self._grace[_rivals(entry)], []
        while 0 < rung <= line["step"]:
            seeds = self._scores.setdefault((_rivals(entry), rung), {}).setdefault(
                entry.setting, {}
            )
            if entry.seed not in seeds:
                seeds[entry.seed] = (
                    metric_named(self._judged).direction * line["metrics"][self._judged]
                )
                reached.append(rung)
            rung *= self._config.reduction
        return reached

    def _is_behind(self, entry: Entry, rung: int) -> bool:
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

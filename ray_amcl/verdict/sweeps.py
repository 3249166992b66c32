"""A sweep as a report sees it: its trials, gathered into the groups that are compared."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from ray_amcl.store.sweep_folder import Entry, SweepFolder
from ray_amcl.verdict.choosing import Setting, choose
from ray_amcl.verdict.names import assignments
from ray_amcl.verdict.runs import Run, ranked

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Group:
    """An arm in one cell of the grid."""

    name: str
    arm: str
    cell: dict[str, Any]
    settings: list[Setting]  # several only under a search
    chosen: Setting | None  # the one that stands for the group

    @property
    def runs(self) -> list[Run]:
        return self.chosen.runs if self.chosen else []

    @property
    def finished(self) -> dict[int, Run]:
        """By seed."""
        trials = self.chosen.by_seed if self.chosen else {}
        return {seed: run for seed, run in trials.items() if run.state == "finished"}

    @property
    def first(self) -> Run:
        """Of a group with a result, the run of the first seed that has one."""
        return next(iter(self.finished.values()))

    @property
    def first_to_add(self) -> Run:
        """The same, but one that took something from the heap, if any did."""
        return next((run for run in self.finished.values() if run.added), self.first)

    @property
    def failed(self) -> int:
        """How many seeds of the chosen setting failed. A search passes over other failures."""
        return sum(run.state == "failed" for run in self.runs)

    @property
    def unfinished(self) -> int:
        """How many trials are still to end, in any setting that may yet be chosen."""
        open_settings = (each for each in self.settings if not each.pruned)
        return sum(run.state == "unfinished" for each in open_settings for run in each.runs)

    @property
    def pruned(self) -> bool:
        return all(setting.pruned for setting in self.settings)

    def values(self, split: str, metric: str) -> list[float]:
        scores = (run.scores(split) for run in self.finished.values())
        return [each[metric] for each in scores if metric in each]


class Sweep:
    def __init__(self, folder: SweepFolder) -> None:
        manifest = folder.read()
        self.folder, self.entries = folder, manifest.trials
        self.baseline, self.metric, self.split = manifest.baseline, manifest.metric, manifest.split
        self.note, self.published, self.looks = manifest.note, manifest.published, manifest.looks
        self.runs = {entry.name: Run(folder.run(entry.name)) for entry in self.entries}
        self.arms = list(dict.fromkeys(entry.arm for entry in self.entries))
        self.searched = any(entry.sampled for entry in self.entries)
        self._search = manifest.search or {}
        self.search_seed: int | None = self._search.get("seed")  # under `one_seed`
        self.groups = [*map(self._group, gather(self.entries, lambda each: (each.arm, each.cell)))]
        self.baseline_first = sorted(self.groups, key=lambda group: group.arm != self.baseline)
        for runs in (group.finished for group in self.groups):
            if self.search_seed is not None and self.search_seed in runs:
                for run in runs.values():
                    run.set_aside(runs[self.search_seed])

    def _group(self, entries: list[Entry]) -> Group:
        settings = [
            Setting(trials, [self.runs[each.name] for each in trials], self._validation(trials))
            for trials in gather(entries, lambda entry: entry.setting)
        ]
        arm, cell = entries[0].arm, entries[0].cell
        name = f"{arm} ({assignments(cell)})" if cell else arm
        return Group(name, arm, cell, settings, self._choose(settings))

    def _validation(self, trials: list[Entry]) -> float | None:
        searched = [each.name for each in trials if self.search_seed in (None, each.seed)]
        return self.folder.validation_mean(searched, self.metric)

    def _choose(self, settings: list[Setting]) -> Setting | None:
        if not self.searched:
            return None if settings[0].pruned else settings[0]
        return choose(settings, self.metric, self._search)

    def baseline_of(self, group: Group) -> Group | None:
        """The baseline arm in the same cell, or where there is no other arm, the first cell."""
        if len(self.arms) == 1:
            return next((each for each in self.groups if not each.pruned), self.groups[0])
        same_cell = (each for each in self.groups if each.cell == group.cell)
        return next((each for each in same_cell if each.arm == self.baseline), None)

    @property
    def baseline_name(self) -> str:
        names = {found.name for group in self.groups if (found := self.baseline_of(group))}
        return names.pop() if len(names) == 1 else f"{self.baseline} in the same cell"

    @property
    def metrics(self) -> list[str]:
        """Every metric that some trial has, the ranked ones first."""
        found = [key for run in self.runs.values() for key in run.scores(self.split)]
        return list(dict.fromkeys([*self.ranked, *found]))

    @cached_property
    def ranked(self) -> list[str]:
        found = {key for run in self.runs.values() for key in run.scores(self.split)}
        known = dict.fromkeys([*ranked(self.runs.values()), self.metric])
        return [metric for metric in known if metric in found or metric == self.metric]

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The grid's keys that take several values, and those values."""
        cells = [group.cell for group in self.groups]
        keys = dict.fromkeys(key for cell in cells for key in cell)
        alike = {key: gather([cell.get(key) for cell in cells], lambda each: each) for key in keys}
        return {key: [same[0] for same in each] for key, each in alike.items() if len(each) > 1}

    def count(self, state: str) -> int:
        return sum(run.state == state for run in self.runs.values())


def gather(items: Iterable[Item], key: Callable[[Item], Any]) -> list[list[Item]]:
    """The items that share a key, in order of first appearance. A key is any JSON value."""
    gathered: dict[str, list[Item]] = {}
    for item in items:
        gathered.setdefault(json.dumps(key(item), sort_keys=True), []).append(item)
    return list(gathered.values())

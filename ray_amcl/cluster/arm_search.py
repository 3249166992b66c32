"""One arm's search in one cell of the grid, by any `Searcher` of Tune's.

A Tuner would give a searcher's setting one trial. Here it gets a trial on each seed, and the
searcher is told their mean. Nothing of a searcher is stored: a resumed sweep asks it again.
"""

import logging
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from ray import tune
from ray.tune.search import Searcher

from ray_amcl.cluster.named import build_judge, mode_of
from ray_amcl.cluster.searchers import CoordinateSearch, RandomSearch, optuna_search
from ray_amcl.config.layers import Layer, flatten
from ray_amcl.config.search import Named, Range, Search
from ray_amcl.config.sweep import SweepPlan, Trial
from ray_amcl.errors import UserError
from ray_amcl.store.sweep_folder import SweepFolder

log = logging.getLogger(__name__)


class ArmSearch:
    def __init__(self, sweep: SweepPlan, search: Search, arm: str, cell: Layer) -> None:
        self.sweep, self.search, self.arm, self.cell = sweep, search, arm, cell
        self.metric = sweep.config.metric
        # A coordinate search leaves alone the keys that the arm sets itself.
        held = flatten(sweep.config.arms[arm] or {}) if search.method == "walk" else {}
        self.space = {key: each for key, each in search.space.items() if key not in held}
        domains = self._domains()
        self.searcher = self._searcher()
        with warnings.catch_warnings():  # Optuna's, that it could not store a list in a database
            warnings.filterwarnings("ignore", "Choices for a categorical distribution")
            self.searcher.set_search_properties(self.metric, mode_of(self.metric), domains)

    def waves(self, folder: SweepFolder | None) -> Iterator[list[Trial]]:
        """Run each wave before asking for the next."""
        samples, asked = self.search.samples, 0
        stored = folder.stored() if folder else None
        tried = {entry.setting: entry.sampled for entry in stored.trials} if stored else {}
        while suggested := self._ask(range(asked, min(asked + self.search.at_once, samples))):
            asked += len(suggested)
            wave = {}
            for turn, sampled in suggested.items():
                is_walk = isinstance(self.searcher, CoordinateSearch)
                number = self.searcher.number_of(sampled) if is_walk else turn
                # What was tried stays, even if the searcher now thinks of something else.
                sampled = tried.get(self.sweep.setting(self.arm, self.cell, number), sampled)
                wave[turn] = self.sweep.trials(self.arm, self.cell, sampled, number)
            yield [trial for trials in wave.values() for trial in trials]
            for turn, trials in wave.items():
                names = [t.name for t in trials if t.config.seed in self.sweep.searched_seeds]
                mean = folder.validation_mean(names, self.metric) if folder else None
                self._tell(turn, suggested[turn], trials[0].sampled, mean)
        if not asked:
            raise UserError("search.method: the searcher suggested no setting.")

    def _ask(self, turns: range) -> dict[int, Layer]:
        suggested = {}
        for turn in turns:
            if (setting := self.searcher.suggest(str(turn))) in (None, Searcher.FINISHED):
                break
            plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in setting.items()}
            if plain.keys() != self.space.keys() or any(
                isinstance(each, list) and plain[key] not in each
                for key, each in self.space.items()
            ):
                raise UserError(f"search.method suggested {plain}, which is not in search.space.")
            suggested[turn] = {key: plain[key] for key in self.space}
        return suggested

    def _tell(self, turn: int, suggested: Layer, tried: Layer, mean: float | None) -> None:
        """A setting that failed or was stopped has no result, and TPE ranks that below any."""
        if tried == suggested:
            result = None if mean is None else {self.metric: mean}
            self.searcher.on_trial_complete(str(turn), result=result)
            return
        self.searcher.on_trial_complete(str(turn), error=True)
        try:
            self.searcher.add_evaluated_point(tried, mean, pruned=mean is None)
        except NotImplementedError:
            log.warning("search.method is not told of %s, from before. Give it a seed.", tried)

    def _searcher(self) -> Searcher:
        if isinstance(method := self.search.method, Named):
            return build_judge("search.method", method, Searcher, self.metric)
        if method == "walk":
            return CoordinateSearch(start=self._settings({}))
        return RandomSearch() if method == "random" else optuna_search(self.search.wave)

    def _domains(self) -> dict[str, Any]:
        """The space as Tune has it. A bound or choice that no run could have is refused now."""
        ends = {
            key: [each.low, each.high] if isinstance(each, Range) else each
            for key, each in self.space.items()
        }
        first = {} if self.search.method == "walk" else {key: each[0] for key, each in ends.items()}
        domains = {}
        for key, each in self.space.items():
            typed = [self._settings(first | {key: value}).get(key) for value in ends[key]]
            if not isinstance(each, Range):
                domains[key] = tune.choice(each)
            elif isinstance(typed[0], int):
                integers = tune.lograndint if each.log else tune.randint
                domains[key] = integers(int(each.low), int(each.high) + 1)
            else:
                domains[key] = (tune.loguniform if each.log else tune.uniform)(each.low, each.high)
        return domains

    def _settings(self, sampled: Layer) -> Layer:
        return flatten(self.sweep.trials(self.arm, self.cell, sampled)[0].config.plain())

"""The trials of a sweep, wave by wave: a grid or a random search is one wave, the rest several."""

import math
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from ray_amcl.cluster.coordinate_search import CoordinateSearch, Merit
from ray_amcl.config.layers import Layer, flatten
from ray_amcl.config.metrics import metric_named
from ray_amcl.config.sweep import Range, Search, SweepPlan, Trial
from ray_amcl.errors import UserError
from ray_amcl.seeds import derive, generator
from ray_amcl.store.sweep_folder import Entry, SweepFolder
from ray_amcl.verdict.sweeps import Sweep


def waves(sweep: SweepPlan, folder: SweepFolder | None) -> Iterator[list[Trial]]:
    """Run each wave before asking for the next. It keeps no state but what `folder` holds."""
    search = sweep.config.search
    if search is None:
        yield [trial for arm, cell in sweep.groups() for trial in sweep.trials(arm, cell)]
        return
    tried: dict[str, list[Trial]] = {}  # by setting, on every seed

    def merit(trials: list[Trial]) -> float | None:
        searched = [each.name for each in trials if each.config.seed in sweep.searched_seeds]
        mean = folder.validation_mean(searched, sweep.config.metric) if folder else None
        return None if mean is None else metric_named(sweep.config.metric).direction * mean

    steps = search.method == "walk"
    for wave in _by_coordinates(sweep, search, merit) if steps else _sampled(sweep, search, folder):
        for trial in wave:
            tried.setdefault(trial.setting, []).append(trial)
        yield [trial for trial in wave if trial.config.seed in sweep.searched_seeds]
    if folder and sweep.searched_seeds != sweep.config.seeds:
        for run in (folder.run(entry.name) for entry in folder.read().trials):
            if run.damaged("rounds", "generations"):  # `Sweep` would refuse it before its rebuild
                run.reopen_if_damaged(model_needed=False)
        chosen = [each.chosen.entries[0].setting for each in Sweep(folder).groups if each.chosen]
        if rest := [trial for setting in chosen for trial in tried.get(setting, [])[1:]]:
            yield rest


def _by_coordinates(sweep: SweepPlan, search: Search, merit: Merit) -> Iterator[list[Trial]]:
    """Every arm's search takes its next step in the same wave."""
    searches = [CoordinateSearch(sweep, search, *group).waves(merit) for group in sweep.groups()]
    for steps in zip_longest(*searches):
        yield [trial for step in steps for trial in step or ()]


def _sampled(sweep: SweepPlan, search: Search, folder: SweepFolder | None) -> Iterator[list[Trial]]:
    spaces = [(arm, cell, _Space(sweep, search, arm, cell)) for arm, cell in sweep.groups()]
    size = search.wave if search.method == "optuna" else search.samples
    for first in range(0, search.samples, size):
        numbers = range(first, min(first + size, search.samples))
        yield [
            trial
            for arm, cell, space in spaces
            for number, sampled in zip(numbers, space.propose(numbers, folder), strict=True)
            for trial in sweep.trials(arm, cell, sampled, number)
        ]


class _Space:
    """Random search, or Optuna's tree-structured Parzen estimator, for one arm in one cell."""

    def __init__(self, sweep: SweepPlan, search: Search, arm: str, cell: Layer) -> None:
        self.sweep, self.search, self.arm, self.cell = sweep, search, arm, cell
        ranges = {key: each for key, each in search.space.items() if isinstance(each, Range)}
        lowest = {
            key: each.low if isinstance(each, Range) else each[0]
            for key, each in search.space.items()
        }
        # Make a config of every bound and choice now, to refuse a wrong one before any training.
        for key, each in search.space.items():
            for value in [each.high] if isinstance(each, Range) else each[1:]:
                sweep.trials(arm, cell, lowest | {key: value})
        typed = flatten(sweep.trials(arm, cell, lowest)[0].config.plain())
        self.integers = {key for key in ranges if isinstance(typed[key], int)}

    def propose(self, numbers: range, folder: SweepFolder | None) -> list[Layer]:
        """The settings of these numbers. Those that `folder` has tried are given again."""
        if self.search.method == "random":
            return [self._random(number) for number in numbers]
        entries = stored.trials if folder and (stored := folder.stored()) else []
        tried: dict[str, list[Entry]] = {}
        for entry in entries:
            is_searched = not self.search.one_seed or entry.seed in self.sweep.searched_seeds
            if is_searched and (entry.arm, entry.cell) == (self.arm, self.cell):
                tried.setdefault(entry.setting, []).append(entry)
        metric = self.sweep.config.metric
        known = [
            (seeds[0].sampled, folder and folder.validation_mean([e.name for e in seeds], metric))
            for seeds in tried.values()
        ]
        earlier = [sampled for sampled, _ in known]
        return [*earlier, *self._from_optuna(numbers.stop - len(earlier), known)][
            numbers.start : numbers.stop
        ]

    def _random(self, number: int) -> Layer:
        """The same for every arm, so that each gets the same tuning."""
        sampled = {}
        for key, each in self.search.space.items():
            share = generator(number, f"search of {key}").random()
            if not isinstance(each, Range):
                sampled[key] = each[int(share * len(each))]
                continue
            low, high = each.low, each.high + (key in self.integers)
            value = low * (high / low) ** share if each.log else low + (high - low) * share
            sampled[key] = math.floor(value) if key in self.integers else value
        return sampled

    def _from_optuna(self, count: int, known: list[tuple[Layer, Any]]) -> list[Layer]:
        """`known` has each earlier setting, and its mean on validation if it finished."""
        try:
            import optuna
        except ImportError:
            raise UserError(
                "search.method=optuna needs an extra. In a clone: pip install '.[search]'"
            ) from None
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        space, metric = self.search.space, self.sweep.config.metric
        distributions: dict[str, Any] = {}
        for key, each in space.items():
            if not isinstance(each, Range):
                # By position, since Optuna takes only scalars as choices.
                distributions[key] = optuna.distributions.CategoricalDistribution(range(len(each)))
            elif key in self.integers:
                distributions[key] = optuna.distributions.IntDistribution(
                    int(each.low), int(each.high), each.log
                )
            else:
                distributions[key] = optuna.distributions.FloatDistribution(
                    each.low, each.high, each.log
                )
        choices = {key: each for key, each in space.items() if not isinstance(each, Range)}

        sampler = optuna.samplers.TPESampler(
            seed=derive(len(known), "optuna"), n_startup_trials=self.search.wave
        )
        study = optuna.create_study(sampler=sampler, direction="maximize")
        for sampled, mean in known:
            params = {k: choices[k].index(v) if k in choices else v for k, v in sampled.items()}
            # TPE ranks a pruned trial below every finished one, which suits a failed one too.
            outcome: dict[str, Any] = (
                {"state": optuna.trial.TrialState.PRUNED}
                if mean is None
                else {"value": metric_named(metric).direction * mean}
            )
            study.add_trial(
                optuna.trial.create_trial(params=params, distributions=distributions, **outcome)
            )
        asked = [study.ask(distributions).params for _ in range(count)]
        return [
            {k: choices[k][v] if k in choices else v for k, v in params.items()} for params in asked
        ]

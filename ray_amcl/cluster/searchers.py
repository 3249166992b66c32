"""The three values of `search.method`, each as a `Searcher` of Tune's."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from ray.tune.search import Searcher
from ray.tune.search.sample import Categorical, Domain, Integer, LogUniform

from ray_amcl.config.layers import Layer
from ray_amcl.errors import UserError
from ray_amcl.seeds import derive, generator

Point = tuple[int, ...]  # an index into each key's list


def optuna_search(wave: int) -> Searcher:
    """Its first wave is random, and the rest are TPE's."""
    try:
        import optuna
    except ImportError:
        raise UserError(
            "search.method=optuna needs an extra. In a clone: pip install '.[search]'"
        ) from None
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=derive(0, "optuna"), n_startup_trials=wave)
    return OptunaSearch(sampler=sampler)


class RandomSearch(Searcher):
    """Tune's own is no `Searcher`. Here a draw follows from its number and its key alone, so every
    arm gets the same settings, also one that is added in a later release."""

    def set_search_properties(
        self, metric: str, mode: str, config: Mapping[str, Domain], **spec: Any
    ) -> bool:
        self._space, self._number = config, -1
        return True

    def suggest(self, trial_id: str) -> Layer:
        self._number += 1
        return {
            key: _quantile(domain, generator(self._number, f"search of {key}").random())
            for key, domain in self._space.items()
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass


def _quantile(domain: Domain, share: float) -> Any:
    if isinstance(domain, Categorical):
        return domain.categories[int(share * len(domain))]
    low, high, is_log = domain.lower, domain.upper, isinstance(domain.sampler, LogUniform)
    value = low * (high / low) ** share if is_log else low + (high - low) * share
    return math.floor(value) if isinstance(domain, Integer) else value


class CoordinateSearch(Searcher):
    """Hill climbing along one key's `tune.choice` at a time, from `start` or else the middle.

    It steps up a list while the score improves. If the first step up does not improve it, it steps
    down. Values beyond a step that made it worse are never trained.
    """

    def __init__(self, start: Mapping[str, Any]) -> None:
        super().__init__()
        self._given = start
        self._asked: dict[str, Point] = {}
        self._merits: dict[Point, float | None] = {}  # higher is better

    def set_search_properties(
        self, metric: str, mode: str, config: Mapping[str, Categorical], **spec: Any
    ) -> bool:
        self._metric, self._mode = metric, mode
        self._lists = {key: domain.categories for key, domain in config.items()}
        self._start: Point = tuple(
            each.index(self._given[key]) if self._given.get(key, ...) in each else len(each) // 2
            for key, each in self._lists.items()
        )
        return True

    def suggest(self, trial_id: str) -> Layer | str | None:
        for points in self._route():
            for point in points:
                if point not in self._asked.values():
                    self._asked[trial_id] = point
                    return self._setting(point)
            if any(point not in self._merits for point in points):
                return None
        return Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        sign = 1 if self.mode == "max" else -1
        self._merits[self._asked[trial_id]] = sign * result[self.metric] if result else None

    @property
    def start(self) -> Layer:
        return self._setting(self._start)

    def number_of(self, setting: Layer) -> int:
        """Its place among all that the lists allow, whatever the route to it."""
        point = [each.index(setting[key]) for key, each in self._lists.items()]
        return int(np.ravel_multi_index(point, [*map(len, self._lists.values())])) if point else 0

    def counts(self) -> tuple[int, int]:
        """How many settings it tries if no step improves on the start, and how many at most."""
        sides = [
            [len(self._beyond(self._start, axis, direction)) for direction in (1, -1)]
            for axis in range(len(self._start))
        ]
        around = sum(bool(up) + bool(down) for up, down in sides)
        furthest = sum(max(up, bool(up) + down) for up, down in sides)
        return 1 + around, 1 + furthest

    def _route(self) -> Iterator[list[Point]]:
        """Pairs of the best setting so far and its next rival. Each waits for their merits."""
        best = self._start
        for axis in range(len(best)):
            origin = best
            for direction in (1, -1):
                for point in self._beyond(origin, axis, direction):
                    yield [best, point]
                    found, known = self._merits[point], self._merits[best]
                    if found is None or (known is not None and found <= known):
                        break
                    best = point
                if best != origin:
                    break
        yield [best]

    def _beyond(self, point: Point, axis: int, direction: int) -> list[Point]:
        """The points from there to that end of one key's list, nearest first."""
        places = range(len([*self._lists.values()][axis]))
        onwards = places[point[axis] + 1 :] if direction > 0 else places[: point[axis]][::-1]
        return [(*point[:axis], at, *point[axis + 1 :]) for at in onwards]

    def _setting(self, point: Point) -> Layer:
        return {key: self._lists[key][at] for key, at in zip(self._lists, point, strict=True)}

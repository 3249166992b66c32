"""Coordinate search, which is `search.method=walk`: hill climbing along one key's list at a time.

It steps up a list while the score improves. If the first step up does not improve it, it steps
down. Values beyond a step that made it worse are never trained.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ray_amcl.config.layers import Layer, flatten
from ray_amcl.config.sweep import Search, SweepPlan, Trial

Point = tuple[int, ...]  # an index into each key's list
Merit = Callable[[list[Trial]], float | None]  # a setting's score, higher being better, or None


class CoordinateSearch:
    """The search of one arm in one cell. A key that the arm sets itself stays as it is."""

    def __init__(self, sweep: SweepPlan, search: Search, arm: str, cell: Layer) -> None:
        self.sweep, self.most, self.arm, self.cell = sweep, search.samples, arm, cell
        held = flatten(sweep.config.arms[arm] or {})
        self.lists: dict[str, list[Any]] = {
            key: each
            for key, each in search.space.items()
            if isinstance(each, list) and key not in held
        }
        # Make a config of every value now, so that a wrong one is refused before any training.
        for key, values in self.lists.items():
            for value in values:
                sweep.trials(arm, cell, {key: value})
        given = flatten(sweep.trials(arm, cell)[0].config.plain())
        self.start: Point = tuple(
            each.index(given[key]) if given.get(key, ...) in each else len(each) // 2
            for key, each in self.lists.items()
        )

    def waves(self, merit: Merit) -> Iterator[list[Trial]]:
        """Run each wave before asking for the next."""
        tried: set[Point] = set()
        for points in self._route(lambda point: merit(self.trials_at(point))):
            new = [point for point in points if point not in tried][: self.most - len(tried)]
            tried.update(new)
            if new:
                yield [trial for point in new for trial in self.trials_at(point)]
            if len(tried) == self.most:
                return

    def _route(self, merit: Callable[[Point], float | None]) -> Iterator[list[Point]]:
        """Pairs of the best setting so far and its next rival."""
        best = self.start
        for axis in range(len(best)):
            origin = best
            for direction in (1, -1):
                for point in self._beyond(origin, axis, direction):
                    yield [best, point]
                    found, known = merit(point), merit(best)
                    if found is None or (known is not None and found <= known):
                        break
                    best = point
                if best != origin:
                    break
        yield [best]

    def _beyond(self, point: Point, axis: int, direction: int) -> list[Point]:
        """The points from there to that end of one key's list, nearest first."""
        places = range(len([*self.lists.values()][axis]))
        onwards = places[point[axis] + 1 :] if direction > 0 else places[: point[axis]][::-1]
        return [(*point[:axis], at, *point[axis + 1 :]) for at in onwards]

    def counts(self) -> tuple[int, int]:
        """How many settings it tries if no step improves on the start, and how many at most."""
        sides = [
            [len(self._beyond(self.start, axis, direction)) for direction in (1, -1)]
            for axis in range(len(self.start))
        ]
        around = sum(bool(up) + bool(down) for up, down in sides)
        furthest = sum(max(up, bool(up) + down) for up, down in sides)
        return min(1 + around, self.most), min(1 + furthest, self.most)

    def trials_at(self, point: Point) -> list[Trial]:
        sampled = {key: self.lists[key][at] for key, at in zip(self.lists, point, strict=True)}
        number = np.ravel_multi_index(point, [*map(len, self.lists.values())]) if point else 0
        return self.sweep.trials(self.arm, self.cell, sampled, int(number))

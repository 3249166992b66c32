"""A search along ordered lists, a key at a time: up a list while that helps, or else down it.

What lies beyond a step that did harm is never trained.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ray_amcl.config.layers import Layer, flatten
from ray_amcl.config.sweep import Search, SweepPlan, Trial

Point = tuple[int, ...]  # a place in each key's list
Merit = Callable[[list[Trial]], float | None]  # of a setting: more is better, and None if it failed


class Walk:
    """That of one arm in one cell. A key that the arm sets itself stays as it is."""

    def __init__(self, sweep: SweepPlan, search: Search, arm: str, cell: Layer) -> None:
        self.sweep, self.most, self.arm, self.cell = sweep, search.samples, arm, cell
        held = flatten(sweep.config.arms[arm] or {})
        self.lists: dict[str, list[Any]] = {
            key: each
            for key, each in search.space.items()
            if isinstance(each, list) and key not in held
        }
        # Every value is tried in a config now, and not in the middle of the night.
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
        places = range(len([*self.lists.values()][axis]))
        onwards = places[point[axis] + 1 :] if direction > 0 else places[: point[axis]][::-1]
        return [(*point[:axis], at, *point[axis + 1 :]) for at in onwards]

    def counts(self) -> tuple[int, int]:
        """The settings that it tries if it ends where it starts, and at the most."""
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

"""A search along ordered lists: from the best setting so far, try its neighbours, key by key.

What lies beyond a step that did harm is never trained.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ray_amcl.config.layers import Layer, flatten
from ray_amcl.config.sweep import Search, Sweep, Trial

Point = tuple[int, ...]  # a place in each key's list


class Walk:
    """That of one arm in one cell. A key that the arm sets itself stays as it is."""

    def __init__(self, sweep: Sweep, search: Search, arm: str, cell: Layer) -> None:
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
        self._tried: dict[Point, list[Trial]] = {}

    def step(self, merit: Callable[[list[Trial]], float | None]) -> list[Trial]:
        """The next trials, if any. A better setting has more `merit`, and a failed one None."""
        merits = {
            at: found for at, each in self._tried.items() if (found := merit(each)) is not None
        }
        best = max(merits, key=merits.__getitem__, default=self.start)
        lines = ([best, *self.neighbours(best, axis)] for axis in range(len(best)))
        untried = ([at for at in line if at not in self._tried] for line in [*lines, [best]])
        points = next(filter(None, untried), [])[: self.most - len(self._tried)]
        self._tried |= {point: self.trials_at(point) for point in points}
        return [trial for point in points for trial in self._tried[point]]

    def neighbours(self, point: Point, axis: int) -> list[Point]:
        size = len([*self.lists.values()][axis])
        places = (at for at in (point[axis] - 1, point[axis] + 1) if 0 <= at < size)
        return [(*point[:axis], at, *point[axis + 1 :]) for at in places]

    def trials_at(self, point: Point) -> list[Trial]:
        sampled = {key: self.lists[key][at] for key, at in zip(self.lists, point, strict=True)}
        number = np.ravel_multi_index(point, [*map(len, self.lists.values())]) if point else 0
        return self.sweep.trials(self.arm, self.cell, sampled, int(number))

"""Draws batches of pair indices from a mixture of curricula."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.curriculum.syllabus import Syllabus
from ray_amcl.seeds import generator


class Sampler:
    """No curriculum: every pair once, in a new order each epoch. It counts what it draws."""

    def __init__(self, names: Sequence[str], pairs: int, batch_size: int, seed: int) -> None:
        self.names = list(names)
        self.batch_size = batch_size
        self.rng = generator(seed, "batches")
        self.progress = np.zeros(len(names), np.int64)  # ϱ: batches drawn from each curriculum
        self.seen = np.zeros(pairs, np.int64)  # times that each pair was drawn
        self._seed = seed
        self._epoch = -1
        self._order = np.empty(0, np.int64)

    @property
    def step(self) -> int:
        return int(self.progress.sum())

    def draw(self, mixture: np.ndarray) -> tuple[int, np.ndarray]:
        """A curriculum chosen by `mixture` [curricula], and a batch [batch_size] from it."""
        curriculum = int(self.rng.choice(len(self.names), p=mixture))
        batch = self._batch(curriculum)
        self.progress[curriculum] += 1
        np.add.at(self.seen, batch, 1)
        return curriculum, batch

    def admitted(self, curriculum: int) -> int:
        """How many pairs the curriculum's next batch may come from."""
        return len(self.seen)

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self.rng.bit_generator.state,
            "progress": self.progress.tolist(),
            "seen": self.seen.tobytes(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.progress[:] = state["progress"]
        self.seen[:] = np.frombuffer(state["seen"], np.int64)

    def _batch(self, curriculum: int) -> np.ndarray:
        first = self.step * self.batch_size
        epochs, places = np.divmod(np.arange(first, first + self.batch_size), len(self.seen))
        parts = [self._order_of(int(epoch))[places[epochs == epoch]] for epoch in np.unique(epochs)]
        return np.concatenate(parts)

    def _order_of(self, epoch: int) -> np.ndarray:
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = generator(self._seed, f"epoch {epoch}").permutation(len(self.seen))
        return self._order


class Paced(Sampler):
    """Cai et al.: uniformly, with replacement, from the admitted front of a curriculum.

    The first `begin` batches are those of no curriculum, and the pace does not count them.
    """

    def __init__(
        self,
        syllabi: Sequence[Syllabus],
        batch_size: int,
        seed: int,
        shared_clock: bool,
        begin: int,
    ) -> None:
        super().__init__(
            [each.name for each in syllabi], len(syllabi[0].ordering), batch_size, seed
        )
        self.syllabi = syllabi
        self._shared_clock, self._begin = shared_clock, begin
        self._paced = np.zeros_like(self.progress)  # the part of `progress` from `begin` on

    def admitted(self, curriculum: int) -> int:
        if self.step < self._begin:
            return super().admitted(curriculum)
        progress = self._paced.sum() if self._shared_clock else self._paced[curriculum]
        return self.syllabi[curriculum].admitted(int(progress), self.batch_size)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"paced": self._paced.tolist()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._paced[:] = state["paced"]

    def _batch(self, curriculum: int) -> np.ndarray:
        if self.step < self._begin:
            return super()._batch(curriculum)
        pool = self.syllabi[curriculum].ordering[: self.admitted(curriculum)]
        self._paced[curriculum] += 1
        return self._choose(pool)

    def _choose(self, pool: np.ndarray) -> np.ndarray:
        return pool[self.rng.integers(len(pool), size=self.batch_size)]


class LeastSeen(Paced):
    """The admitted pairs that have been drawn least, by any curriculum. Ties fall at random."""

    def _choose(self, pool: np.ndarray) -> np.ndarray:
        seen = self.seen[pool]
        batch = np.empty(0, np.int64)
        while (missing := self.batch_size - len(batch)) > 0:
            least = np.flatnonzero(seen == seen.min())
            chosen = self.rng.choice(least, min(missing, len(least)), replace=False)
            # Back of the queue: only a corpus smaller than a batch gives a pair twice.
            seen[chosen] = seen.max() + 1
            batch = np.concatenate([batch, pool[chosen]])
        return batch


def make_sampler(
    config: CurriculumConfig,
    difficulty: Mapping[str, np.ndarray],
    pairs: int,
    *,
    steps: int,
    duration: int,
    batch_size: int,
    seed: int,
) -> Sampler:
    """`difficulty` has the scores [pairs], low being easy, of each attribute that is sorted by."""
    if config.policy == "none":
        return Sampler(["shuffled"], pairs, batch_size, seed)
    syllabi = [
        Syllabus.of(
            each,
            np.zeros(pairs) if each.order == "shuffled" else difficulty[each.attribute],
            duration,
            generator(seed, f"order of {each.name}"),
        )
        for each in config.listed()
    ]
    kind = LeastSeen if config.draw == "least_seen" else Paced
    return kind(syllabi, batch_size, seed, config.clock == "shared", config.first_step(steps))

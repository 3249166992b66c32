"""Draws batches of pair indices from a mixture of pools."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ray_amcl.curriculum.schedule import Stage, StageName, Timeline
from ray_amcl.seeds import generator


class Sampler:
    """`names`, `progress` and mixtures are of the steered stage's pools."""

    def __init__(
        self, stages: Mapping[StageName, Stage], timeline: Timeline, batch_size: int, seed: int
    ) -> None:
        self.stages, self.timeline, self.batch_size, self._seed = stages, timeline, batch_size, seed
        self.names = [pool.name for pool in stages["steered"].pools]
        self.rng, self.step = generator(seed, "batches"), 0
        self.seen = np.zeros(len(stages["opening"].pools[0].pairs), np.int64)  # draws of each pair
        # [pools] pairs drawn from each
        self._taken = {name: np.zeros(len(each.pools), np.int64) for name, each in stages.items()}
        self._epochs: dict[str, tuple[int, np.ndarray]] = {}  # each pool's latest, and its order

    @property
    def progress(self) -> np.ndarray:
        """[pools] ϱ: the batches drawn from each."""
        return self._taken["steered"] // self.batch_size

    def draw(self, mixture: np.ndarray) -> np.ndarray:
        """[batch_size] From a pool chosen by `mixture` [pools], if this batch is the policy's."""
        stage = self.timeline.stage(self.step)
        weights = mixture if stage == "steered" else np.ones(1)
        pool = int(self.rng.choice(len(weights), p=weights))
        batch = self._take(stage, pool, self.batch_size)
        self._taken[stage][pool] += len(batch)
        self.step += 1
        np.add.at(self.seen, batch, 1)
        return batch

    def admitted(self, pool: int, name: StageName = "steered") -> np.ndarray:
        """The pairs that the pool's next batch may come from."""
        stage, taken = self.stages[name], self._taken[name]
        progress = (taken.sum() if stage.shared_clock else taken[pool]) // self.batch_size
        return stage.pools[pool].admitted(int(progress))

    def _take(self, name: StageName, pool: int, count: int) -> np.ndarray:
        stage, pairs = self.stages[name], self.admitted(pool, name)
        if stage.draw == "replacement":
            return pairs[self.rng.integers(len(pairs), size=count)]
        if stage.draw == "least_seen":
            return pairs[self._least_seen(self.seen[pairs], count)]
        epochs, places = np.divmod(self._taken[name][pool] + np.arange(count), len(pairs))
        parts = [
            self._order(stage.pools[pool].name, epoch, len(pairs))[places[epochs == epoch]]
            for epoch in np.unique(epochs).tolist()
        ]
        return pairs[np.concatenate(parts)]

    def _order(self, pool: str, epoch: int, size: int) -> np.ndarray:
        if self._epochs.get(pool, (-1,))[0] != epoch:
            self._epochs[pool] = epoch, generator(self._seed, f"epoch {epoch}").permutation(size)
        return self._epochs[pool][1]

    def _least_seen(self, seen: np.ndarray, count: int) -> np.ndarray:
        """[count] Places in `seen`, which counts the draws by any pool. Ties fall at random."""
        places = np.empty(0, np.int64)
        while (missing := count - len(places)) > 0:
            least = np.flatnonzero(seen == seen.min())
            chosen = self.rng.choice(least, min(missing, len(least)), replace=False)
            # Back of the queue: only a pool smaller than a batch gives a pair twice.
            seen[chosen] = seen.max() + 1
            places = np.concatenate([places, chosen])
        return places

    def state_dict(self) -> dict[str, Any]:
        taken = {name: each.tolist() for name, each in self._taken.items()}
        return {"rng": self.rng.bit_generator.state, "taken": taken, "seen": self.seen.tobytes()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.seen[:] = np.frombuffer(state["seen"], np.int64)
        self.step = int(self.seen.sum()) // self.batch_size
        for name, taken in state["taken"].items():
            self._taken[name][:] = taken

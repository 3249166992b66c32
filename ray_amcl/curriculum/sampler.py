"""Draws batches of pair indices from a mixture of pools."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ray_amcl.curriculum.schedule import Stage
from ray_amcl.curriculum.timeline import SHUFFLED, StageName, Timeline
from ray_amcl.seeds import generator

_DIRECTIONS = {"easy_first": 1, "hard_first": -1, "shuffled": 0}


class Sampler:
    """`names`, `progress` and mixtures are of the steered stage's pools."""

    def __init__(
        self,
        stages: Mapping[StageName, Stage],
        timeline: Timeline,
        pairs: int,
        batch_size: int,
        seed: int,
        dialogues: np.ndarray | None = None,
    ) -> None:
        """With each pair's `dialogues`, an epoch keeps the pairs of one together."""
        self._dialogues = dialogues
        self.stages, self.timeline, self.batch_size, self._seed = stages, timeline, batch_size, seed
        self.pools = stages["steered"].pools
        self.names = [pool.name for pool in self.pools]
        self.rng, self.step = generator(seed, "batches"), 0
        self.seen = np.zeros(pairs, np.int64)  # times that each pair was drawn
        # [pools] pairs drawn from each
        self.taken = {name: np.zeros(len(each.pools), np.int64) for name, each in stages.items()}
        self.passed_over = np.zeros(len(self.pools), bool)  # by the latest batch of a single pass
        self._epochs: dict[str, tuple[int, np.ndarray]] = {}  # each pool's latest, and its order

    @property
    def progress(self) -> np.ndarray:
        """[pools] ϱ: the batches drawn from each, in fractions where batches mix them."""
        taken, size = self.taken["steered"], self.batch_size
        return taken / size if self.stages["steered"].mixed else taken // size

    def draw(self, mixture: np.ndarray) -> np.ndarray:
        """[batch_size] From pools chosen by `mixture` [pools], if this batch is the policy's."""
        self.timeline = self.timeline.under(mixture, self.step, self.progress.tolist())
        name, weights = self.timeline.stage(self.step), np.ones(1)
        if name == "steered":
            is_single = len(self.timeline.supply) > 1
            weights = self._of_what_is_left(mixture) if is_single else self._within_passes(mixture)
        if self.stages[name].mixed:
            counts = self.rng.multinomial(self.batch_size, weights)
        else:
            chosen = self.rng.choice(len(weights), p=weights)
            counts = self.batch_size * (np.arange(len(weights)) == chosen)
        batch = np.concatenate([self._take(name, i, n) for i, n in enumerate(counts) if n])
        self.taken[name] += counts
        self.step += 1
        np.add.at(self.seen, batch, 1)
        return batch

    def _of_what_is_left(self, mixture: np.ndarray) -> np.ndarray:
        """In a single pass, the wanted pool of least weight goes first, and equals are shuffled.

        The run then narrows towards the own pairs (gradual fine-tuning: Xu et al. 2021), and the
        best pools repair what a doubtful one did. The anti-curriculum goes the other way.
        """
        left = self.timeline.wanted(mixture, self.progress)
        self.passed_over = left == 0
        turns = _DIRECTIONS[self.stages["steered"].order] * mixture
        weights = left * np.isclose(turns, turns[left > 0].min())
        return weights / weights.sum()

    def _within_passes(self, mixture: np.ndarray) -> np.ndarray:
        """The nearest mixture at which every pool's passes last to the end of the stage.

        Agreement does not fall when a pool has been learnt by heart, so a policy would go on. A
        pool that is at its ceiling stays there, and the others share the rest (water-filling).
        """
        if (passes := self.stages["steered"].max_passes) is None:
            return mixture
        sizes, timeline = np.array([len(pool.pairs) for pool in self.pools]), self.timeline
        even = (timeline.end - timeline.begin) * self.batch_size / sizes.sum()
        left = np.maximum(max(passes, 1.5 * even) * sizes - self.taken["steered"], 0)
        ceilings = left / ((timeline.end - self.step) * self.batch_size)
        shares, full = mixture + 1e-12, np.zeros(len(sizes), bool)
        while (over := ~full & (shares > ceilings)).any() and not (full := full | over).all():
            rest = (1 - ceilings[full].sum()) / shares[~full].sum()
            shares = np.where(full, ceilings, shares * rest)
        return shares / shares.sum()

    def admitted(self, pool: int, name: StageName = "steered") -> np.ndarray:
        """The pairs that the pool's next batch may come from."""
        stage, taken = self.stages[name], self.taken[name]
        progress = (taken.sum() if stage.shared_clock else taken[pool]) // self.batch_size
        return stage.pools[pool].admitted(int(progress))

    def _take(self, name: StageName, pool: int, count: int) -> np.ndarray:
        stage, pairs = self.stages[name], self.admitted(pool, name)
        if stage.draw == "replacement":
            return pairs[self.rng.integers(len(pairs), size=count)]
        if stage.draw == "least_seen":
            return pairs[self._least_seen(self.seen[pairs], count)]
        # A stage that comes twice goes on where it left off.
        done = sum(self.taken[key][pool] for key, each in self.stages.items() if each is stage)
        epochs, places = np.divmod(done + np.arange(count), len(pairs))
        parts = [
            self._order(stage.pools[pool].name, epoch, pairs)[places[epochs == epoch]]
            for epoch in np.unique(epochs).tolist()
        ]
        return pairs[np.concatenate(parts)]

    def _order(self, pool: str, epoch: int, pairs: np.ndarray) -> np.ndarray:
        if self._epochs.get(pool, (-1,))[0] != epoch:
            purpose = f"epoch {epoch}" + ("" if pool == SHUFFLED else f" of {pool}")
            order = generator(self._seed, purpose).permutation(len(pairs))
            if self._dialogues is not None:
                owners = np.unique(self._dialogues[pairs], return_inverse=True)[1]
                order = np.argsort(order[owners], kind="stable")
            self._epochs[pool] = epoch, order
        return self._epochs[pool][1]

    def _least_seen(self, seen: np.ndarray, count: int) -> np.ndarray:
        """[count] Places in `seen`, which counts the draws by any pool. Ties fall at random."""
        places = np.empty(0, np.int64)
        while (missing := count - len(places)) > 0:
            least = np.flatnonzero(seen == seen.min())
            chosen = self.rng.choice(least, min(missing, len(least)), replace=False)
            # These now count as the most seen, so only a pool smaller than a batch repeats one.
            seen[chosen] = seen.max() + 1
            places = np.concatenate([places, chosen])
        return places

    def state_dict(self) -> dict[str, Any]:
        taken = {name: each.tolist() for name, each in self.taken.items()}
        return {"rng": self.rng.bit_generator.state, "taken": taken, "seen": self.seen.tobytes()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.seen[:] = np.frombuffer(state["seen"], np.int64)
        self.step = int(self.seen.sum()) // self.batch_size
        for name, taken in state["taken"].items():
            self.taken[name][:] = taken

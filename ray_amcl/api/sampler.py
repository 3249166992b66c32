"""Batches of pair indices for a torch `DataLoader`, drawn by a curriculum and its policy."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, SupportsFloat

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import NonNegativeInt, PositiveInt
from torch import distributed

from ray_amcl.api.sampler_inputs import (
    Texts,
    alike,
    curriculum_of,
    difficulty_of,
    packed,
    supply_of,
)
from ray_amcl.cache import digest
from ray_amcl.config.curriculum import REWARDS, CurriculumConfig
from ray_amcl.config.metrics import REPLY_METRICS
from ray_amcl.config.section import Section, Seed
from ray_amcl.config.validation import validate
from ray_amcl.curriculum.agreement import probe, values_of
from ray_amcl.curriculum.policies.base import start_policy
from ray_amcl.curriculum.sampler import Sampler
from ray_amcl.curriculum.schedule import Timeline, make_stages
from ray_amcl.curriculum.scheduler import Scheduler
from ray_amcl.curriculum.status import Validation
from ray_amcl.errors import UserError
from ray_amcl.seeds import generator
from ray_amcl.store import migrations
from ray_amcl.store.formats import versioned


class _Loop(Section):
    steps: PositiveInt
    batch_size: PositiveInt
    seed: Seed
    rank: NonNegativeInt
    world_size: PositiveInt


class CurriculumSampler(torch.utils.data.Sampler[list[int]]):
    """A `batch_sampler`. Call `step` after each batch, and `feedback` after each validation.

    `scores` has an array [pairs] for each attribute. Low is easy, except for `relatedness`,
    `continuity`, `confidence`, `fit` and `relevance`. One pass gives all `steps` batches of
    a run. Other keywords are the keys of the `curriculum` section: `attributes` is by default all
    of `scores`, `reward` is `loss`, and `duration` must be a number.

    With `sources`, a label [pairs], the pools are the labels other than "own". Under
    `reward="agreement"`, call `probe` every few dozen batches, and give each item's dialogue as
    `texts`, by which a source of mismatched replies is found out.

    Each of `world_size` processes gets `batch_size` indices of one draw. They never talk, so all
    must be given the same numbers. `rank` and `world_size` default to `torch.distributed`'s.

    >>> sampler = CurriculumSampler({"length": [9, 1, 5, 2]}, steps=3, batch_size=2, duration=50)
    >>> {index for batch in sampler for index in batch}
    {1, 3}
    """

    def __init__(
        self,
        scores: Mapping[str, ArrayLike] | None = None,
        *,
        sources: Sequence[str] | None = None,
        texts: Texts = None,
        steps: int,
        batch_size: int,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        **curriculum: Any,
    ) -> None:
        given = {"steps": steps, "batch_size": batch_size, "seed": seed}
        self._loop = loop = validate(_Loop, given | _place(rank, world_size))
        if loop.rank >= loop.world_size:
            raise UserError(f"rank is {loop.rank}, but world_size is {loop.world_size}.")
        difficulty = difficulty_of(scores) if scores is not None or sources is None else {}
        self._pairs = len(next(iter(difficulty.values())) if sources is None else sources)
        labels = np.array([""] * self._pairs if sources is None else sources, str)
        config = curriculum_of(curriculum, difficulty, labels)
        self._closing_given = "closing" in curriculum
        self._supply = supply = supply_of(config, difficulty, labels, texts)
        members = [pool.pairs for pool in supply.pools]
        self._sources_digest = digest(supply.own, *members)
        self._scores_digest = digest(*(difficulty[name] for name in sorted(difficulty)), *members)
        self._start(config)

    def _start(self, config: CurriculumConfig) -> None:
        self._config, loop, supply = config, self._loop, self._supply
        together = loop.batch_size * loop.world_size
        timeline = Timeline.of(config, loop.steps, -(-len(supply.own) // together))
        stages = make_stages(config, supply, together, loop.seed)
        self._sampler = Sampler(stages, timeline, self._pairs, together, loop.seed)
        sizes = [len(pool.pairs) for pool in supply.pools]
        new_policy = partial(start_policy, config, self._sampler.names, loop.seed, sizes)
        self._scheduler = Scheduler(config, self._sampler.names, timeline, new_policy)
        self._scheduler.act()
        # A loader draws ahead of training. These are the batches in between, each after how much
        # of it came from each pool.
        self._waiting: deque[tuple[list[float], list[int]]] = deque()
        self._losses = 0  # how many `step` was given
        self._drawn_by_feedback = math.inf
        self._settings = config.model_dump(mode="json", exclude={"policy_from"}) | {
            "pairs": self._pairs,
            "batch_size × world_size": together,
            "seed": loop.seed,
        }

    @property
    def trained(self) -> int:
        """The batches so far: how often `step` was called."""
        return self._scheduler.status.step

    @property
    def mixture(self) -> dict[str, float]:
        """The weight of each curriculum in the policy's latest decision."""
        return dict(zip(self._sampler.names, self._scheduler.mixture.tolist(), strict=True))

    def __len__(self) -> int:
        """The batches of the whole run, also after a part of it is done."""
        return self._loop.steps

    def __iter__(self) -> Iterator[list[int]]:
        """From the first batch that is not yet trained on, to the end of the run."""
        place = 0
        while (place := max(place, self.trained)) < len(self):
            if place == self.trained + len(self._waiting):
                before = self._sampler.progress
                batch = self._sampler.draw(self._scheduler.act())
                self._waiting.append(((self._sampler.progress - before).tolist(), batch.tolist()))
            yield self._waiting[place - self.trained][1][self._loop.rank :: self._loop.world_size]
            place += 1

    def step(self, loss: SupportsFloat | None = None, margin: SupportsFloat | None = None) -> None:
        """Count the oldest batch handed out as trained on. The policy sees what is given.

        `loss` is in nats a token; `margin` is the gold token's probability less the best other's.
        """
        if not self._waiting:
            raise UserError("step() was called more often than the sampler gave a batch.")
        self._scheduler.act()
        status, drawn = self._scheduler.status, self._waiting.popleft()[0]
        if (nats := _finite(loss)) is not None:
            self._losses += 1
            mean = status.mean_loss + (nats - status.mean_loss) / self._losses
            status = status._replace(loss=nats, mean_loss=mean)
        if (lead := _finite(margin)) is not None:
            status = status._replace(margin=lead)
        progress = np.add(status.progress, drawn).tolist()
        self._scheduler.trained(
            status._replace(step=status.step + 1, progress=progress, drawn=drawn)
        )

    def probe(
        self,
        loss_of: Callable[[list[int]], torch.Tensor],
        optimiser: torch.optim.Optimizer,
        target: Sequence[int] | None = None,
    ) -> dict[str, float]:
        """Reward the policy by each pool's agreement with `target`, by default the own pairs.

        `loss_of` gives your model's loss on some indices, with its graph. No weight, `.grad` or
        random state changes. Returns the values.
        """
        wanted = self._supply.own if target is None else np.array(target)
        if not self._config.reward_kind.probes or not len(wanted):
            raise UserError('probe() needs reward="agreement", and a target or the source "own".')
        sampler, sizes = self._sampler, (self._config.probe_pairs, self._loop.batch_size)
        pools = [sampler.admitted(pool) for pool in range(len(sampler.pools))]
        rng = generator(self._loop.seed, f"probe {self.trained}")

        def loss(indices: np.ndarray) -> torch.Tensor:
            return loss_of(indices.tolist())

        used = {p.device for group in optimiser.param_groups for p in group["params"] if p.is_cuda}
        with torch.random.fork_rng(used), torch.enable_grad():
            cosines = probe(loss, pools, (loss, wanted), optimiser, sizes, rng)
        self._scheduler.probed(values := values_of(cosines, sampler.pools), self._scheduler.mixture)
        self._scheduler.act()
        return dict(zip(sampler.names, values.tolist(), strict=True))

    def feedback(
        self, loss: SupportsFloat | None = None, metrics: Mapping[str, SupportsFloat] | None = None
    ) -> dict[str, Any]:
        """Reward the batches trained on since the last call, by a validation `loss` or `metrics`.

        `metrics` are at most 13 numbers from 0 to 1, of which more is better. Returns `step`,
        `reward` (0 if there is none yet), and `drawn`: how many batches each curriculum gave.
        """
        validation, drawn = self._validation(loss, metrics or {}), self.trained + len(self._waiting)
        if not self._scheduler.in_round and drawn > self._drawn_by_feedback:
            raise UserError("Batches were drawn, but none is counted. Call step() after each.")
        self._drawn_by_feedback = drawn
        ended = self._scheduler.validated(validation)
        self._scheduler.act()
        return {"step": self.trained, "reward": ended.reward or 0.0, "drawn": ended.drawn}

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values, as of the last `step`. They are the same on every rank."""
        return versioned(
            {
                "settings": dict(self._settings),
                "scores": self._scores_digest,
                "sources": self._sources_digest,
                "sorted_by": {name: packed(each) for name, each in self._sorted_by().items()},
                "sampler": self._sampler.state_dict(),
                "waiting": list(self._waiting),
                "losses": self._losses,
                "scheduler": self._scheduler.state_dict(),
            }
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Before the loader's pass begins. `steps` may have changed, and so may the ranks."""
        state = migrations.loop_state(dict(state), self._sampler.timeline.begin)
        closing = state["settings"].get("closing", self._config.closing)
        if closing != self._config.closing and len(self._supply.own) and not self._closing_given:
            self._start(self._config.model_copy(update={"closing": closing}))
        for key, was in state["settings"].items():
            if was != (now := self._settings.get(key)):
                raise UserError(f"The sampler was saved with {key} = {was}, but now it is {now}.")
        self._refuse_other_pairs(state)
        self._sampler.load_state_dict(state["sampler"])
        self._scheduler.load_state_dict(state["scheduler"])
        self._waiting, self._drawn_by_feedback = deque(state["waiting"]), math.inf
        self._losses = state["losses"]

    def _sorted_by(self) -> dict[str, np.ndarray]:
        names = (each.attribute for each in self._config.listed())
        return {name: self._supply.difficulty[name] for name in names}

    def _refuse_other_pairs(self, state: Mapping[str, Any]) -> None:
        if state["scores"] == self._scores_digest:
            return
        changed = "scores or sources"
        if state.get("sources") == self._sources_digest:
            saved, now = state["sorted_by"], self._sorted_by()
            if not (names := [name for name in now if not alike(saved[name], now[name])]):
                return
            changed = f"scores of {' and '.join(names)}"
        raise UserError(
            f"The sampler was saved with other {changed}, so it cannot go on from there. "
            "Give it those that it had, or start again."
        )

    def _validation(
        self, loss: SupportsFloat | None, metrics: Mapping[str, SupportsFloat]
    ) -> Validation:
        reward, last = self._config.reward, self._scheduler.validation
        given = {"loss": loss is not None} | dict.fromkeys([*REWARDS, *metrics], bool(metrics))
        if not given.get(reward) and self._config.reward_kind.metrics:
            needed = "a loss" if reward == "loss" else "metrics" if reward in REWARDS else reward
            raise UserError(f"reward is {reward!r}, so feedback() needs {needed}.")
        if (nats := 0.0 if loss is None else _finite(loss)) is None:
            raise UserError(f"The validation loss is {loss}, which can earn no reward.")
        values = {name: float(value) for name, value in metrics.items()}
        for name, value in values.items():
            if name == "loss" or not 0 <= value <= 1:
                raise UserError(f"Metrics go from 0 to 1, more being better: not {name} = {value}.")
        if last and (names := last.metrics.keys() - {"loss"}) != values.keys():
            raise UserError(f"feedback() needs the same metrics each time: {sorted(names)}.")
        return Validation(values | {"loss": nats}, _in_slots(values))


def _in_slots(metrics: Mapping[str, float]) -> list[float]:
    """[13] for the observation. Ours stand where a run has them, and others in the gaps."""
    if len(metrics) > len(REPLY_METRICS):
        raise UserError(f"feedback() takes {len(REPLY_METRICS)} metrics at most.")
    others = (metrics[name] for name in sorted(metrics) if name not in REPLY_METRICS)
    return [metrics[name] if name in metrics else next(others, 0.0) for name in REPLY_METRICS]


def _finite(value: SupportsFloat | None) -> float | None:
    """None for a loss that overflowed, as one may in fp16 without harm."""
    if value is None:
        return None
    number = float(value.detach() if isinstance(value, torch.Tensor) else value)
    return number if math.isfinite(number) else None


def _place(rank: int | None, world_size: int | None) -> dict[str, int]:
    joined = distributed.is_available() and distributed.is_initialized()
    if world_size is None:
        world_size = distributed.get_world_size() if joined else 1
    if rank is None and world_size > 1 and not joined:
        raise UserError(f"world_size is {world_size}, so give this process's rank too.")
    if rank is None:
        rank = distributed.get_rank() if world_size > 1 else 0
    return {"rank": rank, "world_size": world_size}

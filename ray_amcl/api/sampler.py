"""Batches of pair indices for a torch `DataLoader`, drawn by a curriculum and its policy."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, SupportsFloat

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import NonNegativeInt, PositiveInt

from ray_amcl.api.sampler_feedback import finite, validation_of
from ray_amcl.api.sampler_inputs import (
    Texts,
    alike,
    curriculum_of,
    difficulty_of,
    packed,
    process_of,
    ranked_supply,
    supply_of,
)
from ray_amcl.cache import digest
from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.section import Section, Seed
from ray_amcl.config.validation import validate
from ray_amcl.curriculum.agreement import Gradients, probe
from ray_amcl.curriculum.bands import prior_of
from ray_amcl.curriculum.policies.base import start_policy
from ray_amcl.curriculum.sampler import Sampler
from ray_amcl.curriculum.schedule import make_stages
from ray_amcl.curriculum.scheduler import Scheduler
from ray_amcl.curriculum.timeline import Timeline
from ray_amcl.errors import UserError
from ray_amcl.seeds import generator
from ray_amcl.store import migrations
from ray_amcl.store.formats import versioned


class _Loop(Section):
    steps: PositiveInt | None
    cut: NonNegativeInt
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

    With `ranks` [pairs], which are a selection's from 1 and are 0 for your own pairs, the policy
    finds how many to take, starting from the first `cut`. Give no `steps`, and call `probe`
    whenever `wants_probe`.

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
        ranks: ArrayLike | None = None,
        cut: int = 0,
        steps: int | None = None,
        batch_size: int,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        **curriculum: Any,
    ) -> None:
        given = {"steps": steps, "cut": cut, "batch_size": batch_size, "seed": seed}
        self._loop = loop = validate(_Loop, given | process_of(rank, world_size))
        if loop.rank >= loop.world_size:
            raise UserError(f"rank is {loop.rank}, but world_size is {loop.world_size}.")
        if (ranks is None) == (steps is None):
            raise UserError("Give steps, or else ranks, with which the policy finds the length.")
        if ranks is None:
            difficulty = difficulty_of(scores) if scores is not None or sources is None else {}
            self._pairs = len(next(iter(difficulty.values())) if sources is None else sources)
            labels = np.array([""] * self._pairs if sources is None else sources, str)
            config = curriculum_of(curriculum, difficulty, labels)
            supply = supply_of(config, difficulty, labels, texts)
        else:
            config, supply = ranked_supply(curriculum, ranks, loop.cut)
            self._pairs = len(supply.pairs)
        self._supply, self._closing_given = supply, "closing" in curriculum
        members, difficulty = [pool.pairs for pool in supply.pools], dict(supply.difficulty)
        self._sources_digest = digest(supply.own, *members)
        self._scores_digest = digest(*(difficulty[name] for name in sorted(difficulty)), *members)
        self._start(config)

    def _start(self, config: CurriculumConfig) -> None:
        self._config, loop, supply = config, self._loop, self._supply
        together = loop.batch_size * loop.world_size
        if loop.steps is None:
            timeline = supply.single_pass(int(config.closing), together)
        else:
            timeline = Timeline.of(config, loop.steps, math.ceil(len(supply.own) / together))
        stages, self._longest = make_stages(config, supply, timeline, together, loop.seed), timeline
        self._sampler = Sampler(stages, timeline, self._pairs, together, loop.seed)
        prior = prior_of(supply.pools, timeline.may_stop).tolist()
        new_policy = partial(start_policy, config, self._sampler.names, loop.seed, prior)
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

    @property
    def wants_probe(self) -> bool:
        """With `ranks`: whether to call `probe` before the next batch."""
        probes = self._config.reward_kind.probes and self._config.learns and self._longest.may_stop
        return probes and self._timeline().is_probed(self.trained)

    @property
    def taken(self) -> list[int]:
        """The pairs other than your own that have been drawn."""
        return np.setdiff1d(np.flatnonzero(self._sampler.seen), self._supply.own).tolist()

    def __len__(self) -> int:
        """The batches of the whole run, also after a part is done. With `ranks`, the most."""
        return self._longest.steps

    def _timeline(self) -> Timeline:
        sampler = self._sampler
        return self._longest.under(self._scheduler.act(), sampler.step, sampler.progress.tolist())

    def __iter__(self) -> Iterator[list[int]]:
        """From the first batch that is not yet trained on, to the end of the run."""
        place = 0
        while (place := max(place, self.trained)) < self._timeline().steps:
            if place == self.trained + len(self._waiting):
                if self._waiting and self._longest.may_stop and place == self._longest.begin:
                    raise UserError(
                        "With ranks, the batches depend on a probe, so none may be drawn ahead. "
                        "Call step() after each, and give the DataLoader num_workers=0."
                    )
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
        self._scheduler.follow(self._scheduler.act())
        status, drawn = self._scheduler.status, self._waiting.popleft()[0]
        if (nats := finite(loss)) is not None:
            self._losses += 1
            mean = status.mean_loss + (nats - status.mean_loss) / self._losses
            status = status._replace(loss=nats, mean_loss=mean)
        if (lead := finite(margin)) is not None:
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
        ignore: Collection[torch.Tensor] = (),
    ) -> dict[str, float]:
        """Reward the policy by each pool's agreement with `target`, by default the own pairs.

        `loss_of` gives your model's loss on some indices, with its graph. No weight, `.grad` or
        random state changes. `ignore` are weights to leave out, such as a pretrained model's
        embeddings. Returns the values.
        """
        wanted = self._supply.own if target is None else np.array(target)
        if not self._config.reward_kind.probes or not len(wanted):
            raise UserError('probe() needs reward="agreement", and a target or the source "own".')
        sampler, rng = self._sampler, generator(self._loop.seed, f"probe {self.trained}")
        if self._longest.may_stop and target is None:
            raise UserError("With ranks, probe() needs a target: your validation items.")

        def loss(indices: np.ndarray) -> list[torch.Tensor]:
            return [loss_of(indices.tolist())]

        used = {p.device for group in optimiser.param_groups for p in group["params"] if p.is_cuda}
        with torch.random.fork_rng(used), torch.enable_grad():
            gradients = Gradients(loss, optimiser, self._loop.batch_size, ignore)
            values = probe(sampler, gradients, (loss, wanted), self._config.probe_pairs, rng)
        self._scheduler.probed(values, self._scheduler.mixture)
        self._scheduler.act()
        return dict(zip(sampler.names, values.tolist(), strict=True))

    def feedback(
        self, loss: SupportsFloat | None = None, metrics: Mapping[str, SupportsFloat] | None = None
    ) -> dict[str, Any]:
        """Reward the batches trained on since the last call, by a validation `loss` or `metrics`.

        The rewards `gain` and `ratio` need `metrics`: at most 13, from 0 (worst) to 1 (best).
        Returns `step`, `reward` (0 if there is none yet), and the batches `drawn` from each pool.
        """
        validation = validation_of(self._scheduler, loss, metrics or {})
        drawn = self.trained + len(self._waiting)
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
        """Before the loader's pass begins. `steps` may have changed, and so may the ranks.
        A score may differ by 1% of its attribute's spread, as another machine may round it."""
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

"""A run as stages, each with its pools. The policy steers one, and the others run by themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import OWN
from ray_amcl.curriculum.pools import PacedPool, Pool
from ray_amcl.seeds import generator

SHUFFLED = "shuffled"  # the pool of every pair

StageName = Literal["opening", "steered", "closing"]


@dataclass(frozen=True)
class Timeline:
    """When each stage runs. It is all that the scheduler knows of the other stages."""

    steps: int
    begin: int = 0
    closing: int = 0  # the last batches, which are of the own pairs
    one_pass: int = 1  # the batches that go through those once

    @classmethod
    def of(cls, config: CurriculumConfig, steps: int, own_batches: int = 0) -> "Timeline":
        """`own_batches` go through the own pairs once, and are 0 where there are no others."""
        passes = int(config.given_sources(own_batches > 0).closing)
        closing = min(passes * own_batches, max(steps // 4, 1))
        return cls(steps, config.first_step(steps - closing), closing, max(own_batches, 1))

    @property
    def end(self) -> int:
        """Of the steered stage."""
        return self.steps - self.closing

    def stage(self, step: int) -> StageName:
        """Of the batch that follows `step` others."""
        if self.closing and step >= self.end:
            return "closing"
        return "opening" if step < self.begin else "steered"

    def round_end(self, step: int, every: int) -> int:
        """The first step after this one at which to validate."""
        if step < self.end:
            return min(self.end, (step // every + 1) * every)
        every = min(every, self.one_pass)
        return min(self.steps, step + every - (step - self.end) % every)

    def unsteered(self, first: int, last: int) -> dict[str, int]:
        """How many of the batches between two steps came from the pool of each other stage."""
        spans = {SHUFFLED: (0, self.begin), OWN: (self.end, self.steps)}
        return {
            name: max(0, min(last, end) - max(first, start))
            for name, (start, end) in spans.items()
            if start < end
        }


@dataclass(frozen=True)
class Stage:
    pools: Sequence[Pool]
    draw: Literal["epochs", "replacement", "least_seen"] = "epochs"
    shared_clock: bool = False  # a pool's progress counts the batches of them all
    mixed: bool = False  # each pair of a batch is drawn by the mixture, and not the whole batch
    max_passes: float | None = None


@dataclass(frozen=True, eq=False)
class Supply:
    """What the stages of a run can be made of."""

    pairs: np.ndarray  # those that may be drawn at all
    own: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # if there are others
    difficulty: Mapping[str, np.ndarray] = field(default_factory=dict)  # of all; low is easy
    duration: int = 0  # T, where it is `auto`
    pools: Sequence[Pool] = ()  # sources or bands
    own_last: bool = False  # the own pairs are for the closing stage alone


def make_stages(
    config: CurriculumConfig, supply: Supply, batch_size: int, seed: int
) -> dict[StageName, Stage]:
    pairs = np.setdiff1d(supply.pairs, supply.own) if config.keeps_own_out else supply.pairs
    if supply.own_last and len(others := np.setdiff1d(pairs, supply.own)):
        pairs = others
    steered = shuffled = Stage([Pool(SHUFFLED, pairs)])
    if supply.pools:
        limit = None if config.policy == "fixed" else config.max_passes
        steered = Stage(supply.pools, mixed=True, max_passes=limit)
    elif curricula := config.listed():
        unsorted = np.zeros(pairs.max() + 1)
        pools = [
            PacedPool.of(
                each,
                unsorted if each.order == "shuffled" else supply.difficulty[each.attribute],
                supply.duration,
                batch_size,
                generator(seed, f"order of {each.name}"),
                pairs,
            )
            for each in curricula
        ]
        steered = Stage(pools, config.draw, config.clock == "shared")
    return {"opening": shuffled, "steered": steered, "closing": Stage([Pool(OWN, supply.own)])}

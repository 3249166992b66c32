"""A run as stages, each with its pools. The policy steers one, and the others run by themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.curriculum.pools import PacedPool, Pool
from ray_amcl.seeds import generator

SHUFFLED = "shuffled"  # the pool of every pair

StageName = Literal["opening", "steered"]


@dataclass(frozen=True)
class Timeline:
    """When each stage runs. It is all that the scheduler knows of the other stages."""

    steps: int
    begin: int = 0

    def stage(self, step: int) -> StageName:
        """Of the batch that follows `step` others."""
        return "opening" if step < self.begin else "steered"

    def round_end(self, step: int, every: int) -> int:
        """The first step after this one at which to validate."""
        return min(self.steps, (step // every + 1) * every)

    def unsteered(self, first: int, last: int) -> dict[str, int]:
        """How many of the batches between two steps came from the pool of each other stage."""
        return {SHUFFLED: max(0, min(last, self.begin) - first)} if self.begin else {}


@dataclass(frozen=True)
class Stage:
    pools: Sequence[Pool]
    draw: Literal["epochs", "replacement", "least_seen"] = "epochs"
    shared_clock: bool = False  # a pool's progress counts the batches of them all


def make_stages(
    config: CurriculumConfig,
    difficulty: Mapping[str, np.ndarray],
    pairs: int,
    *,
    duration: int,
    batch_size: int,
    seed: int,
) -> dict[StageName, Stage]:
    """`difficulty` has the scores [pairs], low being easy, of each attribute that is sorted by."""
    shuffled = Stage([Pool(SHUFFLED, np.arange(pairs))])
    pools = [
        PacedPool.of(
            each,
            np.zeros(pairs) if each.order == "shuffled" else difficulty[each.attribute],
            duration,
            batch_size,
            generator(seed, f"order of {each.name}"),
        )
        for each in config.listed()
    ]
    steered = Stage(pools, config.draw, config.clock == "shared") if pools else shuffled
    return {"opening": shuffled, "steered": steered}

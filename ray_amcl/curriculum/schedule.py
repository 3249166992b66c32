"""A run as stages, each with its pools. The policy steers one, and the others run by themselves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ray_amcl.config.curriculum import CurriculumConfig, Order
from ray_amcl.config.data import OWN
from ray_amcl.curriculum.pools import PacedPool, Pool
from ray_amcl.curriculum.timeline import SHUFFLED, StageName, Timeline
from ray_amcl.seeds import generator


@dataclass(frozen=True)
class Stage:
    pools: Sequence[Pool]
    draw: Literal["epochs", "replacement", "least_seen"] = "epochs"
    shared_clock: bool = False  # a pool's progress counts the batches of them all
    mixed: bool = False  # each pair of a batch is drawn by the mixture, and not the whole batch
    max_passes: float | None = None
    order: Order = "easy_first"  # of a single pass over the pools


@dataclass(frozen=True, eq=False)
class Supply:
    """What the stages of a run can be made of."""

    pairs: np.ndarray  # those that may be drawn at all
    own: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # if there are others
    difficulty: Mapping[str, np.ndarray] = field(default_factory=dict)  # of all; low is easy
    duration: int = 0  # T, where it is `auto`
    pools: Sequence[Pool] = ()  # sources or bands

    def single_pass(self, own_passes: int, batch_size: int) -> Timeline:
        """The other pairs once, and then the own. A policy may stop if those are a pool too."""
        sizes = [len(pool.pairs) for pool in self.pools if pool.name != OWN]
        may_stop = 0 < len(sizes) < len(self.pools)
        if not self.pools:
            sizes = [len(self.pairs) - len(self.own)]
        *supply, own = (math.ceil(pairs / batch_size) for pairs in (*sizes, len(self.own)))
        return Timeline.single_pass(supply, own, own_passes, may_stop)


def make_stages(
    config: CurriculumConfig, supply: Supply, timeline: Timeline, batch_size: int, seed: int
) -> dict[StageName, Stage]:
    pairs, others = supply.pairs, np.setdiff1d(supply.pairs, supply.own)
    if (config.keeps_own_out or timeline.supply) and len(others):
        pairs = others
    steered = shuffled = Stage([Pool(SHUFFLED, pairs)])
    closing = Stage([Pool(OWN, supply.own)])
    if supply.pools and timeline.supply:
        # A batch is of one pool, so that a conversation's replies share a pass through the model.
        steered = Stage(supply.pools, order=config.order)
    elif supply.pools:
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
    opening = closing if timeline.may_stop else shuffled
    return {"opening": opening, "steered": steered, "closing": closing}

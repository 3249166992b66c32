"""The reward `agreement`: would a step on this pool also lower the loss on the own pairs?

It is the cosine between the two gradients, as in MultiDDS (Wang et al. 2020) and FLAD (Albalak et
al. 2023).
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from torch import Tensor

from ray_amcl.curriculum.bands import Band
from ray_amcl.curriculum.pools import Pool
from ray_amcl.curriculum.sampler import Sampler

TARGET_MULTIPLE = 4  # every pool is compared with the target's gradient, so it gets more pairs
FULL_PENALTY = 3  # in standard deviations across pools: from the best of them to the worst
WORTH_TAKING = 0.5  # of the agreement of own pairs that were not yet trained on
# About the cosine of an unrelated pool. Where the own pairs' is no higher, a ratio would be noise,
# so this much is added to theirs and every value shrinks towards `WORTH_TAKING`.
CHANCE = 0.05

# Pair indices, to scalars that sum to the loss of those pairs, each with its own graph.
LossOf = Callable[[np.ndarray], Iterable[Tensor]]


class Gradients(NamedTuple):
    """Where a probe gets them from."""

    loss_of: LossOf  # of training pairs
    optimiser: torch.optim.Optimizer
    at_once: int  # the most pairs that fit in memory
    ignored: Collection[Tensor] = ()  # weights that take no part


def probe(
    sampler: Sampler,
    gradients: Gradients,
    target: tuple[LossOf, np.ndarray],
    pairs: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """[pools] Each one's value, from so many of its `pairs`. No weight or `.grad` changes."""
    pools = [sampler.admitted(pool) for pool in range(len(sampler.pools))]
    if not sampler.timeline.may_stop:
        return _against_each_other(cosines(gradients, pools, target, pairs, rng), sampler.pools)
    # A later probe may close a pool, but opens none. As the model learns what is like the own
    # pairs, their agreement falls, and every other pool's comes to look better than it is.
    unseen = [
        each[(sampler.seen[each] == 0) & ~is_closed]
        for each, is_closed in zip(pools[:-1], sampler.passed_over, strict=False)
    ]
    own = pools[-1][sampler.seen[pools[-1]] == sampler.seen[pools[-1]].min()]
    # A cosine grows with its sample, so the yardstick's is no smaller than any other.
    found = cosines(gradients, [*unseen, own], target, min(pairs, len(own)), rng)
    return _against_the_own(found, sampler.pools)


def cosines(
    gradients: Gradients,
    pools: Sequence[np.ndarray],
    target: tuple[LossOf, np.ndarray],
    pairs: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """[pools] The cosine of each one's gradient with the target's, or NaN if it is empty."""
    loss_of, optimiser, at_once, ignored = gradients
    left_out = {id(each) for each in ignored}
    parameters = [p for group in optimiser.param_groups for p in group["params"] if p.requires_grad]
    parameters = [each for each in parameters if id(each) not in left_out]
    scales = [_scale(optimiser.state.get(each, {})) for each in parameters]
    sizes = [each.numel() for each in parameters]

    def add_gradient(total: Tensor, value: Tensor) -> None:
        """In place, since each copy is as large as the weights that learn."""
        with torch.autocast(value.device.type, enabled=False):
            parts = torch.autograd.grad(value, parameters, materialize_grads=True)
        for place, part, scale in zip(total.split(sizes), parts, scales, strict=True):
            place += (part * scale).flatten()

    def direction(loss: LossOf, among: np.ndarray, count: int) -> Tensor:
        """[weights] of unit length."""
        chosen = rng.choice(among, min(count, len(among)), replace=False)
        total = parameters[0].new_zeros(sum(sizes), dtype=torch.float32)
        for micro_batch in np.array_split(chosen, -(-len(chosen) // at_once)):
            for value in loss(micro_batch):
                add_gradient(total, value)
        return torch.nn.functional.normalize(total, dim=0, out=total)

    wanted = direction(*target, TARGET_MULTIPLE * pairs)
    found = [
        (wanted * direction(loss_of, each, pairs)).sum()
        if len(each)
        else wanted.new_tensor(torch.nan)
        for each in pools
    ]
    return np.array(torch.stack(found).tolist())


def _scale(state: dict[str, Tensor]) -> Tensor | float:
    """So that a dot product of two gradients follows the step that Adam or RMSprop would take."""
    second_moment = state.get("exp_avg_sq", state.get("square_avg"))
    return 1.0 if second_moment is None else (second_moment.sqrt() + 1e-8).rsqrt()


def _against_each_other(found: np.ndarray, pools: Sequence[Pool]) -> np.ndarray:
    """[pools] Standardised, for a run that has its length to fill, less the mismatch penalty.

    A small model's gradient is mostly about which words a reply has. So the target's own words,
    paired at random, agree as well as the real thing, and only `fit` tells them apart.
    """
    found = np.nan_to_num(found)  # a diverged model, which its loss reports
    standard = (found - found.mean()) / (found.std() or 1)
    return standard - FULL_PENALTY * np.array([pool.mismatch_penalty for pool in pools])


def _against_the_own(found: np.ndarray, pools: Sequence[Pool]) -> np.ndarray:
    """[pools] As shares of the own pairs' agreement, so that all may fall short of it.

    The last pool stands for stopping, and its value is the bar. One that was not probed has 0.
    """
    values = (found + WORTH_TAKING * CHANCE) / (max(found[-1], 0) + CHANCE)
    values *= [1 - pool.mismatch_penalty for pool in pools]
    # No band is expected to be better than one above it, so any that seem so share their mean.
    ranked = np.isfinite(values) & [isinstance(pool, Band) for pool in pools]
    if ranked.any():
        values[ranked] = isotonic_regression(values[ranked], increasing=False).x
    return np.append(np.nan_to_num(values[:-1]), WORTH_TAKING)

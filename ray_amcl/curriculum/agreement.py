"""The reward `agreement`: would a step on this pool also lower the loss on the own pairs?"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ray_amcl.curriculum.pools import Pool

TARGET_MULTIPLE = 4  # every pool is compared with the target's gradient, so it gets more pairs
MISMATCH_PENALTY = 3  # in standard deviations across pools: from the best of them to the worst

# Pair indices, to the scalar loss of those pairs with its graph.
LossOf = Callable[[np.ndarray], Tensor]


def probe(
    loss_of: LossOf,
    pools: Sequence[np.ndarray],
    target: tuple[LossOf, np.ndarray],
    optimiser: torch.optim.Optimizer,
    sizes: tuple[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """[pools] The cosine of each one's gradient with the target's. No weight or `.grad` changes.

    `sizes` are the pairs to take from each pool, and the most that fit in memory at once.
    """
    parameters = [p for group in optimiser.param_groups for p in group["params"] if p.requires_grad]
    scales = [_scale(optimiser.state.get(each, {})) for each in parameters]

    def direction(loss: LossOf, pairs: np.ndarray, count: int) -> Tensor:
        """[weights] of unit length."""
        chosen, total = rng.choice(pairs, min(count, len(pairs)), replace=False), torch.zeros(())
        for micro_batch in np.array_split(chosen, -(-len(chosen) // sizes[1])):
            value = loss(micro_batch)
            with torch.autocast(value.device.type, enabled=False):
                parts = torch.autograd.grad(value, parameters, materialize_grads=True)
            total = total + torch.cat(
                [(g * s).flatten() for g, s in zip(parts, scales, strict=True)]
            )
        return torch.nn.functional.normalize(total.float(), dim=0)

    wanted = direction(*target, TARGET_MULTIPLE * sizes[0])
    cosines = [(wanted * direction(loss_of, pairs, sizes[0])).sum() for pairs in pools]
    return np.array(torch.stack(cosines).tolist())


def _scale(state: dict[str, Tensor]) -> Tensor | float:
    """So that a dot product of two gradients follows the step that Adam or RMSprop would take."""
    second_moment = state.get("exp_avg_sq", state.get("square_avg"))
    return 1.0 if second_moment is None else (second_moment.sqrt() + 1e-8).rsqrt()


def values_of(cosines: np.ndarray, pools: Sequence[Pool]) -> np.ndarray:
    """[pools] Standardised across the pools, less a penalty for replies that do not belong.

    A small model's gradient is mostly about which words a reply has. So the target's own words,
    paired at random, agree as well as the real thing, and only `fit` tells them apart.
    """
    cosines = np.nan_to_num(cosines)  # a diverged model, which its loss reports
    standard = (cosines - cosines.mean()) / (cosines.std() or 1)
    return standard - MISMATCH_PENALTY * np.array([pool.doubt for pool in pools])

"""What a user's loop reports to a `CurriculumSampler`, checked and in the scheduler's terms."""

import math
from collections.abc import Mapping
from typing import SupportsFloat

import torch

from ray_amcl.config.curriculum import REWARDS
from ray_amcl.config.metrics import REPLY_METRICS
from ray_amcl.curriculum.scheduler import Scheduler
from ray_amcl.curriculum.status import Validation
from ray_amcl.errors import UserError


def validation_of(
    scheduler: Scheduler, loss: SupportsFloat | None, metrics: Mapping[str, SupportsFloat]
) -> Validation:
    reward, last = scheduler.config.reward, scheduler.validation
    given = {"loss": loss is not None} | dict.fromkeys([*REWARDS, *metrics], bool(metrics))
    if not given.get(reward) and scheduler.config.reward_kind.metrics:
        needed = "a loss" if reward == "loss" else "metrics" if reward in REWARDS else reward
        raise UserError(f"reward is {reward!r}, so feedback() needs {needed}.")
    if (nats := 0.0 if loss is None else finite(loss)) is None:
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


def finite(value: SupportsFloat | None) -> float | None:
    """None for a loss that overflowed, as one may in fp16 without harm."""
    if value is None:
        return None
    number = float(value.detach() if isinstance(value, torch.Tensor) else value)
    return number if math.isfinite(number) else None

"""An optimiser with its clipping and its schedule."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ray_amcl.config.models.base import ModelSettings

_OPTIMISERS: dict[str, Any] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "rmsprop": partial(torch.optim.RMSprop, foreach=True),
    "sgd": partial(torch.optim.SGD, fused=True),
}


class Optimiser:
    """The rate is a function of the step, so the optimiser's state is all there is to save."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        settings: ModelSettings,
        steps: int,
        closing_rate: float = 0.0,
    ) -> None:
        """After its `steps`, it goes on at the share `closing_rate` of its peak."""
        self.parameters = list(parameters)
        self.settings, self.steps, self.closing_rate = settings, steps, closing_rate
        groups: list[dict[str, Any]] = [{"params": self.parameters}]
        if settings.weight_decay and settings.optimiser == "adam":
            adamw = {"weight_decay": settings.weight_decay, "decoupled_weight_decay": True}
            groups = [
                {"params": [each for each in self.parameters if each.dim() > 1], **adamw},
                {"params": [each for each in self.parameters if each.dim() <= 1]},
            ]
        self.optimiser = _OPTIMISERS[settings.optimiser](groups, settings.learning_rate)
        self._scheduled = len(groups)  # any that a model adds keep their own rates
        # Where workers share a model, this averages their gradients before each step.
        self.synchronise: Callable[[list[nn.Parameter]], None] = lambda parameters: None

    def rate(self, step: int) -> float:
        if step >= self.steps:
            return self.settings.learning_rate * self.closing_rate
        rising = (step + 1) / max(1.0, self.settings.warm_up * self.steps)
        falling = (self.steps - step) / max(1.0, self.settings.decay * self.steps)
        return self.settings.learning_rate * min(1.0, rising, falling)

    def backward(self, loss: Tensor) -> None:
        """Add to the gradients of these parameters, and of no others."""
        with torch.autocast(loss.device.type, enabled=False):
            loss.backward(inputs=self.parameters)

    def step(self, step: int) -> None:
        with torch.autocast(self.parameters[0].device.type, enabled=False):
            self.synchronise(self.parameters)
            if self.settings.clip < math.inf:
                nn.utils.clip_grad_norm_(self.parameters, self.settings.clip, foreach=True)
            for group in self.optimiser.param_groups[: self._scheduled]:
                group["lr"] = self.rate(step)
            self.optimiser.step()
            self.optimiser.zero_grad()
        # Autocast keeps its casts until its block ends, and an update may take several steps.
        torch.clear_autocast_cache()

    def __call__(self, loss: Tensor, step: int) -> None:
        self.backward(loss)
        self.step(step)

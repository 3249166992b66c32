"""A running average of the weights (Polyak and Juditsky 1992)."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


class WeightAverage:
    """In mid-run it is about as good as the weights would be once the rate had fallen."""

    def __init__(self, model: nn.Module, span: int | None) -> None:
        """Without a `span` of steps it holds nothing, and the model's own weights are used."""
        self._span = span or 1
        self._weights = [each for each in model.parameters() if span and each.requires_grad]
        self.means = [each.detach().clone() for each in self._weights]

    def update(self, steps: int) -> None:
        """Over the last fifth of `steps`, until that is the span. At 0 it starts again."""
        for mean, weight in zip(self.means, self._weights, strict=True):
            mean.lerp_(weight.detach(), max(1 / self._span, 5 / (steps + 5)))

    @contextmanager
    def in_place(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for mean, weight in zip(self.means, self._weights, strict=True):
            held = weight.clone()
            weight.copy_(mean)
            mean.copy_(held)

"""From decoder states to words."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ray_amcl.models.word.layers.kernels import WordLoss
from ray_amcl.models.word.layers.packing import Packing
from ray_amcl.models.word.layers.products import lowered, steadied


class WordFit(NamedTuple):
    """How well each response was predicted. All are [pairs], summed over its tokens."""

    nats: Tensor
    margins: Tensor
    tokens: Tensor

    def per_token(self, total: Tensor | None = None) -> Tensor:
        """The batch's loss in nats a token; or another `total` [pairs] on that scale."""
        return (self.nats if total is None else total).sum() / self.tokens.sum()


class WordOutput(nn.Linear):
    """Called, it gives logits for decoding; `fit` gives the loss without keeping them."""

    def __init__(self, width: int, tokens: int) -> None:
        super().__init__(width, tokens)
        # Words are numbered by frequency, so Zipf's law is a better start than equal odds.
        self.bias.data = -torch.arange(2.0, tokens + 2).log()

    def token_losses(self, states: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """[tokens, width] and [tokens] to each token's nats and margin."""
        states, weight, bias = lowered(states, self.weight, self.bias)
        states, tokens = steadied(states), len(targets)
        targets = F.pad(targets, (0, len(states) - tokens))
        nats, margins = WordLoss.apply(states, weight, bias, targets, torch.is_grad_enabled())
        return nats[:tokens], margins[:tokens]

    def fit(self, states: Tensor, targets: Tensor, packing: Packing) -> WordFit:
        nats, margins = self.token_losses(states, targets)
        return WordFit(packing.sum(nats), packing.sum(margins), packing.counts)

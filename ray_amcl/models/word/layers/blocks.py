"""The layers of a Transformer, over packed tokens. Each adds to its input, which it normalises."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ray_amcl.models.word.layers.attention import Attention, attend_once, for_attention
from ray_amcl.models.word.layers.products import Linear


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[tokens] to [tokens, width]: a sine and a cosine for each wavelength."""
    rates = 10_000 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    angles = positions[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)
        self.widen, self.narrow = Linear(width, inner), Linear(inner, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.dropout(self.narrow(F.relu(self.widen(self.norm(tokens)))))


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.norm, self.dropout = heads, nn.LayerNorm(width), nn.Dropout(dropout)
        self.project, self.merge = Linear(width, 3 * width), Linear(width, width)

    def forward(self, tokens: Tensor, attention: Attention) -> Tensor:
        queries, keys, values = self.project(self.norm(tokens)).chunk(3, -1)
        return tokens + self.dropout(self.merge(attention(queries, keys, values, self.heads)))

    def step(self, tokens: Tensor, cache: Tensor) -> tuple[Tensor, Tensor]:
        """One token a row. `cache` [rows, earlier tokens, 2 × width] has their keys and values."""
        width = tokens.shape[1]
        query, entry = for_attention(self.project(self.norm(tokens))).split([width, 2 * width], -1)
        cache = torch.cat([cache, entry[:, None]], 1)
        keys, values = cache.chunk(2, -1)
        attended = attend_once(query, keys, values, None, self.heads)
        return tokens + self.dropout(self.merge(attended)), cache


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.norm, self.dropout = heads, nn.LayerNorm(width), nn.Dropout(dropout)
        self.to_query, self.merge = Linear(width, width), Linear(width, width)
        self.to_memory = Linear(width, 2 * width)

    def forward(self, tokens: Tensor, encoded: Tensor, attention: Attention) -> Tensor:
        keys, values = self.to_memory(encoded).chunk(2, -1)
        attended = attention(self.to_query(self.norm(tokens)), keys, values, self.heads)
        return tokens + self.dropout(self.merge(attended))

    def step(self, tokens: Tensor, memory: Tensor, real: Tensor) -> Tensor:
        """One token a row. `memory` [rows, length, 2 × width] is of `to_memory`, where `real`."""
        keys, values = memory.chunk(2, -1)
        attended = attend_once(self.to_query(self.norm(tokens)), keys, values, real, self.heads)
        return tokens + self.dropout(self.merge(attended))


class EncoderBlock(nn.Module):
    def __init__(self, width: int, heads: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.own = SelfAttention(width, heads, dropout)
        self.feed_forward = FeedForward(width, inner, dropout)

    def forward(self, tokens: Tensor, own: Attention) -> Tensor:
        return self.feed_forward(self.own(tokens, own))


class DecoderBlock(nn.Module):
    def __init__(self, width: int, heads: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.own = SelfAttention(width, heads, dropout)
        self.cross = CrossAttention(width, heads, dropout)
        self.feed_forward = FeedForward(width, inner, dropout)

    def forward(self, tokens: Tensor, own: Attention, encoded: Tensor, cross: Attention) -> Tensor:
        return self.feed_forward(self.cross(self.own(tokens, own), encoded, cross))

    def step(
        self, tokens: Tensor, cache: Tensor, memory: Tensor, real: Tensor
    ) -> tuple[Tensor, Tensor]:
        tokens, cache = self.own.step(tokens, cache)
        return self.feed_forward(self.cross.step(tokens, memory, real)), cache

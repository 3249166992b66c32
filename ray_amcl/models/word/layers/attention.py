"""Dot-product attention between packed sequences."""

from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from ray_amcl.models.tensors import upload
from ray_amcl.models.word.layers.packing import Packing

# On a CPU, sequences attend in groups of like size. Smaller groups hold less padding and cost more
# calls; a GPU prefers one call.
GROUP = 16


class Attention:
    """Each sequence of `queries` attends to its own of `keys`. Planned once for all layers."""

    def __init__(self, queries: Packing, keys: Packing, causal: bool = False) -> None:
        device = queries.device
        by_size = np.argsort(np.maximum(queries.lengths, keys.lengths), kind="stable")
        groups = np.array_split(by_size, -(-len(by_size) // GROUP) if device.type == "cpu" else 1)
        asking, asking_real = zip(*map(queries.grid, groups), strict=True)
        asked, asked_real = zip(*map(keys.grid, groups), strict=True)
        self._asking, self._asked = _Grids(asking, device), _Grids(asked, device)
        # Under a causal mask, no real token can see the padding behind it.
        self._masks = [
            None if causal else upload(real[:, None, None], device) for real in asked_real
        ]
        real = np.flatnonzero(np.concatenate(asking_real, axis=None))
        self._packed = upload(real[np.argsort(self._asking.places[real])], device)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, heads: int = 1) -> Tensor:
        """[query tokens, width] over [key tokens, width] to [query tokens, width]."""
        key_groups = self._asked.lay_out(keys, heads)
        value_groups = key_groups if values is keys else self._asked.lay_out(values, heads)
        groups = zip(
            self._asking.lay_out(queries, heads), key_groups, value_groups, self._masks, strict=True
        )
        outputs = [
            _attend(q, k, v, mask, causal=mask is None)
            .transpose(1, 2)
            .reshape(-1, values.shape[-1])
            for q, k, v, mask in groups
        ]
        return torch.cat(outputs).index_select(0, self._packed)


class _Grids:
    """Gathers packed tokens into one rectangle a group."""

    def __init__(self, grids: tuple[np.ndarray, ...], device: torch.device) -> None:
        self.places = np.concatenate(grids, axis=None)
        self._index = upload(self.places, device)
        self._shapes = [grid.shape for grid in grids]

    def lay_out(self, tokens: Tensor, heads: int) -> list[Tensor]:
        """[tokens, width] to a [sequences, heads, longest, width / heads] for each group."""
        parts = (
            for_attention(tokens)
            .index_select(0, self._index)
            .split([n * m for n, m in self._shapes])
        )
        return [
            part.view(*shape, heads, -1).transpose(1, 2)
            for part, shape in zip(parts, self._shapes, strict=True)
        ]


def attend_once(
    query: Tensor, keys: Tensor, values: Tensor, real: Tensor | None, heads: int = 1
) -> Tensor:
    """For decoding: [rows, width] over [rows, length, width], where `real` [rows, length]."""
    q, k, v = (
        each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in (query[:, None], keys, values)
    )
    mask = None if real is None else real[:, None, None]
    return _attend(q, k, v, mask).flatten(1)


def for_attention(tensor: Tensor) -> Tensor:
    """On a CPU, torch's attention is up to eight times slower in bf16 than in fp32."""
    return tensor.float() if tensor.is_cpu and tensor.dtype == torch.bfloat16 else tensor


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool = False) -> Tensor:
    q, k, v = map(for_attention, (q, k, v))
    # A GPU's fused kernels sum their gradients in no fixed order, and these sequences are short.
    repeatable = sdpa_kernel(SDPBackend.MATH) if q.is_cuda and q.requires_grad else nullcontext()
    with torch.autocast("cpu", enabled=False), repeatable:
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal)

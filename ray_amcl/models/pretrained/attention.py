"""Attention for networks whose attention scores are huge, as Pythia's are.

Both bf16 and the fused kernel's backward pass lose such scores in rounding, and then the gradient
points elsewhere. Nearly all of their size is what the keys have in common, which no softmax sees.
"""

from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from ray_amcl.models.pretrained.files import library

CENTRED = "centred_sdpa"


def delicate_layers(network: Any) -> list[nn.Module]:
    """The attention layers that have to stay in fp32."""
    if network.config.model_type != "gpt_neox":
        return []
    return [layer.attention for layer in network.gpt_neox.layers]


def keep_precise(network: Any) -> None:
    if not (layers := delicate_layers(network)):
        return
    kernels, masks = library().AttentionInterface, library().AttentionMaskInterface
    kernels.register(CENTRED, _with_centred_keys)
    masks.register(CENTRED, masks()["sdpa"])
    network.set_attn_implementation(CENTRED)
    for layer in layers:
        layer.forward = MethodType(_in_fp32, layer)


def _in_fp32(layer: nn.Module, states: Tensor, *rest: Any, **options: Any) -> Any:
    with torch.autocast(states.device.type, enabled=False):
        return type(layer).forward(layer, states.float(), *rest, **options)


def _with_centred_keys(layer: Any, query: Tensor, key: Tensor, *rest: Any, **options: Any) -> Any:
    """`query` and `key` are [rows, heads, tokens, width]."""
    key = key - key.detach().mean(2, keepdim=True)
    return library().AttentionInterface()["sdpa"](layer, query, key, *rest, **options)

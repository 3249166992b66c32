"""Two changes to the library's attention: one for precision, and one for speed.

Some networks' attention scores are huge, as Pythia's are. Both bf16 and the fused kernel's backward
pass lose such scores in rounding, and then the gradient points elsewhere. Nearly all of their size
is what the keys have in common, which no softmax sees.
"""

from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def no_padding_mask(network: Any) -> Iterator[None]:
    """Within this, a causal network takes its `attention_mask` for all ones without reading it.

    The library reads a mask to see whether it can skip it, and given none it reads the positions
    to look for packed rows. Either makes the host wait for a GPU, in every pass.
    """
    masks = library("transformers.masking_utils").ALL_MASK_ATTENTION_FUNCTIONS
    if (make := masks.get(name := network.config._attn_implementation)) is None:
        yield
        return
    masks[name] = lambda **options: make(**options | {"attention_mask": None})
    try:
        yield
    finally:
        del masks[name]  # which uncovers the library's own


def _in_fp32(layer: nn.Module, states: Tensor, *rest: Any, **options: Any) -> Any:
    with torch.autocast(states.device.type, enabled=False):
        return type(layer).forward(layer, states.float(), *rest, **options)


def _with_centred_keys(layer: Any, query: Tensor, key: Tensor, *rest: Any, **options: Any) -> Any:
    """`query` and `key` are [rows, heads, tokens, width]."""
    key = key - key.detach().mean(2, keepdim=True)
    return library().AttentionInterface()["sdpa"](layer, query, key, *rest, **options)

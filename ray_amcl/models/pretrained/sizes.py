"""How much memory a network takes, worked out from its config.json alone."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.models.pretrained import files, frozen
from ray_amcl.models.pretrained.likelihood import LOGITS_AT_ONCE, PARTS_KEPT, PLAIN_ATTENTION

NF4_BYTES = 4.127 / 8  # a weight, with its share of the scales (Dettmers et al. 2023)
# What the backward pass keeps of a token, in bytes for each number that enters or leaves a linear
# layer: in fp32, and in bf16. Counted in a Llama.
KEPT = {False: 4.5, True: 2.8}
LOGITS_IN_HAND = 3  # parts, beside those that are kept: logits, their softmax and its gradient


class Sizes(NamedTuple):
    learning: int  # how many weights
    frozen: float  # the rest are bytes
    a_pass: float  # the activations and logits of `micro_batch_tokens`
    tokeniser: int
    download: int  # of the weights, if that is still to come


def sizes_of(settings: PretrainedSettings, bf16: bool, on_cpu: bool) -> Sizes:
    folder = files.locate(*settings.source, weights=False)
    network = _skeleton(folder, (folder / "config.json").read_bytes())
    weights = sum(each.numel() for each in network.parameters())
    features = sum(sum(each.weight.shape) for each in frozen.text_layers(network).values())
    stored = (network.config.dtype or torch.float32).itemsize
    return Sizes(
        learning=settings.lora * features if settings.lora else weights,
        frozen=_frozen(network, stored, bf16, settings.load_in_4bit) if settings.lora else 0,
        a_pass=_a_pass(network, features, settings, bf16, on_cpu),
        tokeniser=sum(each.stat().st_size for each in folder.glob("tokenizer*")),
        download=0 if any(folder.glob("*.safetensors")) else weights * stored,
    )


@lru_cache(maxsize=8)
def _skeleton(folder: Path, config: bytes) -> Any:
    return files.skeleton(folder)


def _frozen(network: Any, stored: int, bf16: bool, four_bits: bool) -> float:
    # By each weight and its bytes a number, since tied weights part when one changes precision.
    held = {(each, 4) for each in network.parameters()}
    if bf16:
        held = {(getattr(at, name), to.itemsize) for at, name, to in frozen.precisions(network)}
        held |= {(at.weight, stored) for at in network.modules() if isinstance(at, nn.Embedding)}
    packed = {each.weight for each in frozen.quantisable(network)} if four_bits else set()
    return sum(each.numel() * (NF4_BYTES if each in packed else size) for each, size in held)


def _a_pass(
    network: Any, features: int, settings: PretrainedSettings, bf16: bool, on_cpu: bool
) -> float:
    config, tokens = network.config.get_text_config(), settings.micro_batch_tokens
    vocabulary, width = network.get_output_embeddings().weight.shape
    layers = getattr(config, "num_hidden_layers", 1)
    a_token = KEPT[bf16] * features
    if settings.gradient_checkpointing:  # each layer's input; one layer's rest, and its gradients
        a_token = 4 * width * layers + 2 * a_token / layers
    elif bf16 and on_cpu:  # plain attention keeps its scores
        heads = getattr(config, "num_attention_heads", 0)
        a_token += 4 * heads * layers * min(tokens, PLAIN_ATTENTION)
    logits = tokens * vocabulary
    kept, in_hand = min(logits, PARTS_KEPT * LOGITS_AT_ONCE), min(logits, LOGITS_AT_ONCE)
    return tokens * a_token + 4 * (kept + LOGITS_IN_HAND * in_hand)

"""The base that adapters go on, in as little memory as gives the numbers of autocast."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ray_amcl.models.pretrained import files
from ray_amcl.models.pretrained.attention import delicate_layers

_MAMBAS = {"falcon_h1", "falcon_mamba", "mamba", "mamba2", "nemotron_h"}  # as peft lists them


def open_frozen(folder: Path, device: torch.device, bf16: bool, four_bits: bool) -> Any:
    """Straight to the device. For `bf16`, each weight comes in the file's own precision."""
    options: dict[str, Any] = {"dtype": "auto"} if bf16 else {}
    if four_bits:
        options["quantization_config"] = _nf4(files.skeleton(folder), bf16)
    network = files.open_network(folder, device, **options).requires_grad_(False)
    for layer in network.modules() if four_bits else ():
        # Or a CPU repacks its weights at the first evaluation, and no gradient passes them again.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    if bf16:
        for layer, name, dtype in precisions(network):
            weight = getattr(layer, name)
            if weight.is_floating_point() and weight.dtype != dtype:
                setattr(layer, name, nn.Parameter(weight.to(dtype), requires_grad=False))
        for layer in network.modules():
            if isinstance(layer, nn.Embedding):  # so the states between layers are in fp32
                layer.register_forward_hook(_to_fp32)
    return network


def precisions(network: Any) -> Iterator[tuple[nn.Module, str, torch.dtype]]:
    """Each weight but the embeddings: bf16 where autocast would make it so at every pass."""
    precise = {part for layer in delicate_layers(network) for part in layer.modules()}
    for layer in network.modules():
        if isinstance(layer, nn.Embedding):
            continue
        for name, weight in [*layer.named_parameters(recurse=False)]:
            experts = weight.dim() == 3 and not isinstance(layer, nn.Conv1d)
            halved = experts or (is_linear(layer) and name == "weight" and layer not in precise)
            yield layer, name, torch.bfloat16 if halved else torch.float32


def is_linear(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear | files.library().pytorch_utils.Conv1D)


def bypassed(network: Any) -> list[str]:
    """The layers whose weights the network multiplies by without calling them."""
    return ["out_proj", "dt_proj"] if network.config.model_type in _MAMBAS else []


def text_layers(network: Any) -> dict[str, Any]:
    """By name, the linear layers that text goes through, but for the output layer."""
    body = network.get_decoder() if files.takes_images(network.config) else network
    inside = set(body.modules()) - {network.get_output_embeddings()}
    return {
        name: layer
        for name, layer in network.named_modules()
        if layer in inside and is_linear(layer) and name.split(".")[-1] not in bypassed(network)
    }


def quantisable(network: Any) -> set[Any]:
    precise = {part for layer in delicate_layers(network) for part in layer.modules()}
    return set(text_layers(network).values()) - precise


def round_to_four_bits(network: Any) -> None:
    """Give its weights the values that QLoRA computes with, in the precision that they have."""
    four_bits = files.library("bitsandbytes").functional
    for layer in quantisable(network):
        weight = layer.weight.data if isinstance(layer, nn.Linear) else layer.weight.data.T
        packed = four_bits.quantize_4bit(
            weight.contiguous(), quant_type="nf4", compress_statistics=True
        )
        weight.copy_(four_bits.dequantize_4bit(*packed))


def _nf4(skeleton: Any, bf16: bool) -> Any:
    """As in QLoRA (Dettmers et al. 2023): 4-bit NormalFloat, with its scales quantised too."""
    files.library("bitsandbytes")
    chosen = quantisable(skeleton)
    others = [name for name, x in skeleton.named_modules() if is_linear(x) and x not in chosen]
    return files.library().BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=torch.bfloat16 if bf16 else torch.float32,
        llm_int8_skip_modules=others,
    )


def _to_fp32(layer: nn.Module, inputs: Any, vectors: Tensor) -> Tensor:
    return vectors.float()

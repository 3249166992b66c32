"""LoRA (Hu et al. 2021), through `peft`. Whatever is stored holds the adapters alone."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.errors import UserError
from ray_amcl.models.pretrained import files

ALPHA = 16  # the same at every rank, so that one learning rate suits them all
BASE = "base.json"


def add(network: Any, settings: PretrainedSettings, bf16: bool) -> Any:
    """The network frozen, with adapters that change nothing yet."""
    peft, transposed = files.library("peft"), files.library().pytorch_utils.Conv1D
    linear = [each for each in network.modules() if isinstance(each, nn.Linear | transposed)]
    config = peft.LoraConfig(
        task_type="SEQ_2_SEQ_LM" if network.config.is_encoder_decoder else "CAUSAL_LM",
        r=settings.lora,
        lora_alpha=ALPHA,
        target_modules="all-linear",
        fan_in_fan_out=any(isinstance(each, transposed) for each in linear),
    )
    try:
        adapted = peft.get_peft_model(network, config)
    except ValueError as error:
        raise UserError(f"{settings.path} cannot take model.lora: {error}") from error
    for layer in linear if bf16 else ():  # once, where autocast would at every pass
        layer.weight = nn.Parameter(layer.weight.to(torch.bfloat16), requires_grad=False)
    for layer in adapted.modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            layer.cast_input_dtype_enabled = False  # to fp32, which autocast would undo
    adapted.register_state_dict_post_hook(_drop_frozen)
    adapted.register_load_state_dict_post_hook(_forgive_frozen)
    return adapted


def _drop_frozen(module: nn.Module, state: dict[str, Any], *_: Any) -> None:
    for name in [name for name in state if ".lora_" not in name]:
        del state[name]


def _forgive_frozen(module: nn.Module, keys: Any) -> None:
    keys.missing_keys[:] = [name for name in keys.missing_keys if ".lora_" in name]


def saved(adapted: Any, tokeniser: Any, settings: PretrainedSettings) -> dict[str, bytes]:
    """peft's files, which name the base as the user did; and what that base was."""
    identity, config = files.identity(settings.path, settings.revision), adapted.active_peft_config
    config.base_model_name_or_path = settings.path
    config.revision = None if Path(settings.path).is_absolute() else identity
    config.target_modules = sorted(config.target_modules)  # a set is written in any order
    found = files.saved(adapted, tokeniser, save_embedding_layers=False)
    del found["README.md"]  # an empty form
    return found | {BASE: json.dumps({"identity": identity}).encode()}


def base_of(folder: Path, settings: PretrainedSettings) -> PretrainedSettings:
    """The settings that open the very model on which the adapters in `folder` were trained."""
    identity = json.loads((folder / BASE).read_bytes())["identity"]
    path = Path(settings.path)
    if path.is_absolute() and not (path.is_dir() and files.identity(str(path), None) == identity):
        raise UserError(
            f"The adapters in {folder} need the model that they were trained on, and {path} is "
            "not it. If it has moved, add model.path=NEW."
        )
    return settings.model_copy(update={"revision": identity})


def load(adapted: Any, folder: Path) -> None:
    weights = files.library("safetensors.torch").load_file(folder / "adapter_model.safetensors")
    files.library("peft").set_peft_model_state_dict(adapted, weights)

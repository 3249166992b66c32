"""LoRA (Hu et al. 2021), through `peft`. Whatever is stored holds the adapters alone."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.errors import UserError
from ray_amcl.models.pretrained import files, frozen
from ray_amcl.models.pretrained.chat import Chat, special_tokens
from ray_amcl.models.pretrained.replies import stop_tokens

ALPHA = 16  # the same at every rank, so that one learning rate suits them all
BASE = "base.json"
# An output row this near to another, as a share of the usual distance, was never trained. The
# end of a turn is at .016 in SmolLM2-135M, and at .15 in its Instruct model.
UNTRAINED = 0.05
ROWS_AT_ONCE = 4096  # of the output layer, in fp32


def end_token(network: Any, chat: Chat) -> int:
    """The token for adapters to end replies with: the template's, if it will do.

    Whoever opens adapters gets the base's `generation_config`, so they must end where that stops.
    And they cannot change the output layer, so its row must be one that the base has learnt.
    """
    special = special_tokens(chat.tokeniser)
    stops = [token for token in stop_tokens(network) if token in special]
    preferred = [token for token in (chat.end, chat.tokeniser.eos_token_id) if token is not None]
    candidates = [token for token in preferred if token in stops or not stops] + stops
    rows = network.get_output_embeddings().weight.detach()  # [vocabulary, width]
    for token in candidates:
        gaps = (part.float() - rows[token] for part in rows.split(ROWS_AT_ONCE))
        distances = torch.cat([each.norm(dim=1) for each in gaps]).cpu()
        if distances.kthvalue(2).values > UNTRAINED * distances.median():
            return token
    raise UserError(
        "The model has never learnt any token that it stops at, and adapters cannot teach it one. "
        "Train every weight instead, with model.lora=null."
    )


def add(network: Any, settings: PretrainedSettings) -> Any:
    """The network, with adapters that change nothing yet."""
    peft, transposed = files.library("peft"), files.library().pytorch_utils.Conv1D
    # Gemma 3 opens as a causal model, and stored runs have idle adapters on its tower.
    beside_a_tower = files.takes_images(network.config)
    config = peft.LoraConfig(
        task_type="SEQ_2_SEQ_LM" if network.config.is_encoder_decoder else "CAUSAL_LM",
        r=settings.lora,
        lora_alpha=ALPHA,
        target_modules=[*frozen.text_layers(network)] if beside_a_tower else "all-linear",
        exclude_modules=frozen.bypassed(network) or None,  # where an adapter would do nothing
        fan_in_fan_out=any(isinstance(each, transposed) for each in network.modules()),
    )
    try:
        adapted = peft.get_peft_model(network, config)
    except ValueError as error:
        raise UserError(
            f"{settings.path} cannot take adapters. Train every weight instead, with "
            f"model.lora=null. (peft says: {error})"
        ) from error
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
    identity, config = files.identity(*settings.source), adapted.active_peft_config
    config.base_model_name_or_path = settings.path
    config.revision = None if Path(settings.path).is_absolute() else identity
    config.target_modules = sorted(config.target_modules)  # a set is written in any order
    config.exclude_modules = config.exclude_modules and sorted(config.exclude_modules)
    found = files.saved(adapted, tokeniser, save_embedding_layers=False)
    del found["README.md"]  # an empty form
    found["generation_config.json"] = adapted.generation_config.to_json_string().encode()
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
    return settings.held_at(identity)


def load(adapted: Any, folder: Path) -> None:
    weights = files.library("safetensors.torch").load_file(folder / "adapter_model.safetensors")
    files.library("peft").set_peft_model_state_dict(adapted, weights)

"""Settings to typed sections, with pydantic's complaints put in the user's terms."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from ray_amcl.config.section import Section
from ray_amcl.errors import UserError

S = TypeVar("S", bound=Section)

# What torch, Hugging Face and Lightning call our keys.
_OTHER_NAMES = {
    "model.learning_rate": "lr max_lr",
    "model.optimiser": "optimizer optim",
    "model.clip": "max_grad_norm max_norm grad_clip clip_grad_norm gradient_clip_val",
    "model.warm_up": "warmup warmup_ratio warmup_steps num_warmup_steps",
    "model.decay": "lr_scheduler lr_scheduler_type scheduler",
    "model.weight_decay": "wd",
    "model.lora": "lora_r lora_rank r rank use_peft peft",
    "model.hidden": "hidden_size hidden_dim d_model",
    "model.embedding": "embedding_dim embed_dim n_embd",
    "model.layers": "num_layers n_layers n_layer num_hidden_layers",
    "model.heads": "nhead n_head num_heads num_attention_heads",
    "model.vocabulary": "vocab vocab_size",
    "model.max_context": "max_length max_seq_length max_seq_len",
    "model.path": "model_name model_name_or_path pretrained_model_name_or_path",
    "train.steps": "max_steps num_steps iterations",
    "train.epochs": "num_epochs max_epochs num_train_epochs",
    "train.accumulate": "gradient_accumulation_steps accumulate_grad_batches grad_accum",
    "train.workers": "num_workers num_processes nproc_per_node world_size devices",
    "train.batch_size": "bs batch per_device_train_batch_size train_batch_size",
    "train.validate_every": "eval_steps eval_every val_check_interval",
    "train.checkpoint_every": "save_steps save_every",
    "train.select": "metric_for_best_model load_best_model_at_end monitor",
    "train.patience": "early_stopping early_stopping_patience",
    "train.precision": "bf16 fp16 dtype torch_dtype amp",
    "decoding.max_words": "max_new_tokens max_tokens",
    "decoding.beams": "num_beams beam_size",
    "decoding.method": "do_sample",
    "decoding.samples": "num_return_sequences",
}


def keys_of(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        for inner in _sections_in(field.annotation):
            yield from keys_of(inner, f"{prefix}{name}.")


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def validate(section: type[S], values: Any, prefix: str = "", others: tuple[str, ...] = ()) -> S:
    """`prefix` is where the section stands; `others` are keys elsewhere, to suggest."""
    try:
        return section.model_validate(values)
    except ValidationError as error:
        keys = [*keys_of(section, prefix), *others]
        raise UserError(_explain(error.errors(), prefix, keys)) from error


def _explain(problems: list[Any], prefix: str, keys: list[str]) -> str:
    # A misspelt key is the likely cause of whatever else is wrong.
    problem = min(problems, key=lambda each: each["type"] != "extra_forbidden")
    parts = [part for part in problem["loc"] if isinstance(part, str)]
    key = prefix + ".".join(parts)
    if problem["type"] == "extra_forbidden":
        inner = problem["input"]
        while isinstance(inner, dict) and inner:
            name, inner = next(iter(inner.items()))
            key = f"{key}.{name}"
        return f"Unknown key {key}.{_nearest(key, keys)}"
    while parts and key not in keys:  # pydantic appends the branch of a union that it tried
        parts.pop()
        key = prefix + ".".join(parts)
    where = f"{key.rstrip('.')}: " if key else ""
    if problem["type"] == "value_error":
        return f"{where}{str(problem['ctx']['error']).rstrip('.')}.".replace("?.", "?")
    if problem["type"] == "missing":
        return f"{where}a value is missing."
    if problem["type"] == "model_type":
        return f"{where}this is a section of keys, but was given {problem['input']!r}."
    alike = [p["msg"] for p in problems if p["loc"][:-1] == problem["loc"][:-1]]
    branches = alike if len(problem["loc"]) > len(parts) else [problem["msg"]]
    wanted = " or ".join(dict.fromkeys(m[0].lower() + m[1:] for m in branches))
    return f"{where}{wanted}, but was given {problem['input']!r:.80}."


def _nearest(key: str, keys: list[str]) -> str:
    key = key.lower()
    section, _, last = key.replace("-", "_").rpartition(".")
    misplaced = sorted({each for each in keys if each.rpartition(".")[2] == last}, reverse=True)
    renamed = [ours for ours, theirs in _OTHER_NAMES.items() if last in theirs.split()]
    # `curriculum.lr` means the policy's rate, and not the model's.
    here = [found for ours in renamed if (found := f"{section}.{ours.split('.')[1]}") in keys]
    nearest = misplaced or here or renamed or get_close_matches(key, keys, n=1, cutoff=0.5)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""

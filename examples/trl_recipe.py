"""Follow a sweep's recipe with TRL: one pass over the addition, and then over your own.

`ray-amcl export SWEEP --out add.jsonl --own mine.jsonl` writes both files, and prints this
program's command with the settings that the sweep tested. It needs `pip install trl`, and nothing
of ray-amcl.
"""

import argparse
import json
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback, set_seed
from trl import SFTConfig, SFTTrainer

Reply = dict[str, list[int]]  # `input_ids`, and `labels` that are -100 but for the reply

# The one that ray-amcl gives a model without any.
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message.role | capitalize }}: {{ message.content }}"
    "{{ eos_token if message.role == 'assistant' }}{{ '\\n' }}{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt }}"
)


def conversations_in(file: Path, tokeniser: Any) -> list[list[Reply]]:
    with file.open(encoding="utf-8") as lines:
        return [list(replies_of(json.loads(line), tokeniser)) for line in lines]


def replies_of(line: dict[str, Any], tokeniser: Any) -> Iterator[Reply]:
    """Each after all the turns before it, from a line of `messages` or of `completion`."""
    messages = line.get("messages") or line["prompt"] + line["completion"]
    options = {"tools": json.loads(line.get("tools", "null")), "enable_thinking": False}
    special = {token for token, each in tokeniser.added_tokens_decoder.items() if each.special}

    def tokens(turns: int, **more: bool) -> list[int]:
        return tokeniser.apply_chat_template(messages[:turns], **options, **more)["input_ids"]

    for at in range(len(line.get("prompt", ())), len(messages)):
        if messages[at]["role"] == "assistant" and any(m["role"] == "user" for m in messages[:at]):
            start, whole = len(tokens(at, add_generation_prompt=True)), tokens(at + 1)
            # The reply ends with its end token, and not with the line break after that.
            end = max(
                (i + 1 for i in range(start, len(whole)) if whole[i] in special), default=None
            )
            yield {"input_ids": whole[:end], "labels": [-100] * start + whole[start:end]}


def shuffled(conversations: list[list[Reply]]) -> list[Reply]:
    return [reply for each in random.sample(conversations, len(conversations)) for reply in each]


class Averaging(TrainerCallback):
    """The rate stays constant, so a running average of the weights settles them instead."""

    def __init__(self, model: torch.nn.Module, span: int) -> None:
        self.weights = torch.nn.ParameterList(p for p in model.parameters() if p.requires_grad)
        self.mean = AveragedModel(self.weights, multi_avg_fn=get_ema_multi_avg_fn(1 - 1 / span))

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.mean.update_parameters(self.weights)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.weights.load_state_dict(self.mean.module.state_dict())


def train(given: argparse.Namespace) -> None:
    set_seed(given.seed)
    tokeniser = AutoTokenizer.from_pretrained(given.model)
    tokeniser.chat_template = tokeniser.chat_template or PLAIN_TEMPLATE
    added, own = (conversations_in(file, tokeniser) for file in (given.added, given.own))
    # One run over it all, so that the optimiser keeps its state from one stage to the next.
    replies = [reply for each in [added, *[own] * given.passes] for reply in shuffled(each)]
    model = AutoModelForCausalLM.from_pretrained(given.model, dtype=torch.float32)
    if model.config.model_type == "gpt_neox":  # the fused kernel rounds Pythia's gradients away
        model.set_attn_implementation("eager")
    room = getattr(model.config, "max_position_embeddings", 0)  # what is too long loses its start
    replies = [{key: tokens[-room:] for key, tokens in each.items()} for each in replies]
    steps = math.ceil(len(replies) / given.batch_size)
    settings = SFTConfig(
        str(given.out),
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        per_device_train_batch_size=given.batch_size,
        learning_rate=given.rate,
        lr_scheduler_type="warmup_stable_decay",
        warmup_steps=int(given.warm_up * steps),
        lr_scheduler_kwargs={"num_decay_steps": int(given.decay * steps), "decay_type": "linear"},
        weight_decay=given.weight_decay,
        max_length=None,
        bf16=torch.cuda.is_available() and torch.cuda.is_bf16_supported(),
        save_strategy="no",
        seed=given.seed,
    )
    adapters = LoraConfig(
        task_type="CAUSAL_LM", r=given.lora, lora_alpha=16, target_modules="all-linear"
    )
    trainer = SFTTrainer(
        model,
        settings,
        train_dataset=Dataset.from_list(replies),
        processing_class=tokeniser,
        peft_config=adapters if given.lora else None,
    )
    trainer.add_callback(Averaging(trainer.model, given.average))
    trainer.train()
    # A base model does not know that the template's token ends a reply.
    stops = model.generation_config.eos_token_id
    stops = stops if isinstance(stops, list) else [stops] * (stops is not None)
    model.generation_config.eos_token_id = [*dict.fromkeys([replies[-1]["labels"][-1], *stops])]
    trainer.save_model()
    print(f"The model is in {given.out}.")


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("added", type=Path, help="the conversations to add, which may be none")
    parser.add_argument("own", type=Path, help="your own conversations")
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rate", type=float, required=True)
    parser.add_argument("--passes", type=int, required=True, help="over your own conversations")
    parser.add_argument("--batch-size", type=int, default=16, help="in replies")
    parser.add_argument("--average", type=int, default=1, help="the weights, over so many steps")
    parser.add_argument("--lora", type=int, default=0, help="the rank of adapters")
    parser.add_argument("--warm-up", type=float, default=0.0, help="a share of the steps")
    parser.add_argument("--decay", type=float, default=0.0, help="a share of the steps")
    parser.add_argument("--weight-decay", type=float, default=0.0)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(words)
    if given.out.exists():
        parser.error(f"{given.out} exists. Choose another --out.")
    train(given)


if __name__ == "__main__":
    main()

"""LoRA beside TRL's `SFTTrainer`: one model, the same batches, rank, precision and thread."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks.timing import Figures
from ray_amcl import Trainer, load_config, prepare
from ray_amcl.corpus.messages import context_messages
from ray_amcl.models.pretrained.adapters import ALPHA

WARM_UP, STEPS = 2, 6
ONLY = np.ones(1)


def lora(corpus: Path, *changes: str) -> Figures:
    """They take turns, step by step. TRL's text is tokenised beforehand, and ours is not."""
    import peft
    import transformers
    import trl
    from datasets import Dataset

    steps = WARM_UP + STEPS
    short = [f"train.steps={steps}", "train.batch_size=8"]
    config = load_config("lora", [f"data.path={corpus}", *short, *changes])
    ours = Trainer(config, prepare(config))
    ours.reset(0)
    order = np.concatenate([ours.sampler.draw(ONLY) for _ in range(steps)])
    ours.reset(0)
    pairs, chat, rows = ours.prepared.corpus.train, ours.model.chat, []
    for pair in order:
        prompt, target = chat.example(context_messages(pairs, pair), pairs.response_text(pair))
        rows.append({"input_ids": prompt + target, "labels": [-100] * len(prompt) + target})

    seconds: dict[str, list[float]] = {"ours": [], "trl": []}

    class TakeTurns(transformers.TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            began = time.process_time()
            ours.train(ONLY, 1)
            self.began = time.process_time()
            seconds["ours"].append(self.began - began)

        def on_step_end(self, *_: Any, **__: Any) -> None:
            seconds["trl"].append(time.process_time() - self.began)

    # TRL at its fastest on a CPU. Its defaults recompute every layer, and keep fp32 weights.
    dtype = torch.bfloat16 if ours.hardware.bf16 else torch.float32
    with TemporaryDirectory() as scratch:
        arguments = trl.SFTConfig(
            scratch,
            model_init_kwargs={"dtype": dtype, "use_kernels": False},
            bf16=ours.hardware.bf16,
            activation_checkpointing=False,
            use_cpu=True,
            per_device_train_batch_size=config.train.batch_size,
            train_sampling_strategy="sequential",
            learning_rate=config.model.learning_rate,
            max_steps=steps,
            max_length=None,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            report_to="none",
        )
        adapters = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=config.model.lora,
            lora_alpha=ALPHA,
            target_modules="all-linear",
        )
        theirs = trl.SFTTrainer(
            config.model.path,
            arguments,
            train_dataset=Dataset.from_list(rows),
            peft_config=adapters,
            callbacks=[TakeTurns()],
        )
        theirs.remove_callback(transformers.PrinterCallback)
        theirs.train()
    step = {side: sum(each[WARM_UP:]) / STEPS for side, each in seconds.items()}
    return {
        "lora_step_s": step["ours"],
        "lora_trl_step_s": step["trl"],
        "lora_speedup": step["trl"] / step["ours"],
    }

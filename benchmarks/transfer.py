"""Whether what `select` writes helps another model in another trainer: LoRA, in TRL's `SFTTrainer`.

Both arms train on the exported files as they are. The own conversations alone get two passes, and
whichever is better on test counts, so the comparison leans their way.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import peft
import torch
import transformers
import trl
from datasets import load_dataset

from benchmarks import helping
from ray_amcl import select
from ray_amcl.training.allocator import keep_freed_memory

RANK, RATE, BATCH = 16, 1e-3, 8  # the rate is our default for adapters


def tuned(network: Any, path: Path, scratch: Path) -> Any:
    """After one pass over a file. A network without adapters gets new ones."""
    arguments = trl.SFTConfig(
        str(scratch),
        num_train_epochs=1,
        per_device_train_batch_size=1,  # so that no time goes to padding
        gradient_accumulation_steps=BATCH,
        learning_rate=RATE,
        bf16=False,
        activation_checkpointing=False,
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        report_to="none",
    )
    adapters = peft.LoraConfig(
        task_type="CAUSAL_LM", r=RANK, lora_alpha=16, target_modules="all-linear"
    )
    transformers.set_seed(0)
    trainer = trl.SFTTrainer(
        network,
        arguments,
        train_dataset=load_dataset("json", data_files=str(path), cache_dir=str(scratch))["train"],
        peft_config=None if isinstance(network, peft.PeftModel) else adapters,
    )
    trainer.train()
    return trainer.model


@torch.no_grad()
def losses(network: Any, tokeniser: Any, path: Path) -> np.ndarray:
    """[2, conversations] The nats and the tokens of each one's last reply."""
    network.eval()
    found = []
    for line in path.read_bytes().splitlines():
        messages = json.loads(line)["messages"]
        whole = tokeniser.apply_chat_template(messages, return_tensors="pt")["input_ids"]
        prompt = tokeniser.apply_chat_template(messages[:-1], add_generation_prompt=True)
        reply = (whole := whole.to(network.device))[0, len(prompt["input_ids"]) :]
        logits = network(whole[:, :-1], logits_to_keep=len(reply)).logits[0]
        nats = torch.nn.functional.cross_entropy(logits, reply, reduction="sum")
        found.append((float(nats), len(reply)))
    return np.array(found).T


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.transfer", description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder, as benchmarks.chat_pool reads it")
    parser.add_argument("target")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    given = parser.parse_args()
    keep_freed_memory()
    tokeniser = transformers.AutoTokenizer.from_pretrained(given.model)
    with TemporaryDirectory(prefix="ray-amcl-") as name:
        helping.make(given.corpora, given.target, folder := Path(name), "needles", 300)
        chosen, mine = folder / "chosen.jsonl", folder / "mine.jsonl"
        changes = [f"data.sources={folder / 'sources'}", f"model.path={given.model}"]
        select(folder / "own", chosen, changes, form="completion", own=mine)
        found = {}
        for files in ([chosen, mine], [mine, mine]):
            network = transformers.AutoModelForCausalLM.from_pretrained(
                given.model, dtype=torch.float32, use_kernels=False
            )
            for count, path in enumerate(files, 1):
                network = tuned(network, path, folder / "scratch")
                if path == mine:
                    arm = ", then ".join(each.stem for each in files[:count])
                    found[arm], tokens = losses(network, tokeniser, folder / "own/test.jsonl")
                    print(f"{arm}: {found[arm].sum() / tokens.sum():.4f}", flush=True)
    ours = found.pop("chosen, then mine")
    gap = helping.difference(ours, min(found.values(), key=np.sum), tokens)
    print("Difference: {difference:+.4f} [{low:+.4f}, {high:+.4f}]".format(**gap))


if __name__ == "__main__":
    main()

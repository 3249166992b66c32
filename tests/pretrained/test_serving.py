"""A model as a server takes it, and the recipe as TRL follows it."""

import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import peft
import pytest
import torch
import transformers

from examples import trl_recipe
from ray_amcl.models.pretrained.chat import Chat
from ray_amcl.report.last_steps import trl_command
from tests.pretrained.test_adapters import tuned  # noqa: F401

TALK = [
    {"role": role, "content": text}
    for role, text in zip(
        ["user", "assistant"] * 2, ["a cat", "the dog", "now", "old"], strict=True
    )
]


def test_adapters_are_merged_into_a_model_that_stands_alone(tuned, network, command):  # noqa: F811
    run, words = tuned[1], ["--as", "model", "--out", "deep/whole"]
    command("export", run.path, *words)
    assert not [*Path("deep/whole").glob("adapter*")]
    whole, base = map(
        transformers.AutoModelForCausalLM.from_pretrained, [words[-1], network("llama")]
    )
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(run.model)
    tokeniser = transformers.AutoTokenizer.from_pretrained(words[-1])
    tokens = tokeniser.apply_chat_template(TALK, return_tensors="pt")["input_ids"]
    torch.testing.assert_close(whole(tokens).logits, adapted(tokens).logits, atol=1e-4, rtol=0)
    assert not torch.allclose(whole(tokens).logits, base(tokens).logits, atol=0.01)
    stops = json.loads((run.model / "generation_config.json").read_text())["eos_token_id"]
    assert whole.generation_config.eos_token_id == stops != base.generation_config.eos_token_id
    assert "exists" in command("export", run.path, *words, status=2)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])  # with a chat template, and without
def test_trl_learns_the_tokens_that_we_do(network, kind):
    ours, theirs = (transformers.AutoTokenizer.from_pretrained(network(kind)) for _ in range(2))
    theirs.chat_template = theirs.chat_template or trl_recipe.PLAIN_TEMPLATE
    chat = Chat(ours, transformers.AutoConfig.from_pretrained(network(kind)), 4096, None)
    examples = [chat.example(TALK[:at], TALK[at]["content"]) for at in (1, 3)]
    expected = [{"input_ids": a + b, "labels": [-100] * len(a) + b} for a, b in examples]
    assert [*trl_recipe.replies_of({"messages": TALK}, theirs)] == expected
    last = {"prompt": TALK[:3], "completion": TALK[3:]}
    assert [*trl_recipe.replies_of(last, theirs)] == expected[1:]


def test_trl_runs_as_printed_with_nothing_to_add(network, write, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.chdir(tmp_path)
    settings = {"model.path": network("gpt2"), "model.learning_rate": 0.01, "train.average": 2}
    recipe = SimpleNamespace(passes=64, trial=SimpleNamespace(settings=settings))
    files = write("add.jsonl", ""), write("mine.jsonl", [{"messages": TALK}])
    trl_recipe.main(shlex.split(trl_command(recipe, *map(Path, files)))[2:])
    tokeniser = transformers.AutoTokenizer.from_pretrained("tuned")
    reply = next(trl_recipe.replies_of({"messages": TALK}, tokeniser))
    batch = {key: torch.tensor([each]) for key, each in reply.items()}
    after, before = (
        transformers.AutoModelForCausalLM.from_pretrained(each)(**batch).loss
        for each in ("tuned", network("gpt2"))
    )
    assert after < before - 1

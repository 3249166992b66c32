import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers

from ray_amcl import Responder, UserError
from ray_amcl.api.export import export_choice
from ray_amcl.api.finished import evaluate_run
from ray_amcl.api.local import train_here
from ray_amcl.models.pretrained import likelihood
from ray_amcl.store.checkpoints import Checkpoints
from tests.pretrained.networks import END, auto_class
from tests.pretrained.test_model import PAIRS, RECORDS, Plain, opened
from tests.pretrained.test_runs import SHORT
from tests.tiny import numbers, tiny_config

MORE = ["train.average=4", "train.checkpoint_every=1", "model.weight_decay=0.1"]


def config_of(corpus, folder, *more):
    short = [each for each in SHORT if "curriculum" not in each]
    return tiny_config(corpus, f"model.path={folder}", *short, *MORE, *more, base="lora")


@pytest.fixture(scope="module")
def tuned(network, corpus_file, tmp_path_factory):
    config = config_of(corpus_file, network("llama"), "train.precision=fp32", "data.history=1")
    return config, train_here(config, tmp_path_factory.mktemp("tuned"))


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
def test_loss_and_gradient_are_those_of_the_saved_model_in_peft(
    network, tmp_path, monkeypatch, kind
):
    monkeypatch.setattr(likelihood, "PASS_ON_CPU", 0)  # a pass for each length
    model = opened(network(kind), lora=2, end_token="template")
    adapters = {name: each for name, each in model.network.named_parameters() if each.requires_grad}
    for each in adapters.values():
        torch.nn.init.normal_(each, std=0.1)
    for name, content in model.export().items():
        (tmp_path / name).write_bytes(content)
    plain = Plain(network(kind), kind)
    theirs = peft.PeftModel.from_pretrained(plain.network, tmp_path, is_trainable=True).eval()
    examples = [plain.tokens(record) for record in RECORDS]
    nats = torch.stack([plain.fit(*each)[0] * len(each[1]) for each in examples])

    found = model.fit(PAIRS).nats
    torch.testing.assert_close(found, nats)
    (found.sum() + nats.sum()).backward()
    for name, each in adapters.items():
        torch.testing.assert_close(each.grad, theirs.get_parameter(name).grad, atol=1e-4, rtol=1e-4)


def test_a_checkpoint_holds_the_adapters_alone(tuned):
    state = Checkpoints(tuned[1].checkpoints).latest()
    trainer, moments = state["trainer"], state["trainer"]["optimisers"]["main"]["state"]
    # Rank 4 on four layers of 32 by 32, and three of 32 by 64.
    weights = 4 * (4 * 64 + 3 * 96)
    for tensors in (
        trainer["weights"].values(),
        state["best"]["weights"].values(),
        trainer["average"],
        [each["exp_avg"] for each in moments.values()],
    ):
        assert sum(each.numel() for each in tensors) == weights


def test_untrained_is_the_score_of_the_model_as_it_came(tuned, network):
    result, plain = tuned[1].read("result"), Plain(network("llama"), "llama")
    for key, split in {"untrained": "test", "untrained_validation": "validation"}.items():
        examples = [plain.tokens(line) for line in tuned[1].generations(split)]
        examples = [(prompt, [*target[:-1], END]) for prompt, target in examples]
        losses = [plain.fit(*each)[0].item() for each in examples]
        expected = np.average(losses, weights=[len(target) for _, target in examples])
        assert result[key]["loss"] == pytest.approx(expected, rel=1e-5)
        assert result[key].keys() == result[split].keys()
        assert result[split]["loss"] < expected - 0.2
    assert result["hardware"] == {"device": "cpu", "precision": "fp32"}


def test_peft_opens_the_run_by_itself_and_replies_alike(tuned):
    folder = tuned[1]
    model = peft.AutoPeftModelForCausalLM.from_pretrained(folder.model)
    tokeniser = transformers.AutoTokenizer.from_pretrained(folder.model)
    prompt = tokeniser.apply_chat_template(
        [{"role": "user", "content": "the cat"}], add_generation_prompt=True, return_tensors="pt"
    )
    tokens = model.generate(**prompt, min_new_tokens=1, max_new_tokens=3)[0]
    reply = tokeniser.decode(tokens[prompt["input_ids"].shape[1] :], skip_special_tokens=True)
    assert Responder(folder.path).reply(["the cat"]) == [reply.strip()] != [""]
    assert evaluate_run(folder.path) == folder.read("result")["test"]


def test_adapters_are_put_on_their_own_base_alone(tuned, network, tmp_path):
    run, moved = tuned[1].path, shutil.copytree(network("llama"), tmp_path / "moved")
    assert Responder(run, [f"model.path={moved}"]).reply(["a"]) == Responder(run).reply(["a"])
    with pytest.raises(UserError, match=r"is not it\. If it has moved, add model\.path=NEW"):
        Responder(run, [f"model.path={network('gpt2')}"])


def test_it_resumes_in_bf16_in_micro_batches_under_agreement(network, corpus_file, tmp_path):
    steered = ["curriculum={policy: bandit, reward: agreement, attributes: [length, specificity]}"]
    steered += ["curriculum.duration=4", "curriculum.probe_pairs=2", "train.accumulate=2"]
    lean = ["train.precision=bf16", "model.gradient_checkpointing=true"]
    config = config_of(corpus_file, network("gpt2"), *steered, *lean)

    def interrupt(task, done, total, note):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_here(config, tmp_path / "stopped", interrupt)
    stopped, straight = (train_here(config, tmp_path / name) for name in ("stopped", "straight"))
    assert numbers(stopped.path) == numbers(straight.path)
    assert stopped.read("digests")["files"].items() >= {
        (name, each) for name, each in straight.read("digests")["files"].items() if "model/" in name
    }


def test_an_export_trains_in_trl_unchanged(tuned, network, tmp_path, monkeypatch):
    import datasets
    import trl

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    file = tmp_path / "chosen.jsonl"
    export_choice(tuned[1].path, file, count=4)
    rows = datasets.Dataset.from_json(str(file), cache_dir=tmp_path)
    assert rows.to_list() == [json.loads(line) for line in file.read_text().splitlines()]
    settings = {"max_steps": 4, "learning_rate": 0.01, "logging_steps": 1, "save_strategy": "no"}
    trainer = trl.SFTTrainer(
        auto_class("llama").from_pretrained(network("llama")),
        trl.SFTConfig(tmp_path, use_cpu=True, bf16=False, report_to="none", **settings),
        train_dataset=rows,
    )
    trainer.train()
    losses = [line["loss"] for line in trainer.state.log_history if "loss" in line]
    assert losses[-1] < losses[0] - 0.5

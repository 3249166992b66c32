import io
import json
import shutil

import numpy as np
import pytest
import torch
import transformers

from ray_amcl import Responder, prepare
from ray_amcl.api.local import train_here
from ray_amcl.cli.main import app
from ray_amcl.cli.output import printable
from ray_amcl.config.curriculum import POLICIES
from ray_amcl.preparation.preparation import Preparation
from tests.pretrained.networks import auto_class
from tests.tiny import tiny_config

SHORT = [
    "model.learning_rate=0.01",
    "curriculum.duration=4",
    "train.steps=8",
    "train.batch_size=4",
    "train.validate_every=2",
    "train.validation_pairs=6",
    "train.evaluation_pairs=6",
    "decoding.max_words=3",
]


def config_of(corpus, folder, *more):
    return tiny_config(corpus, f"model.path={folder}", *SHORT, *more, base="pretrained")


@pytest.mark.parametrize("policy", sorted(POLICIES.keys() - {"rllib"}))
def test_it_learns_under_every_policy(network, corpus_file, tmp_path, policy):
    config = config_of(corpus_file, network("llama"), f"curriculum.policy={policy}")
    rounds = train_here(config, tmp_path).rounds()
    assert len(rounds[-1]["mixture"]) == (1 if policy == "none" else 5)
    assert rounds[-1]["metrics"]["loss"] < rounds[0]["metrics"]["loss"] - 0.5


def test_confidence_is_the_untuned_models_own_and_is_scored_once(network, corpus_file):
    exact = "train.precision=fp32"  # as the reference below is, whatever the CPU offers
    more = ["curriculum.policy=random", "data.history=1", "data.seed=1", exact]
    config = config_of(corpus_file, network("llama"), *more)
    reports = []
    preparation = Preparation(lambda task, done, total, note: reports.append((done, total)))
    confidence = preparation.scores(config, ["confidence"])["confidence"]
    assert reports[0][0] < reports[-1][0] == reports[-1][1] == len(confidence)

    model = auto_class("llama").from_pretrained(network("llama"))
    tokeniser = transformers.AutoTokenizer.from_pretrained(network("llama"))
    prepared = prepare(config)
    pairs = prepared.corpus.train
    for pair in range(0, len(pairs), 20):
        prompt = f"<|open|>user\n{pairs.context_text(pair)[0]}<|close|>\n<|open|>assistant\n"
        tokens = torch.tensor([tokeniser.encode(f"{prompt}{pairs.response_text(pair)}<|close|>")])
        labels = tokens.clone()
        labels[:, : len(tokeniser.encode(prompt))] = -100
        loss = model(tokens, labels=labels).loss.item()
        assert confidence[pair] == pytest.approx(-loss, rel=1e-5)
    np.testing.assert_array_equal(prepared.difficulty["confidence"], -confidence)

    reports.clear()
    faster = config.model.model_copy(update={"learning_rate": 1.0})
    preparation.scores(config.model_copy(update={"model": faster}), ["confidence"])
    assert not reports


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
def test_a_moved_run_replies_as_from_pretrained_does(
    network, corpus_file, tmp_path, monkeypatch, capsys, kind
):
    def command(*words):
        capsys.readouterr()
        app(list(map(str, words)), standalone_mode=False)
        return capsys.readouterr().out

    here = tmp_path / "here"
    monkeypatch.setenv("RAY_AMCL_CACHE", str(here / "cache"))
    folder = shutil.copytree(network(kind), here / "model")
    config = config_of(shutil.copy(corpus_file, here), folder, "curriculum.attributes=length")
    result = train_here(config, here / "run").read("result")
    assert json.loads(command("evaluate", here / "run", "--json")) == result["test"]
    run = shutil.move(here / "run", tmp_path / "there")
    shutil.rmtree(here)

    model = auto_class(kind).from_pretrained(run / "model")
    untuned = auto_class(kind).from_pretrained(network(kind))
    assert not torch.equal(model.lm_head.weight, untuned.lm_head.weight)
    tokeniser = transformers.AutoTokenizer.from_pretrained(run / "model")
    prompt = tokeniser.apply_chat_template(
        [{"role": "user", "content": "the cat"}], add_generation_prompt=True, return_tensors="pt"
    )
    tokens = model.generate(**prompt, min_new_tokens=1, max_new_tokens=3)[0]
    first = 1 if kind == "t5" else prompt["input_ids"].shape[1]
    reply = tokeniser.decode(tokens[first:], skip_special_tokens=True).strip()

    assert reply
    assert Responder(run).reply(["the cat"]) == [reply]
    (tmp_path / "contexts.txt").write_text("the cat\n")
    assert command("generate", run, tmp_path / "contexts.txt") == f"{printable(reply)}\n"
    monkeypatch.setattr("sys.stdin", io.StringIO("the cat\nand then\n"))
    first_reply, _ = command("chat", run).splitlines()
    assert first_reply == printable(reply)

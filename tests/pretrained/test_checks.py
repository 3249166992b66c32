"""What a run stores for the verdict's checks, against the library's own probabilities."""

import json
from collections import Counter

import numpy as np
import pytest
import torch

from ray_amcl import load_config
from ray_amcl.api.local import train_here
from ray_amcl.config.run import DecodingConfig, TrainConfig
from ray_amcl.training.checks import SWAPPED, checked_generations, swaps
from ray_amcl.training.evaluation import Evaluator
from ray_amcl.training.hardware import Hardware
from ray_amcl.verdict.checks import untaken_by
from ray_amcl.verdict.runs import Run
from tests.pretrained.test_model import KINDS, PAIRS, RECORDS, Plain, opened
from tests.selection.talk import record, talks


def checks(model):
    hardware = Hardware.of(TrainConfig(device="cpu", precision="fp32"))
    evaluator = Evaluator(model, hardware, DecodingConfig(), seed=0)
    scored = evaluator.sketch(PAIRS, 1, 0)
    assert list(scored.metrics) == ["loss"]
    return [line["checks"] for line in checked_generations(evaluator, PAIRS, scored)]


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_both_checks_are_the_library_s_probabilities(network, kind, monkeypatch):
    for module in ("training.checks", "models.pretrained.likelihood"):
        monkeypatch.setattr(f"ray_amcl.{module}.OPENING_TOKENS", 6)
    plain, found = Plain(network(kind), kind), checks(opened(network(kind)))
    prompts, targets = zip(*map(plain.tokens, RECORDS), strict=True)
    assert min(map(len, targets)) < 6 < max(map(len, targets))

    def opening(prompt, target):
        return plain.fit(prompt, target)[1][range(len(target)), target][:6].mean().item()

    for pair, other in zip(*swaps(PAIRS.dialogue, 0), strict=True):
        target = targets[pair]
        gap = opening(prompts[pair], target) - opening(prompts[other], target)
        ends = plain.fit(prompts[pair], target)[1][:, target[-1]].numpy()
        assert found[pair]["preference"] == pytest.approx(gap, rel=1e-2)
        assert found[pair]["ending"] == pytest.approx((1 - ends[:-1]).prod() * ends[-1], rel=1e-3)


@torch.no_grad()
def test_a_reply_that_is_cut_to_the_limit_has_only_to_go_on(network):
    plain = Plain(network("llama"), "llama")
    prompt, target = plain.tokens(RECORDS[0])
    ends = plain.fit(prompt, target)[1][:3, target[-1]].numpy()
    found = checks(opened(network("llama"), max_response=3))[0]
    assert 1 - found["ending"] == pytest.approx(1 - (1 - ends).prod(), rel=1e-3)


def test_a_long_context_gives_way_to_another_s_reply(network):
    model = opened(network("gpt2"))
    model.chat.positions = len(model._tokenised.examples(PAIRS)[2].prompt) + 1
    widths = []
    model.network.register_forward_pre_hook(
        lambda _, __, named: widths.append(named["input_ids"].shape[1]), with_kwargs=True
    )
    found = model.openings(PAIRS.take(np.array([0])), PAIRS.take(np.array([2])), 5)
    assert found.tokens.item() == 5 and max(widths) < model.chat.positions + 3  # with padding


def test_each_conversation_s_replies_meet_other_conversations():
    draw = np.random.default_rng(0)
    for seed in range(50):
        dialogues = draw.integers(0, 40, draw.integers(30, 90)) * 7
        replies, contexts = swaps(dialogues, seed)
        assert (dialogues[replies] != dialogues[contexts]).all()
        assert sorted(replies) == sorted(contexts) == sorted(set(replies))
        wanted = {name: min(count, SWAPPED) for name, count in Counter(dialogues).items()}
        assert Counter(dialogues[replies]) == wanted
    assert not len(swaps(np.zeros(5, int), 0)[0])


def test_forgetting_is_on_what_no_run_took_whatever_its_seed(network, tmp_path):
    heap = talks("other", 40, length=4)
    for name, said in {"mine": talks("mine", 30, length=4), "heap": heap}.items():
        lines = (json.dumps(record(each)) + "\n" for each in said)
        (tmp_path / f"{name}.jsonl").write_text("".join(lines))
    keys = [f"data.path={tmp_path}/mine.jsonl", f"data.sources={tmp_path}/heap.jsonl"]
    keys += [f"model.path={network('llama')}", "selection.method=random", "decoding.examples=0"]
    keys += ["train.own_epochs=1", "train.precision=fp32"]
    amounts = [["train.amount=0"], *(["train.amount=0.2", f"data.seed={n}"] for n in (1, 2))]
    runs = [
        Run(train_here(load_config("select", [*keys, *each]), tmp_path / str(at)))
        for at, each in enumerate(amounts)
    ]
    taken = {number for run in runs for _, _, number, _ in run.inputs["audit"]["chosen"]}
    assert [len(run.heap_losses) for run in runs] == [40, 30, 30] and len(taken) > 10
    assert len(untaken_by(runs)) == 40 - len(taken)
    assert runs[0].parts("validation", "preference", "checks").below.any()

"""`train select` on a tiny model: the policy takes what helps, and `export` writes it."""

import json
from pathlib import Path

import pytest

from ray_amcl import load_config, prepare
from ray_amcl.api.local import train_here
from ray_amcl.cluster.cost import expected_steps
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.report.writing import write_report
from ray_amcl.store.migrations.settings import run_settings
from tests.selection.talk import record, talks
from tests.tiny import numbers
from tests.training.test_run import interrupt

ALIKE = talks("mine", 60, 1, length=8)


@pytest.fixture(scope="module")
def selecting(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heap")
    (folder / "heap").mkdir()
    files = {"own": talks("mine", 100, length=8), "heap/alike": ALIKE}
    for name, said in (files | {"heap/other": talks("other", 300, length=8)}).items():
        lines = (json.dumps(record(each)) + "\n" for each in said)
        (folder / f"{name}.jsonl").write_text("".join(lines))
    preset = load_config("select", ["data.path=.", "data.sources=."]).plain()
    model = {"name": "seq2seq", "embedding": 16, "hidden": 16, "learning_rate": 0.01, "decay": 0}
    base = {
        "data": {"path": f"{folder}/own.jsonl", "sources": f"{folder}/heap", "held_out": 0.2},
        "model": model | {"warm_up": 0},
        "curriculum": {"policy": "auto", "reward": "agreement"},
        "train": preset["train"] | {"batch_size": 6, "threads": 1, "checkpoint_every": 1},
        "decoding": {"examples": 0},
    }
    return lambda *keys: load_config(base, ["selection.method=likeness", *keys])


def test_it_takes_what_is_alike_and_export_writes_that_best_first(selecting, command):
    run = train_here(selecting(), Path("run"))
    added, chosen = run.read("result")["added"], run.read("inputs")["audit"]["chosen"]
    assert 50 <= added <= 60 < len(chosen)
    assert run.read("result")["cut"]["train"]["pairs"] == 60 + added
    summary = write_report(run.path)
    assert summary.advice.startswith(f"It took {added} conversations from the heap")
    assert f"the best of the rest (ranks {added + 1} to " in summary.advice
    assert "Each band over time" in summary.page.read_text()
    for asked, written in {(): added, ("--records", 7): 7}.items():
        command("export", "run", "--out", f"{written}.jsonl", *asked)
        lines = map(json.loads, Path(f"{written}.jsonl").read_text().splitlines())
        said = [[turn["content"] for turn in line["messages"]] for line in lines]
        assert said == [ALIKE[number] for _, _, number, _ in chosen[:written]]


def test_a_sweep_expects_a_run_to_keep_to_the_cut(selecting):
    prepared = prepare(selecting())
    above = [len(each.pairs) for each in prepared.pools[:-1] if each.last <= prepared.cut]
    assert len(above) == 2
    assert expected_steps(selecting(), Preparation()) == 30 + sum(-(-each // 6) for each in above)


def test_a_run_may_take_nothing(selecting, command):
    keys = ["curriculum.policy=fixed", "curriculum.mixture={own: 1}", "data.only=alike"]
    config = selecting(*keys, "train.patience=null")
    run = train_here(config, Path("run"))
    assert [line["step"] for line in run.rounds()] == [5, 10, 20, 30]
    assert run.read("result")["added"] == 0
    assert write_report(run.path).advice.startswith("It took nothing from the heap")
    assert "nothing to add" in command("export", "run", "--out", "none.jsonl")
    assert not Path("none.jsonl").read_text()


@pytest.mark.parametrize("policy", ["bandit", "ppo"])
def test_resuming_is_exact(selecting, tmp_path, policy):
    config = selecting(f"curriculum.policy={policy}", "train.validate_every=4")
    whole = train_here(config, tmp_path / "whole")
    for round_ in (1, -2):  # in the steered stage, and in the closing one
        interrupt(config, broken := tmp_path / str(round_), at=whole.rounds()[round_]["step"])
        assert numbers(train_here(config, broken).path) == numbers(whole.path)


@pytest.mark.parametrize(
    ("keys", "policy", "finds", "passes"),
    [
        ([], "bandit", True, 3),
        (["train.amount=2"], "none", False, 3),
        (["selection.records=70"], "none", False, 3),
        (["train.amount=2", "curriculum.policy=ppo"], "ppo", False, 3),
        (["curriculum.policy=random", "curriculum.closing=2"], "random", True, 2),
        (["train.steps=9"], "none", False, None),
    ],
)
def test_the_preset_finds_the_amount_unless_it_is_given(keys, policy, finds, passes):
    config = load_config("select", ["data.path=.", "data.sources=.", *keys])
    assert (config.curriculum.policy, config.finds_amount) == (policy, finds)
    assert config.train.own_epochs == passes
    assert load_config(config.plain()) == config


def test_settings_that_held_the_own_passes_in_one_key_are_the_same_today():
    today = load_config("select", ["data.path=.", "data.sources=.", "train.amount=1"]).plain()
    stored = today | {"curriculum": today["curriculum"] | {"closing": 0}}
    assert run_settings(stored, {}) == today == load_config(stored).plain()


def test_a_policy_s_keys_do_no_harm_where_nothing_is_on_offer(selecting):
    keys = ["curriculum.policy=fixed", "curriculum.mixture={band 1: 1}", "curriculum.without=other"]
    assert prepare(selecting(*keys, "train.amount=0")).curriculum.policy == "none"


def test_a_given_amount_is_taken_whole_under_any_policy(selecting, tmp_path):
    run = train_here(selecting("selection.records=90", "curriculum.policy=reinforce"), tmp_path)
    assert run.read("result")["added"] == 90

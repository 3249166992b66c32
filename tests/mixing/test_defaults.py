"""Which pairs a run over sources trains on, when the user says little."""

import pytest

from ray_amcl import Trainer, UserError, load_config, prepare
from ray_amcl.api.local import train_here
from ray_amcl.curriculum.policies.base import start_policy
from ray_amcl.preparation.preparation import Preparation
from tests.tiny import STAND_IN, tiny_config

SORTED = "curriculum={attributes: [length], duration: 3, reward: agreement, policy: random}"


def shares(pool, *keys, sources="sources"):
    keys = [f"data.sources={pool / sources}", "train.steps=200", *keys]
    config = tiny_config(pool / "own", *keys, base=STAND_IN)
    (trainer := Trainer(config, prepare(config))).reset(0)
    policy = start_policy(trainer.prepared.curriculum, trainer.curricula(), 0)
    trainer.train(policy.act(None), config.train.steps)
    return {name: each["share"] for name, each in trainer.draws()[0]["sources"].items()}


@pytest.mark.parametrize(
    ("keys", "share"),
    [
        (["curriculum.policy=random"], 5 * 4 / 200),
        (["curriculum.policy=random", "curriculum.pools=likeness"], 5 * 4 / 200),
        (["curriculum.policy=fixed"], 5 * 4 / 200),
        ([SORTED], 5 * 4 / 200),
        (["curriculum.policy=random", "train.steps=3"], 1 / 3),
        (["curriculum.policy=random", "curriculum.closing=0"], 0),
        (["curriculum.policy=fixed", "curriculum.mixture=1,1,1"], 0),
    ],
)
def test_the_own_pairs_are_left_out_only_by_a_setting_that_says_so(pool, keys, share):
    assert shares(pool, *keys)["own"] == pytest.approx(share)


@pytest.mark.parametrize("steps", [1, 8])
def test_the_demo_with_sources_trains_on_the_own_pairs(pool, tmp_path, steps):
    keys = [f"data.sources={pool}/sources", f"train.steps={steps}", "model.hidden=8"]
    run = train_here(tiny_config(pool / "own", *keys, base="demo"), tmp_path)
    assert run.read("result")["sources"]["own"]["share"] == max(steps // 4, 1) / steps


def test_there_is_no_closing_stage_where_the_own_pairs_are_drawn_anyway(pool):
    others = f"data.sources={pool}/sources"
    for keys in ([], [others, "curriculum.policy=none"], [others, "curriculum.attributes=length"]):
        assert load_config("demo", keys).curriculum.closing == 0
    assert Preparation().check(tiny_config(pool / "own", SORTED)).closing == 0


@pytest.mark.parametrize(
    ("keys", "sources", "expected"),
    [
        (["curriculum.mixture={spoilt: 0.8, alike: 0.2}"], "sources", [0, 0.2, 0, 0.8]),
        (
            ["curriculum.mixture.own=1", "curriculum.mixture.foreign=3"],
            "sources",
            [0.25, 0, 0.75, 0],
        ),
        (["curriculum.mixture={alike: 1, own: 1}"], "sources/alike.jsonl", [0.5, 0.5]),
    ],
)
def test_a_mixture_by_name(pool, keys, sources, expected):
    found = shares(pool, "curriculum.policy=fixed", *keys, sources=sources)
    assert [*found.values()] == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(
    ("mixture", "message"),
    [
        ("{v1.2: 1}", r"weight for 'v1\.2', but the pools are: alike, foreign, spoilt\."),
        ("1,2", r"2 weight\(s\), but the pools are: alike, foreign, spoilt\."),
        ("{alike: 0}", "needs a weight above 0"),
        ("{alike: -1}", "alike needs a weight of 0 or more, not -1"),
    ],
)
def test_a_mistaken_mixture(pool, mixture, message):
    with pytest.raises(UserError, match=message):
        shares(pool, "curriculum.policy=fixed", f"curriculum.mixture={mixture}")

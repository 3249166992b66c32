"""The environment from plain settings, in this process. `tests/cluster/test_env.py` has Ray."""

import logging
import weakref
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ray_amcl import CurriculumEnv, Trainer, UserError, load_config, prepare
from ray_amcl.api.local import train_here
from tests.pretrained.networks import write_network
from tests.tiny import TINY, env_settings, episode
from tests.training.test_finding_the_amount import selecting  # noqa: F401


@pytest.mark.parametrize("action", ["weights", "discrete"])
def test_gymnasium_makes_and_accepts_it(corpus_file, action):
    env = gymnasium.make("ray_amcl.env:Curriculum-v0", **env_settings(corpus_file, action=action))
    check_env(env.unwrapped, skip_render_check=True)


def test_an_agent_takes_the_place_of_a_preset_s_policy(corpus_file, caplog):
    changes = [env_settings(corpus_file)["changes"], {"model": TINY["model"]}]
    with caplog.at_level(logging.WARNING, "ray_amcl"):
        env = CurriculumEnv({"config": "study", "changes": changes[0] | changes[1]})
    assert env.curricula == ["length", "specificity", "repetitiveness"]
    assert not caplog.records


def test_an_episode_is_the_run_under_the_same_mixture(corpus_file, tmp_path):
    settings = env_settings(corpus_file, action="discrete")
    steps = episode(CurriculumEnv(settings), lambda _: 1)
    fixed = {"curriculum.policy": "fixed", "curriculum.mixture": {"specificity": 1}}
    rounds = train_here(load_config(TINY, settings["changes"] | fixed), tmp_path).rounds()
    assert [info["metrics"] for *_, info in steps] == [line["metrics"] for line in rounds]
    chosen = {"length": 0, "specificity": 1, "repetitiveness": 0}
    assert [info["round"]["mixture"] for *_, info in steps] == [chosen] * 4


def test_an_episode_returns_the_whole_fall_in_loss(corpus_file):
    """Were the first round to earn nothing, an agent would gain by spoiling it."""
    env = CurriculumEnv(env_settings(corpus_file))
    steps = episode(env, lambda _: [3, 1, 0])
    assert list(steps[0][-1]["round"]["mixture"].values()) == [0.75, 0.25, 0]
    (fresh := Trainer(env.config, prepare(env.config))).reset(0)
    fall = fresh.validate().metrics["loss"] - steps[-1][-1]["metrics"]["loss"]
    assert sum(reward for _, reward, *_ in steps) == pytest.approx(fall)


def test_an_agent_takes_bands_of_a_heap_until_it_says_stop(selecting):  # noqa: F811
    env = CurriculumEnv({"config": selecting().plain(), "action": "discrete"})
    assert env.curricula == ["band 1", "band 2", "band 3", "band 4", "own"]
    supply, own_passes = env.timeline.supply, 30

    nothing = episode(env, lambda _: 4)
    assert nothing[-1][-1]["step"] == own_passes
    assert nothing[0][-1]["values"][0] > 0.5 == nothing[0][1]  # the value of stopping

    def two_bands(_):
        left = np.subtract(supply, env.scheduler.status.progress)
        return next((band for band in (1, 0) if left[band]), 4)

    steps = episode(env, two_bands)
    assert sum(info["drawn"] for *_, info in steps).tolist() == [*supply[:2], 0, 0, 0]
    assert steps[-1][-1]["step"] == own_passes + sum(supply[:2])
    assert [bool(reward) for _, reward, *_ in steps] == ["values" in info for *_, info in steps]
    assert all(seen in env.observation_space for seen, *_ in steps)


def test_a_frozen_policy_is_shown_the_probes_that_it_learnt_from(selecting, tmp_path):  # noqa: F811
    teacher = train_here(selecting("curriculum.policy=reinforce"), tmp_path / "teacher")
    keys = ["curriculum.policy=reinforce", f"curriculum.policy_from={teacher.path}"]
    pupil = train_here(selecting(*keys, "curriculum.frozen=true"), tmp_path / "pupil")
    assert pupil.rounds()[0]["decisions"][0] == teacher.rounds()[0]["decisions"][0]


@pytest.mark.parametrize("lora", [None, 2])
def test_an_episode_s_model_is_gone_before_the_next_is_made(corpus_file, tmp_path, lora):
    model = {"name": "pretrained", "path": str(write_network(tmp_path, "llama")), "lora": lora}
    base = {"model": model, "train": TINY["train"] | {"round_metrics": "needed", "average": 2}}
    env = CurriculumEnv(env_settings(corpus_file, config=base))
    env.reset()
    env.step([1, 0, 0])
    weights, make = [*map(weakref.ref, env.trainer.model.parameters())], env.trainer._new_model
    held = []
    env.trainer._new_model = lambda seed: (
        held.append(sum(w() is not None for w in weights)) or make(seed)
    )
    env.reset()
    assert held == [0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"resource": {"cpu": 1}}, "Did you mean resources"),
        ({"action": "box"}, "action: input should be 'weights' or 'discrete'"),
        ({"resources": {"gpu": 1.5}}, "whole numbers"),
        ({"changes": "train.steps=4"}, "changes: input should be a valid list"),
        ({"changes": ["data.path=nowhere"], "resources": {}}, "there is no file"),
        (Path("demo"), "takes settings"),
    ],
)
def test_wrong_settings_are_refused(settings, cause):
    with pytest.raises(UserError, match=cause):
        CurriculumEnv(settings)


def test_wrong_steps_are_refused(corpus_file):
    env = CurriculumEnv(env_settings(corpus_file, action="discrete"))
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    for wrong in (3, -1, 0.5, np.array([1, 0, 0])):
        with pytest.raises(UserError, match="a pool from 0 to 2"):
            env.step(wrong)

"""The environment with its trainer on an actor, and under RLlib's own algorithms."""

import os
import pickle
import pkgutil
import re
import subprocess
import sys
from functools import partial

import numpy as np
import psutil
import pytest
import torch
from ray.rllib.connectors.env_to_module import MeanStdFilter

from examples import rllib_algorithm
from ray_amcl import CurriculumEnv, UserError, freeze_policy, load_config, local_ray, prepare
from ray_amcl.api.local import train_here
from ray_amcl.cluster.session import environment
from ray_amcl.store import checkpoints
from tests.cluster.harness import REPO, as_a_user, finish, living, start, wait_for
from tests.tiny import TINY, env_settings, episode, write_yaml
from tests.training.test_finding_the_amount import selecting  # noqa: F401

long = partial(pytest.param, marks=pytest.mark.long)


@pytest.fixture(scope="module", autouse=True)
def running_ray(tmp_path_factory):
    results = str(tmp_path_factory.mktemp("ray_results"))
    with environment({"PYTHONPATH": str(REPO)}), local_ray(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", results)
        yield


def algorithm_on(settings, name="PPO", runners=0):
    """Its config. The seed is the first episode's too."""
    config = pkgutil.resolve_name(f"ray.rllib.algorithms.{name.lower()}:{name}Config")()
    return (
        config.environment(CurriculumEnv, env_config=settings)
        .env_runners(num_env_runners=runners)
        .debugging(seed=0)
    )


def frozen_run(settings, path, *keys):
    layer = {"curriculum.policy": "rllib", "curriculum.policy_from": str(path)}
    base = {"base": {"base": settings["config"], **settings.get("changes", {})}, **layer}
    return load_config(base, keys)


def test_an_actor_gives_the_same_numbers_and_ends_with_close(corpus_file):
    settings = env_settings(corpus_file)
    remote = CurriculumEnv(settings | {"resources": {"cpu": 1, "gpu": 0}})
    actor = psutil.Process(remote.trainer._actors.call(lambda _: os.getpid()))
    here, there = (
        episode(env, lambda seen: seen[1:4]) for env in (CurriculumEnv(settings), remote)
    )
    np.testing.assert_equal(there, here)
    remote.close()
    remote.close()
    wait_for(lambda: not living([actor]), "the actor to end", 60)
    with pytest.raises(UserError, match="has been closed"):
        remote.reset()


@pytest.mark.parametrize(
    ("name", "action", "job"),
    [
        ("DQN", "discrete", "papers"),
        ("PPO", "weights", "select"),
        long("PPO", "discrete", "papers"),
        long("PPO", "weights", "select by loss"),
        long("SAC", "weights", "papers"),
        long("APPO", "weights", "papers"),
        long("IMPALA", "discrete", "papers"),
    ],
)
def test_a_frozen_policy_trains_as_its_algorithm_does(
    name, action, job, corpus_file, request, tmp_path, monkeypatch
):
    settings = env_settings(corpus_file, action=action)
    if job != "papers":
        by_loss = ["curriculum.reward=loss", "curriculum.decide_every=7"] * ("loss" in job)
        config = request.getfixturevalue("selecting")("train.patience=null", *by_loss)
        settings = {"config": config.plain(), "action": action}
    algorithm = algorithm_on(settings, name).build_algo()
    with torch.no_grad():  # a policy that heeds its observation, with no wait for it to learn
        for each in algorithm.get_module().parameters():
            each.normal_(std=each.shape[-1] ** -0.5)
    freeze_policy(algorithm, tmp_path / "learnt.pt")
    (theirs,) = algorithm.env_runner.sample(num_episodes=1, explore=False)
    algorithm.stop()

    monkeypatch.setattr(pickle, "Unpickler", None)  # which torch.load uses, unless weights_only
    run = train_here(frozen_run(settings, tmp_path / "learnt.pt"), tmp_path / "run")
    rounds = [info for info in theirs.get_infos() if "round" in info]
    assert [line["metrics"] for line in run.rounds()] == [info["metrics"] for info in rounds]
    for line, info in zip(run.rounds(), rounds, strict=True):
        assert line["mixture"] == pytest.approx(info["round"]["mixture"])
    assert np.ptp(list(rounds[0]["round"]["mixture"].values())) > 0


def test_what_would_act_otherwise_once_frozen_is_refused(corpus_file, tmp_path):
    settings, path = env_settings(corpus_file), tmp_path / "learnt.pt"
    filtered = algorithm_on(settings).env_runners(
        env_to_module_connector=lambda *_: MeanStdFilter()
    )
    recurrent = algorithm_on(settings).rl_module(model_config={"use_lstm": True})
    for config, cause in ((filtered, "A connector"), (recurrent, "LSTM")):
        with pytest.raises(UserError, match=cause):
            freeze_policy(config.build_algo(), path)

    algorithm = algorithm_on(settings).build_algo()
    freeze_policy(algorithm, path)
    unlike = {
        "curriculum.attributes=length": "holds rllib over",
        "curriculum.policy_from=null": "needs",
    }
    for key, cause in (unlike | {"train.round_metrics=needed": "observed 13 metrics"}).items():
        with pytest.raises(UserError, match=cause):
            prepare(frozen_run(settings, path, key))

    train_here(config := frozen_run(settings, path), tmp_path / "run")
    saved = checkpoints.load(path)
    checkpoints.save(path, saved | {"learnt": saved["learnt"] | {"module": "builtins:dict"}})
    with pytest.raises(UserError, match=r"curriculum\.policy_from is not what it was trained on"):
        train_here(config, tmp_path / "run")
    with pytest.raises(UserError, match="unknown module"):
        train_here(config, tmp_path / "another")


def test_the_example_trains_ppo(corpus_file, capsys):
    small = ["model.hidden=8", "train.steps=8", "train.validate_every=1"]
    rllib_algorithm.main([f"data.path={corpus_file}", *small])
    printed = capsys.readouterr().out
    assert float(re.search(r"iteration 1: validation loss fell by (\S+)", printed)[1]) > 0


@pytest.mark.long
def test_a_policy_from_remote_runners_is_an_arm_of_a_sweep(corpus_file, tmp_path):
    settings, path = env_settings(corpus_file, resources={"cpu": 0.5}), tmp_path / "learnt.pt"
    config = algorithm_on(settings, runners=1)
    algorithm = config.training(train_batch_size_per_learner=8, minibatch_size=8).build_algo()
    algorithm.train()
    freeze_policy(algorithm, path)
    learnt = algorithm.learner_group.get_weights()["default_policy"]
    algorithm.stop()
    for name, weights in checkpoints.load(path)["learnt"]["weights"].items():
        np.testing.assert_array_equal(weights, learnt[name])

    arms = {
        "random": {"curriculum.policy": "random"},
        "anti": {"curriculum.policy": "random", "curriculum.order": "hard_first"},
        "ppo": {"curriculum.policy": "rllib", "curriculum.policy_from": str(path)},
    }
    sweep = {"base": {"base": TINY, **settings["changes"]}, "arms": arms, "seeds": [0]}
    words = [
        write_yaml(tmp_path / "sweep.yaml", sweep),
        "resources.cpu=2",
        "--out",
        tmp_path / "out",
    ]
    finish(start("sweep", *words, log=tmp_path / "log"), tmp_path / "log")
    assert "a frozen RLlib policy" in (tmp_path / "out/report.html").read_text()


@pytest.mark.long
def test_without_a_ray_it_starts_one_on_loopback_for_as_long_as_any_needs_it(corpus_file):
    program = f"""
import gymnasium
from ray_amcl import RemoteTrainer, freeze_policy

settings = {env_settings(corpus_file, resources={"cpu": 0.5})}
first, second = (gymnasium.make("ray_amcl.env:Curriculum-v0", **settings) for _ in range(2))
import ray
assert ray.util.get_node_ip_address() == "127.0.0.1"
first.close()
second.reset(seed=0)
second.close()
assert not ray.is_initialized()
"""
    subprocess.run([sys.executable, "-c", program], env=as_a_user(), check=True)

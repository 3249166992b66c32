"""A run and a user's loop, as a policy sees them."""

from typing import ClassVar

import numpy as np
import pytest

from ray_amcl import CurriculumSampler, Policy, UserError, check_policy
from ray_amcl.api.checks import ConformanceError, check_pool
from ray_amcl.api.local import train_here
from ray_amcl.config.curriculum import POLICIES
from ray_amcl.curriculum.pools import Pool
from tests.tiny import tiny_config

SCORES = {"length": np.arange(50), "specificity": -np.arange(50)}


class Recording(Policy):
    heard: ClassVar[list] = []

    def act(self, observation):
        return np.array([6.0, 2.0])

    def observe(self, outcome):
        self.heard.append((outcome.drawn.sum(), outcome.reward))


class Forgetful(Policy):
    turn = 0

    def act(self, observation):
        self.turn += 1
        return np.eye(self.curricula)[self.turn % 2]


class Negative(Policy):
    def act(self, observation):
        return -np.ones(self.curricula)


def run_of(corpus, out, rate=0.05, **curriculum):
    Recording.heard.clear()
    keys = {"policy": f"{__name__}:Recording", "attributes": "length,specificity", "duration": 5}
    words = (f"curriculum.{key}={value}" for key, value in (keys | curriculum).items())
    return train_here(tiny_config(corpus, f"model.learning_rate={rate}", *words), out).rounds()


@pytest.mark.parametrize(("reward", "silent"), [("loss", 1), ("bleu", 1), ("ratio", 2)])
def test_a_policy_hears_only_real_rewards(corpus_file, tmp_path, reward, silent):
    # At a low rate the replies stand still, and the ratio has no divisor.
    rounds = run_of(corpus_file, tmp_path, rate=0.2, reward=reward, decide_every=2)
    assert [line["rewarded"] for line in rounds] == [False] * silent + [True] * (4 - silent)
    expected = [each for line in rounds[silent:] for each in [(2, None), (1, line["reward"])]]
    assert Recording.heard == expected


def test_weights_are_scaled_alike_in_both_loops(corpus_file, tmp_path):
    sampler = CurriculumSampler(
        SCORES, steps=3, batch_size=2, start=1, policy=f"{__name__}:Recording"
    )
    assert len(list(sampler)) == 3
    shares = {"length": 0.75, "specificity": 0.25}
    assert sampler.mixture == run_of(corpus_file, tmp_path)[0]["mixture"] == shares


def test_batches_before_the_curricula_begin_are_no_curriculums(corpus_file, tmp_path):
    rounds = run_of(corpus_file, tmp_path, begin=1 / 3, policy="fixed", mixture="0,1")
    drawn = [{"length": 0, "specificity": 3 - n, "shuffled": n} for n in (3, 1, 0, 0)]
    assert [line["drawn"] for line in rounds] == drawn
    assert rounds[1]["mixture"] == pytest.approx({name: n / 3 for name, n in drawn[1].items()})

    settings = {"begin": 1 / 3, "policy": "fixed", "mixture": [0, 1], "start": 1}
    sampler, told = CurriculumSampler(SCORES, steps=12, batch_size=2, **settings), []
    for _ in sampler:
        sampler.step()
        if sampler.trained % 3 == 0:
            told.append(sampler.feedback(1.0)["drawn"])
    assert told == drawn


@pytest.mark.parametrize("policy", sorted(POLICIES.keys() - {"rllib"}))
def test_every_policy_passes_its_check(policy):
    check_policy(policy)


def test_the_checks_find_faults():
    with pytest.raises(ConformanceError, match="does not resume"):
        check_policy(Forgetful)
    with pytest.raises(UserError, match="3 weights of 0 or more"):
        check_policy(Negative)
    with pytest.raises(ConformanceError, match="one twice"):
        check_pool(Pool("twice", np.array([1, 1])), 5, 1)
    with pytest.raises(ConformanceError, match="invents"):
        check_pool(Pool("beyond", np.array([7])), 5, 1)

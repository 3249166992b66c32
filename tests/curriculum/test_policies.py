import numpy as np
import pytest

from ray_amcl.config.curriculum import POLICIES, CurriculumConfig
from ray_amcl.curriculum.policies.bandit import share_weight
from ray_amcl.curriculum.policies.base import Outcome, advantage, make_policy
from ray_amcl.store.checkpoints import from_bytes, to_bytes
from tests.stand_in import share_of_best


def policy_of(name, **settings):
    return make_policy(
        CurriculumConfig(policy=name, attributes=["a", "b", "c"], **settings), 3, 4, seed=0
    )


def play(policy, rounds, seed):
    """Rounds of two decisions each."""
    rng, mixtures = np.random.default_rng(seed), []
    for decision in range(2 * rounds):
        observation = rng.random(4, np.float32)
        mixtures.append(policy.act(observation).tolist())
        drawn = rng.multinomial(5, policy.commit(np.array(mixtures[-1])))
        policy.observe(Outcome(drawn, rng.normal() if decision % 2 else None, observation))
    return mixtures


@pytest.mark.parametrize(
    "name", ["reinforce", pytest.param("ppo", marks=pytest.mark.long), "bandit"]
)
def test_at_its_defaults_it_finds_the_best_curriculum(name):
    last_ten = [
        np.mean(share_of_best(seed, **{"curriculum.policy": name})[-10:]) for seed in range(10)
    ]
    assert sum(share > 0.6 for share in last_ten) >= 9, last_ten


def test_reinforce_finds_it_when_deciding_every_batch():
    assert share_of_best(0, **{"curriculum.decide_every": 1, "train.validate_every": 10})[-1] > 0.6


def test_the_released_learning_rate_does_not():
    assert share_of_best(0, **{"curriculum.learning_rate": 1e-4})[-1] < 0.3


@pytest.mark.parametrize("name", sorted(POLICIES.keys() - {"rllib"}))
def test_a_restored_policy_goes_on_bit_for_bit(name):
    first, second = policy_of(name), policy_of(name)
    play(first, 6, seed=1)
    second.load_state_dict(from_bytes(to_bytes(first.state_dict())))
    mixtures = play(first, 7, seed=2)
    assert mixtures == play(second, 7, seed=2)
    assert np.sum(mixtures, 1) == pytest.approx(1)


def test_fixed_and_random_mixtures():
    assert play(policy_of("fixed", mixture=[2, 0, 6]), 1, 0) == [[0.25, 0, 0.75]] * 2
    assert play(policy_of("random", mixture=[2, 0, 6]), 1, 0) == [[1 / 3] * 3] * 2


def test_advantage_by_hand():
    assert advantage(3, []) == 0
    assert advantage(3, [1, 2, 3, 1000]) == (2 - 1) / 4
    assert advantage(3, [9] * 5 + [0] * 10) == 1


def test_exp3s_sharing_by_hand():
    shared = np.exp(share_weight(np.log([8.0, 1.0, 1.0]), alpha=0.5))
    assert shared == pytest.approx([0.4 + 0.05, 0.05 + 0.225, 0.05 + 0.225])


def test_a_bandit_that_learns_on_keeps_what_it_was_taught():
    teacher, pupil = policy_of("bandit"), policy_of("bandit")
    for turn in range(90):
        teacher.act(np.zeros(4))
        teacher.observe(Outcome(np.eye(3)[turn % 3], float(turn % 3 == 0), np.zeros(4)))
    pupil.adopt(from_bytes(to_bytes(teacher.learnt())))
    taught = pupil.act(np.zeros(4))
    assert taught[0] > 0.8
    for _ in range(5):
        pupil.observe(Outcome(np.eye(3)[0], 0.0, np.zeros(4)))  # a reward that says nothing
    assert pupil.act(np.zeros(4)) == pytest.approx(taught, abs=0.1)


def test_eq_4_as_printed_is_the_reward_times_each_batchs_score():
    policy = policy_of("reinforce", advantage="raw", entropy_bonus=0)
    policy.act(np.zeros(4, np.float32))
    policy.observe(Outcome(np.array([6, 0, 3]), 2.5, np.zeros(4, np.float32)))
    # From an even mixture, the gradient of Σ log π(aₜ) in the logits is the counts less their mean.
    assert (-policy.network[-1].bias.grad).tolist() == pytest.approx([7.5, -7.5, 0], abs=1e-5)

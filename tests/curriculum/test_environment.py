import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ray_amcl import CurriculumEnv
from ray_amcl.config.curriculum import reward_kind
from ray_amcl.config.loading import load_config
from ray_amcl.curriculum.status import Reward, Status, Validation, observe
from tests.stand_in import StandInTrainer
from tests.tiny import tiny_trainer


def stand_in_env(**overrides):
    env = CurriculumEnv(
        StandInTrainer(steps=25), load_config({"train.validate_every": 10}, overrides)
    )
    env.reset(seed=0)
    return env


def rewards(kind, scores, judged=None):
    reward = Reward(reward_kind(kind))
    return [
        reward(Validation({"loss": 2 * s}, [s], judged is None or judged[i]))
        for i, s in enumerate(scores)
    ]


def test_gymnasium_accepts_it_over_a_real_trainer(corpus_file):
    trainer = tiny_trainer(corpus_file, "curriculum.policy=random")
    check_env(CurriculumEnv(trainer, trainer.config), skip_render_check=True)


@pytest.mark.parametrize(
    ("decide_every", "steps"),
    [(None, [10, 20, 25]), (4, [4, 8, 10, 14, 18, 20, 24, 25]), (1, list(range(1, 26)))],
)
def test_decisions_fit_into_rounds(decide_every, steps):
    env = stand_in_env(**{"curriculum.decide_every": decide_every, "curriculum.reward": "gain"})
    results = [env.step(np.ones(5)) for _ in steps]
    assert [info["step"] for *_, info in results] == steps
    assert [info["step"] for *_, info in results if "metrics" in info] == [10, 20, 25]
    assert [info["step"] for _, reward, _, _, info in results if reward] == [10, 20, 25]
    assert [over for _, _, over, _, _ in results] == [False] * (len(steps) - 1) + [True]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.ones(5))


def test_the_action_is_a_mixture():
    env = stand_in_env()
    assert env.step(np.array([0, 0, 0.2, 0, 0]))[4]["drawn"].tolist() == [0, 0, 10, 0, 0]
    assert np.count_nonzero(env.step(np.zeros(5))[4]["drawn"]) > 1
    for wrong in (np.ones(4), -np.ones(5), np.full(5, np.nan)):
        with pytest.raises(ValueError, match="5 weights"):
            env.step(wrong)


def test_the_observation_by_hand():
    status = Status(step=20, mean_loss=5.0, loss=40.0, margin=-0.5, progress=[15, 5], drawn=[1, 0])
    seen = observe(status, Validation({"loss": 3.0}, [0.7] * 13), steps=100)
    assert seen.tolist() == pytest.approx([0.2, 0.5, 1, 0.3, 0.25, *[0.7] * 13, 0.15, 0.05])


def test_the_three_rewards_by_hand():
    assert rewards("gain", [1, 3, 4]) == [None, 2, 1]
    assert rewards("loss", [4, 3, 3.5]) == [None, 2, -1]
    scores = [1, 3, 4, 4, 5, 50, -950]
    assert rewards("ratio", scores) == [None, None, -0.5, -1, None, 10, -10]
    assert rewards("ratio", [9, 8, 6])[-1] == 1  # the paper's flaw: getting worse faster pays


def test_the_jump_between_phases_earns_nothing():
    assert rewards("gain", [1, 2, 9, 10], judged=[False, False, True, True]) == [
        None,
        None,
        None,
        1,
    ]

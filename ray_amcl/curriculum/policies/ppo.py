"""PPO by RLlib's own Learner and RLModule, in our loop.

A whole `Algorithm` does not fit an episode that is one training run: it copies the environment,
steps past the end, and resets on restore. The Learner does, and needs no `ray.init()`.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID, Columns
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from scipy.special import softmax

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.curriculum.policies.base import Outcome, Policy
from ray_amcl.seeds import derive

LEARNING_RATE = 1e-3  # RLlib's 5e-5 barely moves a policy in the rounds that a run has
ROUNDS_AN_UPDATE = 4
EPOCHS = 8
_OUTPUTS = (Columns.ACTION_LOGP, Columns.ACTION_DIST_INPUTS)


class Ppo(Policy):
    """Draws logits from a Gaussian. Their softmax is the mixture: clipping would give zeros."""

    def __init__(self, config: CurriculumConfig, curricula: int, features: int, seed: int) -> None:
        super().__init__(config, curricula, features, seed)
        self._spaces = (
            Box(0, 1, (features,), np.float32),
            Box(-np.inf, np.inf, (curricula,), np.float32),
        )
        settings = (
            PPOConfig()
            .environment(
                observation_space=self._spaces[0],
                action_space=self._spaces[1],
                normalize_actions=False,
            )
            .learners(num_learners=0)
            .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[128, 64], free_log_std=True))
            .training(
                lr=config.learning_rate or LEARNING_RATE,
                entropy_coeff=config.entropy_bonus,
                gamma=0.0,  # as in Eq. 4, a decision is credited with its own round's reward
                use_kl_loss=False,  # the Learner does not save that loss's coefficient
            )
        )
        # Not through RLlib's own seed, which reseeds the whole process.
        with torch.random.fork_rng(devices=[]), without_deprecations():
            torch.default_generator.manual_seed(derive(seed, "policy weights"))
            self.learner = settings.build_learner(spaces={DEFAULT_MODULE_ID: self._spaces})
        self.module = self.learner.module[DEFAULT_MODULE_ID]
        self._rewards: list[float] = []
        self._decisions: list[dict[str, Any]] = []  # since the last update

    def act(self, observation: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            outputs = self.module.forward_exploration(
                {Columns.OBS: torch.tensor(observation)[None]}
            )
        inputs = outputs[Columns.ACTION_DIST_INPUTS]
        mean, log_spread = inputs[0].chunk(2)
        action = mean + log_spread.exp() * torch.tensor(
            self.rng.standard_normal(self.curricula, np.float32)
        )
        log_p = self.module.get_exploration_action_dist_cls().from_logits(inputs).logp(action[None])
        self._decision = {
            Columns.OBS: torch.tensor(observation),
            Columns.ACTIONS: action,
            Columns.ACTION_LOGP: log_p[0],
            Columns.ACTION_DIST_INPUTS: inputs[0],
        }
        return softmax(action.double().numpy() + self.prior)

    def observe(self, outcome: Outcome) -> None:
        self._decisions.append(self._decision)
        if outcome.reward is None:
            return
        for decision in self._decisions:
            decision.setdefault(Columns.REWARDS, self._advantage(outcome.reward, self._rewards))
        self._rewards.append(outcome.reward)
        if len(self._rewards) % ROUNDS_AN_UPDATE == 0:
            episode = self._episode(outcome.observation)
            self.learner.update(
                episodes=[episode], num_epochs=EPOCHS, shuffle_batch_per_epoch=False
            )
            self._decisions = []

    def _episode(self, last_observation: np.ndarray) -> SingleAgentEpisode:
        def column(name: str) -> list[np.ndarray]:
            return [np.asarray(decision[name], np.float32) for decision in self._decisions]

        episode = SingleAgentEpisode(
            observations=[*column(Columns.OBS), last_observation],
            actions=column(Columns.ACTIONS),
            rewards=column(Columns.REWARDS),
            extra_model_outputs={name: column(name) for name in _OUTPUTS},
            observation_space=self._spaces[0],
            action_space=self._spaces[1],
            len_lookback_buffer=0,
        )
        return episode.to_numpy()

    def learnt(self) -> dict[str, Any]:
        return dict(self.module.state_dict())

    def adopt(self, learnt: Mapping[str, Any]) -> None:
        self.module.load_state_dict(learnt)

    def state_dict(self) -> dict[str, Any]:
        # Not the Learner's `get_state`, which holds NumPy arrays that only pickle could load.
        return super().state_dict() | {
            "optimiser": self.learner.get_optimizer().state_dict(),
            "rewards": list(self._rewards),
            "decisions": [dict(each) for each in self._decisions],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.learner.get_optimizer().load_state_dict(state["optimiser"])
        self._rewards, self._decisions = list(state["rewards"]), list(state["decisions"])


@contextmanager
def without_deprecations() -> Iterator[None]:
    """Building any RLModule warns of a deprecated class, which RLlib itself is the one to use."""
    logger = logging.getLogger("ray._common.deprecation")
    was, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was

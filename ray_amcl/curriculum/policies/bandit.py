"""Exp3.S, the bandit that Graves et al. (2017) schedule a curriculum with.

Under `agreement` it is told every arm's value, needs no exploring, and is exponential weights.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.curriculum.policies.base import SHARPNESS, Outcome, Policy

LEARNING_RATE = 0.15  # η. Theirs, 1e-3, is for a reward after every batch
EXPLORATION = 0.05  # ε, as theirs
FORGETTING = 0.2  # under `agreement`, the weight of the latest values in their running mean


class Bandit(Policy):
    """Ignores the observation, and chooses a single curriculum at each decision."""

    def __init__(self, config: CurriculumConfig, curricula: int, features: int, seed: int) -> None:
        super().__init__(config, curricula, features, seed)
        self._weights = np.zeros(curricula)  # logarithms
        self._updates = 0  # saved with the weights, or a new run's large α would erase them
        self._rewards: list[float] = []
        self._drawn = np.zeros(curricula)

    def act(self, observation: np.ndarray) -> np.ndarray:
        shares = softmax(self._weights + self.prior)
        if self.config.reward_kind.probes:
            return shares
        self._mixture = (1 - EXPLORATION) * shares + EXPLORATION / self.curricula
        return self._mixture

    def commit(self, mixture: np.ndarray) -> np.ndarray:
        if self.config.reward_kind.probes:
            return mixture
        return np.eye(self.curricula)[self.rng.choice(self.curricula, p=mixture)]

    def observe_values(self, values: np.ndarray, outcome: Outcome) -> None:
        self._updates += 1
        rate = max(min(self.config.learning_rate or FORGETTING, 1), 1 / (self._updates + 1))
        self._weights = (1 - rate) * self._weights + rate * SHARPNESS * values

    def observe(self, outcome: Outcome) -> None:
        self._drawn += outcome.drawn
        if outcome.reward is None:
            return
        estimate = (
            self._advantage(outcome.reward, self._rewards)
            * self._drawn
            / self._drawn.sum()
            / self._mixture
        )
        self._rewards.append(outcome.reward)
        self._updates += 1
        self._drawn = np.zeros(self.curricula)
        if self.curricula > 1:
            raised = self._weights + (self.config.learning_rate or LEARNING_RATE) * estimate
            self._weights = share_weight(raised, 1 / (self._updates + 1))

    def learnt(self) -> dict[str, Any]:
        return {"weights": self._weights.tolist(), "updates": self._updates}

    def adopt(self, learnt: Mapping[str, Any]) -> None:
        self._weights, self._updates = np.array(learnt["weights"]), learnt["updates"]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"rewards": list(self._rewards)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._rewards = list(state["rewards"])


def share_weight(weights: np.ndarray, alpha: float) -> np.ndarray:
    """The S in Exp3.S: each arm gives the others `alpha` of its weight, so any can come back."""
    shares = np.exp(weights - logsumexp(weights))
    return np.log((1 - alpha) * shares + alpha * (1 - shares) / (len(shares) - 1))

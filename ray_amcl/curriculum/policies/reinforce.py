"""Cai et al.'s scheduler: a small network, trained by REINFORCE once a round."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.curriculum.policies.base import SHARPNESS, Outcome, Policy
from ray_amcl.seeds import derive

# Set on a stand-in task with a known best curriculum. The released 1e-4 moves nothing in a run.
LEARNING_RATE = 3e-3
STEPS_A_PROBE = 3  # of Adam, so that it follows the probes about as fast as the bandit does


class Reinforce(Policy):
    def __init__(self, config: CurriculumConfig, curricula: int, features: int, seed: int) -> None:
        super().__init__(config, curricula, features, seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive(seed, "policy weights"))
            last = nn.Linear(64, curricula)
            self.network = nn.Sequential(
                nn.Linear(features, 128), nn.Tanh(), nn.Linear(128, 64), nn.Tanh(), last
            )
        # It starts as the random policy, so any difference from that one was learnt.
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        rate = config.learning_rate or LEARNING_RATE
        self.optimiser = torch.optim.Adam(self.network.parameters(), rate)
        self._rewards: list[float] = []
        self._round: list[tuple[np.ndarray, np.ndarray]] = []

    def act(self, observation: np.ndarray) -> np.ndarray:
        self._observation = observation
        with torch.no_grad():
            return self._logits(torch.tensor(observation)).double().softmax(0).numpy()

    def observe(self, outcome: Outcome) -> None:
        self._round.append((self._observation, outcome.drawn))
        if outcome.reward is None:
            return
        states, drawn = (torch.tensor(np.stack(each)) for each in zip(*self._round, strict=True))
        log_p = self._logits(states).log_softmax(1)  # [decisions, curricula]
        # Eq. 4: every batch of the round is an action, and earns the round's reward. The sum of
        # Γ such terms has the spread of √Γ, divided out so that Γ doesn't retune the bonus.
        score = (drawn * log_p).sum() / (
            1 if self.config.advantage == "raw" else drawn.sum().sqrt()
        )
        entropy = -(log_p.exp() * log_p).sum(1).mean()
        objective = self._advantage(outcome.reward, self._rewards) * score
        self.optimiser.zero_grad()
        (-objective - self.config.entropy_bonus * entropy).backward()
        self.optimiser.step()
        self._rewards.append(outcome.reward)
        self._round.clear()

    def observe_values(self, values: np.ndarray, outcome: Outcome) -> None:
        """With every action's value known, Eq. 4's expectation is exact. A KL to the prior takes
        the place of the entropy bonus, and puts the best mixture where the bandit's is."""
        best = torch.tensor(self.prior + SHARPNESS * values).float().log_softmax(0)
        for _ in range(STEPS_A_PROBE):
            log_p = self._logits(torch.tensor(outcome.observation)).log_softmax(0)
            self.optimiser.zero_grad()
            (log_p.exp() * (log_p - best)).sum().backward()
            self.optimiser.step()

    def _logits(self, observations: torch.Tensor) -> torch.Tensor:
        return self.network(observations) + torch.tensor(self.prior).float()

    def learnt(self) -> dict[str, Any]:
        return dict(self.network.state_dict())

    def adopt(self, learnt: Mapping[str, Any]) -> None:
        self.network.load_state_dict(learnt)

    def state_dict(self) -> dict[str, Any]:
        own = {"optimiser": self.optimiser.state_dict(), "rewards": list(self._rewards)}
        return super().state_dict() | own

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.optimiser.load_state_dict(state["optimiser"])
        self._rewards = list(state["rewards"])

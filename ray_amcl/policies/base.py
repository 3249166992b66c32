"""What the loop of a run asks of a policy."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ray_amcl.config.curriculum import POLICIES, CurriculumConfig
from ray_amcl.plugins import resolve
from ray_amcl.seeds import generator


class Outcome(NamedTuple):
    """What came of the last decision."""

    drawn: np.ndarray  # [curricula] batches that came from each
    reward: float | None  # None within a round, and 0.0 where a round has nothing to compare with
    observation: np.ndarray  # the next one


class Policy:
    """`act` and `observe` alternate. State is tensors and plain values, and chance is `rng`."""

    def __init__(self, config: CurriculumConfig, curricula: int, features: int, seed: int) -> None:
        self.config, self.curricula, self.features = config, curricula, features
        self.rng = generator(seed, "policy")

    def act(self, observation: np.ndarray) -> np.ndarray:
        """[features] to a mixture [curricula] that sums to 1."""
        raise NotImplementedError

    def commit(self, mixture: np.ndarray) -> np.ndarray:
        """The environment's action: by default, each batch is drawn by the mixture."""
        return mixture

    def observe(self, outcome: Outcome) -> None:
        """Learn. Not called for a frozen policy, nor for rounds before `curriculum.begin`."""

    def learnt(self) -> dict[str, Any]:
        """What another run can start from."""
        return {}

    def adopt(self, learnt: Mapping[str, Any]) -> None:
        """Start from what another run's `learnt` gave."""

    def state_dict(self) -> dict[str, Any]:
        """All that it takes to go on from the end of a round."""
        return {"rng": self.rng.bit_generator.state, "learnt": self.learnt()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.adopt(state["learnt"])


def make_policy(config: CurriculumConfig, curricula: int, features: int, seed: int) -> Policy:
    return resolve("policy", config.policy, POLICIES)(config, curricula, features, seed)

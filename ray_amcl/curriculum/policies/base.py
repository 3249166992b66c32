"""What the scheduler asks of a policy, the two that learn nothing, and a run's `policy.pt`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ray_amcl.config.curriculum import POLICIES, CurriculumConfig
from ray_amcl.curriculum.status import features
from ray_amcl.errors import UserError
from ray_amcl.plugins import resolve
from ray_amcl.seeds import generator
from ray_amcl.store import checkpoints

SHARPNESS = 2  # under `agreement`, a pool's share grows as exp(this × its value)
WINDOW = 10  # the latest rewards that a new one is ranked among; a run has only tens
FILE = "policy.pt"


class Outcome(NamedTuple):
    """What came of the last decision."""

    drawn: np.ndarray  # [curricula] batches that came from each
    reward: float | None  # None within a round
    observation: np.ndarray  # the next one


class Policy:
    """`act` and `observe` alternate. State is tensors and plain values. Draw only from `rng`."""

    def __init__(self, config: CurriculumConfig, curricula: int, features: int, seed: int) -> None:
        self.config, self.curricula, self.features = config, curricula, features
        self.rng = generator(seed, "policy")
        self.prior = np.zeros(curricula)  # logits to start from: by size, or by the cut

    def act(self, observation: np.ndarray) -> np.ndarray:
        """[features] to a weight for each curriculum. They are scaled to sum to 1."""
        raise NotImplementedError

    def commit(self, mixture: np.ndarray) -> np.ndarray:
        """The environment's action: by default, each batch is drawn by the mixture."""
        return mixture

    def observe(self, outcome: Outcome) -> None:
        """Learn. Not called if frozen, before `curriculum.begin`, or in a round with no reward."""

    def observe_values(self, values: np.ndarray, outcome: Outcome) -> None:
        """Under `agreement`: learn from a value for each pool, or as here from the mixture's."""
        self.observe(outcome)

    def _advantage(self, reward: float, earlier: Sequence[float]) -> float:
        return reward if self.config.advantage == "raw" else advantage(reward, earlier)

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


class Uniform(Policy):
    """Cai et al.'s random policy: each batch comes from any curriculum alike."""

    def act(self, observation: np.ndarray) -> np.ndarray:
        return np.full(self.curricula, 1 / self.curricula)


class Fixed(Policy):
    """The mixture of `curriculum.mixture`, throughout."""

    def act(self, observation: np.ndarray) -> np.ndarray:
        weights = np.array(self.config.mixture or [1.0] * self.curricula)
        return weights / weights.sum()


def advantage(reward: float, earlier: Sequence[float]) -> float:
    """Where `reward` ranks among the latest ones, from -1 (below all) to 1 (above all).

    Rewards shrink by orders of magnitude as training slows, and the ratio of Eq. 3 has wild
    outliers. A rank is a baseline that neither upsets (Graves et al. 2017 also scale by quantiles).
    """
    recent = np.array(earlier[-WINDOW:])
    return float(np.sign(reward - recent).mean()) if len(recent) else 0.0


def save_policy(folder: Path, policy: Policy, curricula: list[str]) -> None:
    if learnt := policy.learnt():
        write_policy(folder / FILE, policy.config, curricula, learnt)


def write_policy(
    path: Path, config: CurriculumConfig, curricula: list[str], learnt: dict[str, Any]
) -> None:
    state = {"policy": config.policy, "curricula": curricula, "learnt": learnt}
    checkpoints.save(path, state | {"agreement": config.reward_kind.probes})


def start_policy(
    config: CurriculumConfig, curricula: list[str], seed: int, prior: Sequence[float] = ()
) -> Policy:
    if weights := config.weights(curricula):  # a policy knows its pools by place, not by name
        config = config.model_copy(update={"mixture": weights})
    count = len(curricula)
    policy = make_policy(config, count, features(count, config.reward_kind), seed)
    if len(prior):
        policy.prior = np.array(prior)
    if config.policy_from and config.policy != "none":
        policy.adopt(read_policy(config, curricula))
    return policy


def policy_file(config: CurriculumConfig) -> Path:
    path = Path(str(config.policy_from))
    path = path / FILE if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"curriculum.policy_from: there is no saved policy at {path}.")
    return path


def read_policy(config: CurriculumConfig, curricula: list[str]) -> dict[str, Any]:
    saved = checkpoints.load(path := policy_file(config))
    if (saved.get("policy"), saved.get("curricula")) != (config.policy, curricula):
        raise UserError(
            f"curriculum.policy_from: {path} holds {saved.get('policy')} over "
            f"{saved.get('curricula')}, but this run has {config.policy} over {curricula}."
        )
    if saved["agreement"] != config.reward_kind.probes:
        raise UserError(
            f"curriculum.policy_from: of {path} and this run, one has reward=agreement."
        )
    return saved["learnt"]

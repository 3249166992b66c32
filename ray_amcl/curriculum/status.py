"""The learning status: what a trainer reports, and the observation and reward made of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ray_amcl.config.curriculum import RewardKind
from ray_amcl.config.metrics import REPLY_METRICS, metric_named
from ray_amcl.curriculum.timeline import Timeline

RATIO_LIMIT = 10.0  # on the reward of Eq. 3, as in Cai et al.'s released code


class Status(NamedTuple):
    """After some batches."""

    step: int  # batches so far
    mean_loss: float  # of all of them
    loss: float  # of the last one
    margin: float  # likewise
    progress: Sequence[float]  # [curricula] ϱ
    drawn: Sequence[float]  # [curricula] of the batches just run


class Validation(NamedTuple):
    metrics: dict[str, float]
    unit: Sequence[float]  # the 13 metrics, each put into [0, 1]
    judged: bool = True  # False in a model's early phases, and without validation pairs
    details: Mapping[str, Any] = {}  # more for the round's line in rounds.jsonl


class Trains(Protocol):
    """What the environment needs: a `Trainer`, here or in a Ray actor."""

    def curricula(self) -> list[str]: ...
    def reset(self, seed: int) -> None: ...
    def train(self, mixture: np.ndarray, batches: int) -> Status: ...
    def validate(self) -> Validation: ...
    def probe(self) -> np.ndarray: ...  # only for a reward that probes
    def timeline(self) -> Timeline: ...


def features(curricula: int, reward: RewardKind) -> int:
    return 5 + len(REPLY_METRICS) + curricula * (2 if reward.probes else 1)


def observe(status: Status, validation: Validation | None, steps: int) -> np.ndarray:
    """[features] in [0, 1]: Cai et al.'s state, and the validation loss."""
    held_out = validation.metrics.get("loss", 0) if validation else 0
    losses = np.array([status.mean_loss, status.loss, held_out])
    values = [
        status.step / steps,
        *(losses / 10),  # the loss of a blind guess among 22,000 words
        (status.margin + 1) / 2,
        *(validation.unit if validation else [0.0] * len(REPLY_METRICS)),
        *(np.array(status.progress) / steps),
    ]
    return np.clip(values, 0, 1).astype(np.float32)


def unstarted(curricula: int) -> Status:
    return Status(0, 0.0, 0.0, 0.0, [0] * curricula, [0] * curricula)


class Reward:
    """From each validation and those before it. One that is not `judged` is ignored."""

    def __init__(self, kind: RewardKind) -> None:
        self.kind = kind
        self.scores: list[float] = []  # of the last two validations; higher is better

    @property
    def ready(self) -> bool:
        """Whether the next validation has something to be compared with."""
        # Eq. 3 divides by the last change.
        return len(set(self.scores)) == 2 if self.kind.relative else bool(self.scores)

    def __call__(self, validation: Validation) -> float | None:
        ready, earlier = self.ready, self.scores
        if not validation.judged or (score := self._score(validation)) is None:
            return None
        self.scores = [*earlier[-1:], score]
        if not ready:
            return None
        delta = score - earlier[-1]  # δ of Eq. 3
        if not self.kind.relative:
            return delta
        return max(-RATIO_LIMIT, min(RATIO_LIMIT, delta / (earlier[1] - earlier[0]) - 1))

    def _score(self, validation: Validation) -> float | None:
        match self.kind.metrics:
            case ():
                return None
            case (name,):
                value = validation.metrics.get(name)  # measured only if a policy learns from it
                return value and metric_named(name).direction * value
        return float(sum(validation.unit))

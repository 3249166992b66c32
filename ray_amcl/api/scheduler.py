"""The policy's side of a loop that it does not drive: it is told what was trained, and how well."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.policies.base import Outcome
from ray_amcl.training.rewards import Reward
from ray_amcl.training.saved_policy import start_policy
from ray_amcl.training.status import Status, Validation, observe, unstarted


class Scheduler:
    """Makes the calls to a policy that a `Run` makes, and can be saved after any batch.

    A policy saves only between rounds. So the state is the policy as the round found it, and the
    round's decisions, which loading plays to it again.
    """

    def __init__(self, config: CurriculumConfig, names: list[str], steps: int, seed: int) -> None:
        self._config, self._names, self._steps, self._seed = config, names, steps, seed
        self._reward = Reward(config.reward)
        self.status = unstarted(len(names))
        self.validation: Validation | None = None
        self._losses = 0  # how many `status.mean_loss` is of
        with _apart_from_the_loop():
            self._policy = start_policy(config, names, seed)
            self._begin_round(self._observation(), 0)

    @property
    def in_round(self) -> int:
        """Batches trained since the last reward."""
        return int(np.sum(self._drawn))

    def action(self) -> np.ndarray:
        """[curricula] What the next batch is drawn by."""
        # Not at the end of a decision's last batch: a reward for it may still be coming.
        if self._drawn[-1].sum() == self._config.decide_every:
            with _apart_from_the_loop():
                self._tell(None, observation := self._observation())
                self._decide(observation)
        return self._action

    def trained(self, curriculum: int, loss: float | None, margin: float | None) -> None:
        self.action()
        self._drawn[-1][curriculum] += 1
        status, progress = self.status, list(self.status.progress)
        progress[curriculum] += 1
        if loss is not None:
            self._losses += 1
            mean = status.mean_loss + (loss - status.mean_loss) / self._losses
            status = status._replace(loss=loss, mean_loss=mean)
        if margin is not None:
            status = status._replace(margin=margin)
        self.status = status._replace(step=status.step + 1, progress=progress)

    def validated(self, validation: Validation) -> tuple[list[int], float]:
        """End the round. Gives its batches from each curriculum, and its reward."""
        drawn = np.sum(self._drawn, 0).tolist()
        if not self.in_round:
            if self.validation is None:  # before any training: what the first round must beat
                self.validation = validation
                self._reward(validation)
            return drawn, 0.0
        self.validation, reward = validation, self._reward(validation)
        with _apart_from_the_loop():
            self._tell(reward, observation := self._observation())
            self._begin_round(observation, self.status.step)
        return drawn, reward

    def _observation(self) -> np.ndarray:
        return observe(self.status, self.validation, self._steps)

    def _begin_round(self, observation: np.ndarray, step: int) -> None:
        self._learning = self._config.learns_from(step, self._steps)
        self._policy_before = deepcopy(self._policy.state_dict())
        self._observations: list[np.ndarray] = []  # [features] for each decision of the round
        self._drawn: list[np.ndarray] = []  # [curricula] likewise: the batches trained under it
        self._decide(observation)

    def _decide(self, observation: np.ndarray) -> None:
        self.mixture = self._policy.act(observation)
        self._action = self._policy.commit(self.mixture)
        self._observations.append(observation)
        self._drawn.append(np.zeros(len(self._names), np.int64))

    def _tell(self, reward: float | None, observation: np.ndarray) -> None:
        if self._learning:
            self._policy.observe(Outcome(self._drawn[-1], reward, observation))

    def state_dict(self) -> dict[str, Any]:
        return {
            "policy": deepcopy(self._policy_before),
            "observations": [each.tolist() for each in self._observations],
            "drawn": [each.tolist() for each in self._drawn],
            "status": self.status._asdict(),
            "losses": self._losses,
            "validation": self.validation._asdict() if self.validation else None,
            "reward": self._reward.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.status, self._losses = Status(**state["status"]), state["losses"]
        self.validation = Validation(**state["validation"]) if state["validation"] else None
        self._reward.load_state_dict(state["reward"])
        observations = np.array(state["observations"], np.float32)
        with _apart_from_the_loop():
            # A new one, since this one may be in the middle of a round of its own.
            self._policy = start_policy(self._config, self._names, self._seed)
            self._policy.load_state_dict(deepcopy(state["policy"]))
            self._begin_round(observations[0], self.status.step - int(np.sum(state["drawn"])))
            for drawn, following in zip(state["drawn"], observations[1:], strict=False):
                self._drawn[-1][:] = drawn
                self._tell(None, following)
                self._decide(following)
        self._drawn[-1][:] = state["drawn"][-1]


@contextmanager
def _apart_from_the_loop() -> Iterator[None]:
    """A policy learns on the CPU in fp32, also when it is called from inside an evaluation."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.device("cpu"),
    ):
        yield

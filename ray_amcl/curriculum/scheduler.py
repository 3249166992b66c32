"""Act, draw, reward, observe: the one loop behind a run, a trial and a user's own training."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import expit

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.curriculum.policies.base import Outcome, Policy
from ray_amcl.curriculum.status import Reward, Status, Validation, observe, unstarted
from ray_amcl.curriculum.timeline import Timeline
from ray_amcl.errors import UserError


class Round(NamedTuple):
    """From one validation to the next. The mappings are by pool."""

    mixture: dict[str, float]  # the share of batches that each was meant to give
    drawn: dict[str, float]  # the batches that it gave
    reward: float | None  # None if there was nothing to compare with
    agreement: dict[str, float]  # the mean of its values, under that reward


class Scheduler:
    """Whoever trains asks it to `act`, and tells it what was `trained` and how that `validated`.
    Under a reward that probes, the policy learns from what was `probed` instead.

    Without `new_policy` it only keeps the counts, for an agent that acts from outside.
    """

    _drawn: np.ndarray  # [pools] batches of this round
    _decisions: list[dict[str, Any]]  # since the last reward

    def __init__(
        self,
        config: CurriculumConfig,
        names: list[str],
        timeline: Timeline,
        new_policy: Callable[[], Policy] | None = None,
    ) -> None:
        self.config, self.names, self.timeline = config, names, timeline
        self.status, self.reward = unstarted(len(names)), Reward(config.reward_kind)
        self.validation: Validation | None = None
        self.mixture = as_mixture(np.ones(len(names)), len(names))  # of the latest decision
        self.values = np.zeros(len(names))  # of the latest probe
        self._new_policy = new_policy
        with _apart_from_the_loop():
            self.policy = new_policy() if new_policy else None
        self._begin_round()

    @property
    def in_round(self) -> int:
        """Batches trained since the last validation."""
        return self.status.step - self._round_start

    def observation(self) -> np.ndarray:
        seen = observe(self.status, self.validation, self.timeline.steps)
        if self.reward.kind.probes:
            seen = np.append(seen, expit(self.values)).astype(np.float32)
        return seen

    def act(self) -> np.ndarray:
        """[pools] What the next batch is drawn by. The policy decides anew when it is due to."""
        # Here, and not after a decision's last batch, whose reward may still be coming.
        every = self.config.decide_every or math.inf
        if not self._decisions or self._decisions[-1]["batches"] >= every:
            self._decide(self.observation())
        return self._action

    def follow(self, mixture: np.ndarray) -> None:
        """Take the next batches' action. Where a policy may stop, it says how long the run is."""
        self.timeline = self.timeline.under(mixture, self.status.step, self.status.progress)
        if self.policy is None:
            self.mixture = mixture

    def trained(self, status: Status) -> None:
        if self._decisions:
            decision = self._decisions[-1]
            decision["batches"] += status.step - self.status.step
            decision["drawn"] = np.add(decision["drawn"], status.drawn).tolist()
        self._expected += self.mixture * sum(status.drawn)
        self._drawn = self._drawn + status.drawn
        self.status = status

    def probed(self, values: np.ndarray, mixture: np.ndarray) -> float:
        """End the decision, with a value for each pool. Gives that of `mixture`, its action."""
        self.values, reward = values, float(mixture @ values)
        self._probes.append([reward, *values.tolist()])
        if self.policy and self._decisions and not self.config.frozen:
            outcome = Outcome(np.array(self._decisions[-1]["drawn"]), reward, self.observation())
            with _apart_from_the_loop():
                self.policy.observe_values(values, outcome)
        self._decisions = []
        return reward

    def validated(self, validation: Validation) -> Round:
        """End the round. Before any training, this sets what the first round has to beat."""
        batches, learning = self.in_round, self._learning
        reward = None
        if batches or self.validation is None:
            self.validation, reward = validation, self.reward(validation)
        others = self.timeline.unsteered(self._round_start, self.status.step)
        expected, drawn = (self._by_pool(each, others) for each in (self._expected, self._drawn))
        agreement = {}
        if self._probes:
            reward, *values = np.mean(self._probes, 0).tolist()
            agreement = dict(zip(self.names, values, strict=True))
        if batches:
            if learning:
                self._tell(reward, self.observation())
            self._begin_round()
        mixture = {name: count / max(batches, 1) for name, count in expected.items()}
        return Round(mixture, drawn, reward, agreement)

    @property
    def _learning(self) -> bool:
        """A policy hears nothing of a round that it did not steer, or that can earn no reward."""
        steered = self.timeline.stage(self._round_start) == "steered"
        return steered and self.reward.ready and not self.config.frozen

    def _begin_round(self) -> None:
        self._round_start = self.status.step
        self._expected = np.zeros(len(self.names))
        self._drawn = np.zeros(len(self.names), int)
        self._probes: list[list[float]] = []  # each one's reward, and then its values
        self._decisions = []

    def _decide(self, observation: np.ndarray) -> None:
        assert self.policy
        if not self._decisions:
            self._policy_before = deepcopy(self.policy.state_dict())
        elif self._learning:
            self._tell(None, observation)
        count = len(self.names)
        with _apart_from_the_loop():
            self.mixture = as_mixture(self.policy.act(observation), count)
            self._action = as_mixture(self.policy.commit(self.mixture), count)
        self._decisions.append({"seen": observation.tolist(), "batches": 0, "drawn": [0] * count})

    def _tell(self, reward: float | None, observation: np.ndarray) -> None:
        if self.policy:
            drawn = np.array(self._decisions[-1]["drawn"])
            with _apart_from_the_loop():
                self.policy.observe(Outcome(drawn, reward, observation))

    def _by_pool(self, steered: np.ndarray, others: Mapping[str, int]) -> dict[str, float]:
        counts = Counter(dict(zip(self.names, steered.tolist(), strict=True)))
        counts.update(others)
        return dict(counts)

    def state_dict(self) -> dict[str, Any]:
        """After any batch. A policy can be saved only just after a reward, so this holds it as it
        was then, with the observations since. Loading replays those to it."""
        assert self.policy
        return deepcopy(
            {
                "policy": self._policy_before if self._decisions else self.policy.state_dict(),
                "decisions": self._decisions,
                "round": [self._round_start, self._expected.tolist(), self._drawn.tolist()],
                "status": self.status._asdict(),
                "validation": self.validation._asdict() if self.validation else None,
                "scores": self.reward.scores,
                "values": self.values.tolist(),
                "probes": self._probes,
            }
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        assert self._new_policy
        state = deepcopy(state)
        self.status, self.reward.scores = Status(**state["status"]), state["scores"]
        self.validation = Validation(**state["validation"]) if state["validation"] else None
        self._round_start, self._decisions = state["round"][0], []
        self.values, self._probes = np.array(state["values"]), state["probes"]
        self._expected, self._drawn = map(np.array, state["round"][1:])
        with _apart_from_the_loop():
            self.policy = self._new_policy()  # the old one may be in the middle of a round
            self.policy.load_state_dict(state["policy"])
        for decision in state["decisions"]:
            self._decide(np.array(decision["seen"], np.float32))
            self._decisions[-1] = decision
        # Unless the closing stage has begun, the next action will say how long the run is.
        self.timeline = self.timeline.under(self.mixture, self.status.step, self.status.progress)


def as_mixture(weights: ArrayLike, pools: int) -> np.ndarray:
    """[pools] summing to 1, from a policy's or an agent's weights."""
    shares = np.asarray(weights, np.float64)
    if shares.shape != (pools,) or not (np.isfinite(shares) & (shares >= 0)).all():
        raise UserError(f"A policy's action is {pools} weights of 0 or more, not {shares}.")
    # A clipped Gaussian, which is what RLlib's algorithms act by, can be all zeros.
    shares = shares if shares.any() else np.ones(pools)
    return shares / shares.sum()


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

"""A trainer as a Gymnasium environment. `ray_amcl.env` makes one from plain settings."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from ray_amcl.config.run import RunConfig
from ray_amcl.curriculum.policies.base import Policy
from ray_amcl.curriculum.scheduler import Scheduler, as_mixture
from ray_amcl.curriculum.status import Trains, features
from ray_amcl.curriculum.timeline import Timeline


class TrainerEnv(gymnasium.Env[np.ndarray, Any]):
    """An episode is one training run, and an action is a weight for each curriculum.

    A step trains for `curriculum.decide_every` batches, each from a curriculum drawn by those
    weights. The step that ends a round also validates and earns the reward; others earn 0. `info`
    has `step`, `drawn` (batches from each curriculum) and, at the end of a round, `metrics`.

    Under the reward `agreement`, every step earns its action's mean value. Each pool's own value is
    in `info["values"]` and, squashed, at the end of the observation.

    Under `train.own_epochs` the last pool may be `own`, which stands for "no more". A pool that
    weighs less is not drawn, and once the others have run out the closing stage begins. Only a
    few early steps are then probed, and the others earn 0.
    """

    def __init__(
        self, trainer: Trains, config: RunConfig, new_policy: Callable[[], Policy] | None = None
    ) -> None:
        """With `new_policy`, `scheduler.act()` gives that policy's actions, and steps teach it."""
        self.trainer, self.config, self._new_policy = trainer, config, new_policy
        self._settings, self._validate_every = config.curriculum, config.train.validate_every
        self.curricula, self._longest = trainer.curricula(), trainer.timeline()
        count, reward = len(self.curricula), self._settings.reward_kind
        self.action_space = Box(0, 1, (count,), np.float32)
        self.observation_space = Box(0, 1, (features(count, reward),), np.float32)
        self._probes = reward.probes and (new_policy is None or self._settings.learns)
        self.probe_seconds, self._was_reset = 0.0, False
        self.scheduler = Scheduler(self._settings, self.curricula, self._longest)

    @property
    def timeline(self) -> Timeline:
        return self.scheduler.timeline

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.trainer.reset(int(self.np_random.integers(2**31)) if seed is None else seed)
        self.scheduler = Scheduler(self._settings, self.curricula, self._longest, self._new_policy)
        if self._new_policy is None and self._settings.reward_kind.metrics:
            # An agent sums an episode's rewards. If the first round earned nothing, it would gain
            # by spoiling that round, and leaving the others more to mend.
            self.scheduler.reward(self.trainer.validate())
        self._was_reset = True
        return self.observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        scheduler, every = self.scheduler, self._validate_every
        if (done := scheduler.status.step) >= self.timeline.steps or not self._was_reset:
            raise gymnasium.error.ResetNeeded("No run is under way: call reset() to begin one.")
        scheduler.follow(mixture := as_mixture(action, len(self.curricula)))
        timeline = self.timeline
        round_end = timeline.round_end(done, every)
        end = min(done + (self._settings.decide_every or every), round_end)
        if self._settings.reward_kind.probes:
            end = timeline.decision_end(done, end - done)
        scheduler.trained(status := self.trainer.train(mixture, end - done))
        reward, info = None, {"step": status.step, "drawn": np.array(status.drawn)}
        if self._probes and timeline.is_probed(status.step):
            began = time.perf_counter()
            info["values"] = values = self.trainer.probe()
            self.probe_seconds += time.perf_counter() - began
            reward = scheduler.probed(values, mixture)
        if status.step == round_end:
            validation = self.trainer.validate()
            ended = scheduler.validated(validation)
            if not self._probes:  # or the round's is the mean of probes that were paid already
                reward = ended.reward
            info |= {"metrics": validation.metrics, "round": ended._asdict()}
        return self.observation(), reward or 0.0, status.step == timeline.steps, False, info

    def observation(self) -> np.ndarray:
        return self.scheduler.observation()

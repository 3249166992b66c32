"""A policy that a stock RLlib `Algorithm` learnt over many runs. It acts, and learns no more.

RLlib's checkpoints are pickles. Ours has the weights of one of RLlib's own modules, and its
settings as plain values.
"""

import json
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, Space
from ray.rllib.core import Columns
from ray.rllib.utils.spaces.space_utils import unsquash_action

from ray_amcl.curriculum.policies.base import Policy, write_policy
from ray_amcl.curriculum.policies.ppo import without_deprecations
from ray_amcl.curriculum.status import features
from ray_amcl.errors import UserError

# A file names one of these and no import path, so that opening it runs no code of its choosing.
MODULES = {
    name: f"ray.rllib.algorithms.{name}.torch.default_{name}_torch_rl_module"
    f":Default{name.upper()}TorchRLModule"
    for name in ("ppo", "appo", "dqn", "sac")  # IMPALA uses PPO's
}
OTHERWISE = "Wrap it in a ray_amcl.Policy of your own."


class Rllib(Policy):
    """Takes the action that the algorithm takes when it does not explore."""

    def act(self, observation: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            outputs = self.module.forward_inference({Columns.OBS: torch.tensor(observation)[None]})
        if (actions := outputs.get(Columns.ACTIONS)) is None:  # only DQN chooses by itself
            kind = self.module.get_inference_action_dist_cls()
            distribution = kind.from_logits(outputs[Columns.ACTION_DIST_INPUTS])
            actions = distribution.to_deterministic().sample()
        action = actions[0].numpy()
        if self._learnt["discrete"]:
            return np.eye(self.curricula)[action]
        if self._learnt["normalised"]:
            return unsquash_action(action, self.module.action_space)
        return action.clip(0, 1)

    def learnt(self) -> dict[str, Any]:
        return self._learnt

    def adopt(self, learnt: Mapping[str, Any]) -> None:
        if learnt["module"] not in MODULES:
            raise UserError(f"curriculum.policy_from holds an unknown module, {learnt['module']}.")
        observations, actions = _spaces(self.features, self.curricula, learnt["discrete"])
        with torch.random.fork_rng(devices=[]), without_deprecations():
            self.module = pkgutil.resolve_name(MODULES[learnt["module"]])(
                observation_space=observations,
                action_space=actions,
                model_config=dict(learnt["settings"]),
                inference_only=True,
            )
        self.module.set_state(learnt["weights"])
        self._learnt = dict(learnt)


def freeze(algorithm: Any, path: Path) -> None:
    """It refuses an algorithm whose actions `Rllib` would not reproduce."""
    module, settings = algorithm.get_module(), algorithm.config
    names = {pkgutil.resolve_name(each): name for name, each in MODULES.items()}
    if type(module) not in names or module.is_stateful():
        raise UserError(
            "Only the default module of PPO, APPO, IMPALA, DQN or SAC can be frozen, and without "
            f"an LSTM. {OTHERWISE}"
        )
    curricula, config = _environment_of(algorithm)
    count, discrete = len(curricula), isinstance(module.action_space, Discrete)
    spaces = _spaces(features(count, config.curriculum.reward_kind), count, discrete)
    connected = settings._env_to_module_connector or settings._module_to_env_connector
    if connected or spaces != (module.observation_space, module.action_space):
        raise UserError(f"A connector or a wrapper of your own cannot be frozen. {OTHERWISE}")
    try:
        plain = json.loads(json.dumps(dict(module.model_config)))
    except TypeError as error:
        raise UserError(f"Only a model_config of plain values can be frozen: {error}.") from error
    learnt = {
        "module": names[type(module)],
        "settings": plain,
        "weights": {name: each.cpu() for name, each in module.state_dict().items()},
        "discrete": discrete,
        "normalised": settings.normalize_actions,
        "observed": config.observed_metrics,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    write_policy(path, config.curriculum.model_copy(update={"policy": "rllib"}), curricula, learnt)


def _environment_of(algorithm: Any) -> tuple[list[str], Any]:
    """Its pools and its `RunConfig`. Beside remote runners, the local one has no environment."""

    def ask(runner: Any) -> Any:
        keys = ("curricula", "config")
        return runner.env and tuple(runner.env.unwrapped.get_attr(key)[0] for key in keys)

    return next(filter(None, algorithm.env_runner_group.foreach_env_runner(ask)))


def _spaces(features: int, curricula: int, discrete: bool) -> tuple[Space[Any], Space[Any]]:
    actions = Discrete(curricula) if discrete else Box(0, 1, (curricula,), np.float32)
    return Box(0, 1, (features,), np.float32), actions

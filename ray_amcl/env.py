"""The environment for an outside agent. Importing this registers `Curriculum-v0` with Gymnasium."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from ray_amcl.cluster.remote import RemoteTrainer, shared_ray
from ray_amcl.config.loading import as_layer, checked_config, require_files, run_layers
from ray_amcl.config.run import RunConfig
from ray_amcl.config.section import Section
from ray_amcl.config.sweep import ResourcesConfig
from ray_amcl.config.validation import validate
from ray_amcl.curriculum.environment import TrainerEnv
from ray_amcl.curriculum.policies.base import Policy
from ray_amcl.curriculum.status import Trains
from ray_amcl.errors import UserError
from ray_amcl.preparation.preparation import Preparation, prepare
from ray_amcl.training.trainer import Trainer

# The agent takes the place of the config's policy. `Policy` stands for it and is never built: under
# a policy of the user's own, a run has all the pools, probes and metrics that a learner could want.
_AGENT = {"curriculum": {"policy": "ray_amcl:Policy", "policy_from": None, "frozen": False}}


class Settings(Section):
    config: str | Path | dict[str, Any] = "demo"
    changes: list[str] | dict[str, Any] = []  # noqa: RUF012 - pydantic copies it
    action: Literal["weights", "discrete"] = "weights"
    resources: ResourcesConfig | None = None


class CurriculumEnv(TrainerEnv):
    """`CurriculumEnv(settings)`, as RLlib calls it, or `CurriculumEnv(trainer, config)`.

    The settings are `config` and `changes`, as `load_config` takes them; `action`, which is
    `weights` or `discrete`; and `resources`, which put the trainer on an actor until `close()`.
    """

    def __init__(
        self,
        trainer: Trains | Mapping[str, Any],
        config: RunConfig | None = None,
        new_policy: Callable[[], Policy] | None = None,
    ) -> None:
        settings = Settings()
        if config is None:
            if not isinstance(trainer, Mapping):
                raise UserError('CurriculumEnv takes settings, such as {"config": "demo"}.')
            settings = validate(Settings, dict(trainer))
            config = checked_config(
                [*run_layers(settings.config), as_layer(settings.changes), _AGENT]
            )
            trainer = _trainer_for(config, settings.resources)
        assert not isinstance(trainer, Mapping)
        super().__init__(trainer, config, new_policy)
        if settings.action == "discrete":
            self.action_space = Discrete(len(self.curricula))

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if isinstance(self.action_space, Discrete):
            if action not in self.action_space:
                last = len(self.curricula) - 1
                raise UserError(f"A discrete action is a pool from 0 to {last}, not {action!r}.")
            action = np.eye(len(self.curricula))[int(action)]
        return super().step(action)

    def close(self) -> None:
        if isinstance(self.trainer, RemoteTrainer):
            self.trainer.close()


def _trainer_for(config: RunConfig, asked: ResourcesConfig | None) -> Trains:
    require_files([config])
    if asked is None:
        return Trainer(config, prepare(config))
    preparation = Preparation()
    preparation.check(config)  # a mistake need not wait for Ray
    with shared_ray():
        # Only now, so that an environment without an actor does not wait for Ray.
        from ray_amcl.cluster.resources import resources_for
        from ray_amcl.cluster.shipping import ObjectStore

        resources = resources_for(asked, [config])
        preparation.work = ObjectStore(resources).work  # a pilot needs the trainer's GPU too
        return RemoteTrainer(config, preparation.prepare(resources.fitted(config)), resources)


def freeze_policy(algorithm: Any, path: str | Path) -> None:
    """Write what an RLlib `Algorithm` has learnt here, for `curriculum.policy=rllib`."""
    from ray_amcl.curriculum.policies.rllib import freeze

    freeze(algorithm, Path(path).expanduser())


def make(**settings: Any) -> CurriculumEnv:
    return CurriculumEnv(settings)


gymnasium.register("Curriculum-v0", f"{__name__}:make")

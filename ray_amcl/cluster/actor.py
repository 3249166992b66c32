"""The trainer as a Ray actor, which holds the GPU, and the object that stands for it."""

from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import ray

from ray_amcl.cluster.resources import Resources
from ray_amcl.cluster.shipping import unpack
from ray_amcl.config.run import RunConfig
from ray_amcl.curriculum.schedule import Timeline
from ray_amcl.curriculum.status import Status, Validation
from ray_amcl.store.checkpoints import from_bytes, to_bytes
from ray_amcl.training.prepared import PreparedData
from ray_amcl.training.trainer import Trainer

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class TrainerActor:
    trainer: Trainer | None = None

    def build(self, config: RunConfig, prepared: PreparedData) -> None:
        self.trainer = None  # frees the last trial's model before the next is made
        self.trainer = Trainer(config, unpack(prepared))

    def call(self, method: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        return method(self.trainer, *arguments, **keywords)


class RemoteTrainer:
    """A `RunTrainer`. Its process serves trial after trial, as imports are slow.

    Tensors travel as bytes: the caller may have no GPU, and shares no disk with the actor.
    """

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._actor = ray.remote(**resources.options)(TrainerActor).remote()

    def build(self, config: RunConfig, prepared: PreparedData) -> None:
        _get(self._actor.build.remote(self._resources.fitted(config), prepared))

    def curricula(self) -> list[str]:
        return self._call(Trainer.curricula)

    def reset(self, seed: int) -> None:
        self._call(Trainer.reset, seed)

    def train(self, mixture: np.ndarray, batches: int) -> Status:
        return self._call(Trainer.train, mixture, batches)

    def validate(self) -> Validation:
        return self._call(Trainer.validate)

    def probe(self) -> np.ndarray:
        return self._call(Trainer.probe)

    def timeline(self) -> Timeline:
        return self._call(Trainer.timeline)

    def evaluate(self, split: str) -> tuple[dict[str, float], list[dict[str, Any]]]:
        return self._call(Trainer.evaluate, split)

    def draws(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return self._call(Trainer.draws)

    def signature(self) -> dict[str, str]:
        return self._call(Trainer.signature)

    def export(self) -> dict[str, bytes]:
        return self._call(Trainer.export)

    def weights(self) -> dict[str, Any]:
        return from_bytes(self._call(lambda trainer: to_bytes(trainer.weights())))

    def state_dict(self) -> dict[str, Any]:
        return from_bytes(self._call(lambda trainer: to_bytes(trainer.state_dict())))

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        self._call(lambda trainer, sent: trainer.load_weights(from_bytes(sent)), to_bytes(weights))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._call(lambda trainer, sent: trainer.load_state_dict(from_bytes(sent)), to_bytes(state))

    def close(self) -> None:
        ray.kill(self._actor)

    def _call(
        self,
        method: Callable[Concatenate[Trainer, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        return _get(self._actor.call.remote(method, arguments, keywords))


def _get(reference: Any) -> Any:
    """An error in the trainer is raised as it would be in this process."""
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error

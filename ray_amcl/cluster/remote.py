"""The stand-in for a trainer on a Ray actor."""

import atexit
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ray_amcl.cluster.session import cluster_address, connected
from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import ResourcesConfig
from ray_amcl.config.validation import validate
from ray_amcl.curriculum.status import Status, Validation
from ray_amcl.curriculum.timeline import Timeline
from ray_amcl.store.checkpoints import from_bytes, to_bytes
from ray_amcl.training.prepared import PreparedData
from ray_amcl.training.trainer import Trainer

if TYPE_CHECKING:
    from ray_amcl.cluster.resources import Resources

_ray, _holders = ExitStack(), 0
atexit.register(_ray.close)


@contextmanager
def shared_ray() -> Iterator[None]:
    """The program's own Ray, or one that lasts until its last holder lets go, in any order."""
    global _holders
    _ray.enter_context(connected(cluster_address(None)))
    _holders += 1
    try:
        yield
    finally:
        _holders -= 1
        if not _holders:
            _ray.close()


class RemoteTrainer:
    """A `Trainer` on an actor with these `resources`, such as `{"cpu": 1, "gpu": 0.5}`.

    What changes the model goes to every worker, and the rest to the first. Tensors travel as
    bytes: the caller may have no GPU, and shares no disk with the actors.
    """

    def __init__(
        self,
        config: RunConfig,
        prepared: PreparedData,
        resources: "Mapping[str, Any] | Resources | None" = None,
    ) -> None:
        with ExitStack() as stack:
            stack.enter_context(shared_ray())
            # Only now, so that a run on one worker does not wait for Ray.
            from ray_amcl.cluster.actor import Actors
            from ray_amcl.cluster.resources import Resources, resources_for

            if not isinstance(resources, Resources):
                asked = validate(ResourcesConfig, resources or {}, "resources.")
                resources = resources_for(asked, [config])
            self._actors = Actors(resources)
            stack.callback(self._actors.close)
            self.build(config, prepared)
            self._held = stack.pop_all()

    def build(self, config: RunConfig, prepared: PreparedData) -> None:
        """Become the trainer of another run."""
        self._actors.build(config, prepared)

    def close(self) -> None:
        """End the actors, and Ray too if it was started for them."""
        self._held.close()

    def curricula(self) -> list[str]:
        return self._actors.call(Trainer.curricula)

    def reset(self, seed: int) -> None:
        self._actors.call_all(Trainer.reset, seed)

    def train(self, mixture: np.ndarray, batches: int) -> Status:
        return self._actors.call_all(Trainer.train, mixture, batches)

    def validate(self) -> Validation:
        return self._actors.call(Trainer.validate)

    def probe(self) -> np.ndarray:
        return self._actors.call(Trainer.probe)

    def timeline(self) -> Timeline:
        return self._actors.call(Trainer.timeline)

    def evaluate(self, split: str) -> tuple[dict[str, float], list[dict[str, Any]]]:
        return self._actors.call(Trainer.evaluate, split)

    def heap_losses(self) -> list[dict[str, Any]]:
        return self._actors.call(Trainer.heap_losses)

    def untrained(self) -> dict[str, Any]:
        return self._actors.call(Trainer.untrained)

    def hardware_used(self) -> dict[str, str]:
        return self._actors.call(Trainer.hardware_used)

    def draws(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return self._actors.call(Trainer.draws)

    def signature(self) -> dict[str, str]:
        return self._actors.call(Trainer.signature)

    def export(self) -> dict[str, bytes]:
        return self._actors.call(Trainer.export)

    def weights(self) -> dict[str, Any]:
        return from_bytes(self._actors.call(lambda trainer: to_bytes(trainer.weights())))

    def state_dict(self) -> dict[str, Any]:
        return from_bytes(self._actors.call(lambda trainer: to_bytes(trainer.state_dict())))

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        self._actors.call_all(
            lambda trainer, sent: trainer.load_weights(from_bytes(sent)), to_bytes(weights)
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._actors.call_all(
            lambda trainer, sent: trainer.load_state_dict(from_bytes(sent)), to_bytes(state)
        )

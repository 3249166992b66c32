"""The trainer as Ray actors, each a worker with its GPU. `remote.py` stands in for them."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Concatenate, ParamSpec, TypeVar

import ray

from ray_amcl.cluster.resources import Resources
from ray_amcl.cluster.shipping import unpack
from ray_amcl.collector import collect_now
from ray_amcl.config.run import RunConfig
from ray_amcl.errors import RunError, UserError
from ray_amcl.training.allocator import keep_freed_memory
from ray_amcl.training.hardware import share_gpus
from ray_amcl.training.micro_batches import Worker
from ray_amcl.training.prepared import PreparedData
from ray_amcl.training.trainer import Trainer

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

NOTICE = 20  # seconds for Ray to report a worker's death, once the others have missed it


class TrainerActor:
    trainer: Trainer | None = None

    def place(self) -> tuple[str, list[str]]:
        """Its node, and the GPUs that Ray gave it."""
        return ray.get_runtime_context().get_node_id(), [str(each) for each in ray.get_gpu_ids()]

    def share_gpus(self, own: str, everyones: list[str]) -> None:
        share_gpus(own, everyones)

    def build(self, config: RunConfig, prepared: PreparedData, rank: int, group: str) -> None:
        if self.trainer:  # the last trial's model must go before the next is made
            self.trainer = None
            collect_now()
        keep_freed_memory()
        worker = Worker(rank, config.train.workers)
        self.trainer = Trainer(config, unpack(prepared), worker)
        if worker.count > 1:
            worker.join(Path(gettempdir(), group), self.trainer.hardware.device)

    def call(self, method: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        return method(self.trainer, *arguments, **keywords)


class Actors:
    """One trainer's. A lone worker's process serves trial after trial, as imports are slow."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._actors: list[Any] = []
        self._group = ""  # the file through which several workers meet

    def build(self, config: RunConfig, prepared: PreparedData) -> None:
        count = config.train.workers
        each = self._resources.split(count)
        if count > 1 or len(self._actors) != 1:
            self.close()
            self._actors = [ray.remote(**each.options)(TrainerActor).remote() for _ in range(count)]
            self._group = f"ray-amcl-workers-{secrets.token_hex(8)}"
        if count > 1:
            self._introduce(on_gpus=config.train.device != "cpu")
        config, stored = each.fitted(config), ray.put(prepared)
        ranked = enumerate(self._actors)
        _get([actor.build.remote(config, stored, rank, self._group) for rank, actor in ranked])

    def call(
        self,
        method: Callable[Concatenate[Trainer, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """On the first worker."""
        return _get([actor.call.remote(method, arguments, keywords) for actor in self._actors[:1]])

    def call_all(
        self,
        method: Callable[Concatenate[Trainer, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        return _get([actor.call.remote(method, arguments, keywords) for actor in self._actors])

    def close(self) -> None:
        while self._actors:
            ray.kill(self._actors.pop())
        if self._group:
            with suppress(OSError):  # it is gone, or on Windows still open in a dying worker
                Path(gettempdir(), self._group).unlink()

    def _introduce(self, on_gpus: bool) -> None:
        """Ray shows each actor its own GPU alone. As in Ray Train, they get to see each other's,
        in a call of its own, since reading a config may import code that starts CUDA."""
        nodes, gpus = zip(*ray.get([actor.place.remote() for actor in self._actors]), strict=True)
        if len(set(nodes)) > 1:  # they would wait without end at a file that they do not share
            raise UserError(
                "train.workers must be on one machine, but Ray put them on several. "
                "On a cluster, run a sweep, which keeps each trial's workers together."
            )
        if on_gpus and all(gpus):
            firsts = [own[0] for own in gpus]
            pairs = zip(self._actors, firsts, strict=True)
            _get([actor.share_gpus.remote(own, firsts) for actor, own in pairs])


def _get(references: list[Any]) -> Any:
    """The first worker's result. An error in a trainer is raised as it would be in this process."""
    if not references:
        raise UserError("The trainer has been closed, and its actor has ended.")
    pending = references
    try:
        while pending:  # as they come, since the others wait without end for one that has failed
            done, pending = ray.wait(pending)
            result = ray.get(done[0])
            if done[0] == references[0]:
                first = result
    except ray.exceptions.RayTaskError as error:
        if pending and not isinstance(error.cause, RunError | UserError):
            # It may be only a broken connection to a dead worker, whose own error is the cause.
            for other in ray.wait(pending, num_returns=len(pending), timeout=NOTICE)[0]:
                with suppress(ray.exceptions.RayTaskError):
                    ray.get(other)
        raise error.cause from error
    return first

"""Prepared data in the object store, and the heavy preparation as Ray tasks."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ray

from ray_amcl.cache import Arrays, digest
from ray_amcl.cluster.resources import Resources
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.errors import RunError
from ray_amcl.training.prepared import PreparedData

log = logging.getLogger(__name__)


class ObjectStore:
    """Stores each large thing once, however many trials use it. Workers need no shared disk."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self._stored: dict[str, Any] = {}
        self._lock = threading.Lock()

    def pack(self, thing: Any) -> Any:
        """`thing`, with references in place of its large parts."""
        if isinstance(thing, Corpus):
            return self._put(thing, thing.fingerprint)
        if not isinstance(thing, PreparedData):
            return thing
        exemplars = thing.exemplars
        return replace(
            thing,
            corpus=self.pack(thing.corpus),
            vectors=self._put(thing.vectors, digest(thing.vectors.matrix)),
            difficulty={
                name: self._put(each, digest(each)) for name, each in thing.difficulty.items()
            },
            exemplars=None if exemplars is None else self._put(exemplars, digest(exemplars)),
        )

    def work(
        self, job: str, function: Callable[..., Arrays], *arguments: Any, **local: Any
    ) -> Arrays:
        """Run a job of `Preparation` where a trial would run, and with its resources."""
        log.info("Once for the sweep: %s.", job)
        # One call a process: a worker that lived on would hold its memory, on the GPU too.
        task = ray.remote(max_calls=1, **self.resources.options)(_work)
        try:
            return ray.get(task.remote(function, *map(self.pack, arguments)))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise RunError(f"{job} kept dying: {str(error).splitlines()[0]}") from error

    def _put(self, thing: Any, key: str) -> Any:
        with self._lock:
            if key not in self._stored:
                self._stored[key] = ray.put(thing)
            return self._stored[key]


def unpack(thing: Any) -> Any:
    if isinstance(thing, ray.ObjectRef):
        return ray.get(thing)
    if not isinstance(thing, PreparedData):
        return thing
    parts = {name: unpack(getattr(thing, name)) for name in ("corpus", "vectors", "exemplars")}
    return replace(
        thing, **parts, difficulty={name: unpack(each) for name, each in thing.difficulty.items()}
    )


def _work(function: Callable[..., Arrays], *arguments: Any) -> Arrays:
    return function(*map(unpack, arguments))

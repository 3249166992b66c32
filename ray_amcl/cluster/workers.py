"""One run over several workers on this machine, without Tune."""

import logging
from collections.abc import Generator
from contextlib import closing
from typing import Any

import torch

from ray_amcl.cluster.remote import RemoteTrainer
from ray_amcl.cluster.session import connected
from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import ResourcesConfig
from ray_amcl.errors import RunError, stopping_on_sigterm
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.hardware import LESS_MEMORY
from ray_amcl.training.prepared import PreparedData
from ray_amcl.training.run import TrainingLoop

RESTARTS = 5

log = logging.getLogger(__name__)


def run_on_workers(
    config: RunConfig, prepared: PreparedData, folder: RunFolder
) -> Generator[dict[str, Any], None, None]:
    """As a `TrainingLoop` does. When a worker dies, all start again from the last checkpoint."""
    with connected(None), stopping_on_sigterm():
        # Only now, so that a run on one worker does not wait for Ray.
        import ray

        from ray_amcl.cluster.resources import resources_for

        cpus = min(torch.get_num_threads(), ray.cluster_resources()["CPU"])
        resources = resources_for(ResourcesConfig(cpu=cpus), [config])
        for restarts_left in range(RESTARTS, -1, -1):
            try:
                with closing(RemoteTrainer(config, prepared, resources)) as trainer:
                    yield from TrainingLoop(config, prepared.inputs(config), folder, trainer)
                return
            except ray.exceptions.RayError as error:
                if not restarts_left:
                    died = f"A worker died {RESTARTS + 1} times, perhaps for lack of memory."
                    raise RunError(f"{died} {LESS_MEMORY}") from error
                log.warning("A worker died. The run goes on from its last checkpoint.")

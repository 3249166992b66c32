"""What each trial asks the cluster for, and whether it can ever get it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray

from ray_amcl.cluster.nodes import require_node
from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import ResourcesConfig
from ray_amcl.errors import UserError

UNUSABLE = "Ray sees a GPU that torch cannot use: it takes a CUDA build of torch, and its driver."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resources:
    cpu: float
    gpu: float

    @property
    def options(self) -> dict[str, Any]:
        return {"num_cpus": self.cpu, "num_gpus": self.gpu}

    @property
    def bundle(self) -> dict[str, float]:
        return {
            name: amount for name, amount in {"CPU": self.cpu, "GPU": self.gpu}.items() if amount
        }

    def split(self, workers: int) -> "Resources":
        """Each worker's part. Above 1, Ray takes whole numbers only."""
        if workers == 1:
            return self
        if 0 < self.gpu < workers:
            raise UserError(
                f"train.workers={workers} needs a GPU for each, but has {self.gpu:g} in all. "
                "Lower it; or in a sweep, raise resources.gpu."
            )
        cpu = self.cpu // workers or self.cpu * 1000 // workers / 1000
        return Resources(cpu, self.gpu // workers)

    def fitted(self, config: RunConfig) -> RunConfig:
        """Kept to these. An inherited OMP_NUM_THREADS would beat the actor's CPUs, and Ray
        leaves every GPU in sight of an actor that was given none."""
        threads = config.train.threads or max(1, int(self.cpu))
        kept = {"threads": threads, "device": config.train.device if self.gpu else "cpu"}
        return config.model_copy(update={"train": config.train.model_copy(update=kept)})


def resources_for(asked: ResourcesConfig, configs: Sequence[RunConfig]) -> Resources:
    """Refuses what no node has or will have, and GPUs that the trials would hold and not use."""
    devices = {config.train.device for config in configs} - {"cpu"}
    gpu, workers = asked.gpu, max(config.train.workers for config in configs)
    optional = gpu == "auto" and devices <= {"auto"}
    if gpu == "auto":
        gpu = workers
    if optional and not (devices and _has_usable_gpu()):
        gpu = 0
    resources = Resources(asked.cpu, gpu)
    resources.split(workers)  # refuses too few GPUs
    require_node(resources.bundle)
    if gpu and devices and not optional and not _torch_can_use_a_gpu():
        raise UserError(f"{UNUSABLE} For the CPU, set resources.gpu=0 train.device=cpu.")
    return resources


def _has_usable_gpu() -> bool:
    if not ray.cluster_resources().get("GPU"):
        return False
    if not (usable := _torch_can_use_a_gpu()):
        log.info("Training on the CPU. %s", UNUSABLE)
    return usable


def _torch_can_use_a_gpu() -> bool:
    """Ray also counts Apple's and Intel's, and those beside a CPU build of torch. The question
    goes to a node with a GPU, in a process that ends after it, since it starts CUDA there."""

    def ask() -> bool:
        import torch

        return torch.cuda.is_available()

    return ray.get(ray.remote(num_cpus=0, num_gpus=0.001, max_calls=1)(ask).remote())

"""What each trial asks the cluster for, and whether it can ever get it."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import yaml

from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import ResourcesConfig
from ray_amcl.errors import UserError

# A sliver of the resource that only the head has: what asks for it runs there.
ON_HEAD = {"node:__internal_head__": 0.001}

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
    """Refuses what no node has or will have, which Tune would wait for without end."""
    devices = {config.train.device for config in configs}
    gpu, workers = asked.gpu, max(config.train.workers for config in configs)
    if gpu == "auto":
        present = ray.cluster_resources().get("GPU", 0) > 0
        gpu = workers * float(bool(devices - {"cpu", "auto"}) or (present and "auto" in devices))
    resources = Resources(asked.cpu, gpu)
    resources.split(workers)  # refuses too few GPUs
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not any(_fits(resources, node) for node in nodes):
        cpus, gpus = (max(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU"))
        lack = (
            f"resources: each trial needs {asked.cpu:g} CPU and {gpu:g} GPU on one node, "
            f"but no node has over {cpus:g} CPU or {gpus:g} GPU"
        )
        if not _may_grow():
            raise UserError(f"{lack}, and none that does can be started.")
        log.warning("%s. The sweep waits for the autoscaler to start one.", lack)
    return resources


def _fits(resources: Resources, node: Any) -> bool:
    return all(node.get(name, 0) >= amount for name, amount in resources.bundle.items())


def _may_grow() -> bool:
    """Ray has no public way to ask. KubeRay and Anyscale name their clusters, and Ray's own
    launcher leaves its file on the head."""
    if os.environ.keys() & {"RAY_CLUSTER_NAME", "ANYSCALE_CLUSTER_ID"}:
        return True
    launched = Path("~/ray_bootstrap_config.yaml").expanduser()
    return launched.is_file() and bool(
        (yaml.safe_load(launched.read_bytes()) or {}).get("max_workers")
    )


def require_seen_by_head(folder: Path) -> None:
    """Trials write their folders from the head, so it must be this machine or share its disk."""
    if ray.get_runtime_context().get_node_id() != _head_id():
        is_there = ray.remote(num_cpus=0, resources=ON_HEAD)(lambda: folder.exists())
        if not ray.get(is_there.remote()):
            raise UserError(f"The cluster's head cannot see {folder}. Run the sweep there.")


def _head_id() -> str:
    return next(
        node["NodeID"]
        for node in ray.nodes()
        if node["Alive"] and ON_HEAD.keys() <= node["Resources"].keys()
    )

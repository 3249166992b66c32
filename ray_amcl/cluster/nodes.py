"""The cluster's machines: its head, and whether one that fits a trial is there or may come."""

import logging
import math
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import ray
import yaml

from ray_amcl.errors import UserError

Result = TypeVar("Result")
Bundle = Mapping[str, float]

# A sliver of the resource that only the head has: what asks for it runs there.
ON_HEAD = {"node:__internal_head__": 0.001}
# Seconds to wait for a machine of unknown size, which may have to start and install torch first.
PATIENCE = 30 * 60
LOOK_EVERY = 2

log = logging.getLogger(__name__)


def require_seen_by_head(folder: Path) -> None:
    """Trials write their folders from the head, so it must be this machine or share its disk."""
    if not _on_head(folder.exists):
        raise UserError(f"The cluster's head cannot see {folder}. Run the sweep there.")


def require_node(bundle: Bundle) -> None:
    """Wait for a node that fits while one may come. Tune would wait without end."""
    if _any_fits(bundle):
        return
    # No other machine can join a Ray on loopback, whatever files and variables this one has.
    plan = {} if _head()["NodeManagerAddress"] == "127.0.0.1" else _on_head(_plan)
    if not (patience := _patience(bundle, plan)):
        raise UserError(f"{_lack(bundle)}, and none that does can be started.")
    limit = f" up to {patience / 60:.0f} minutes" if patience < math.inf else ""
    log.warning("%s. The sweep waits%s for one to join.", _lack(bundle), limit)
    request = ray.util.placement_group([dict(bundle)])  # which an autoscaler acts on
    began = time.monotonic()
    try:
        while not _any_fits(bundle):
            if time.monotonic() - began >= patience:
                raise UserError(f"{_lack(bundle)}, and none that does has joined.")
            time.sleep(LOOK_EVERY)
            patience = _patience(bundle, plan)  # 0, once the last machine is there
    finally:
        ray.util.remove_placement_group(request)


def _patience(bundle: Bundle, plan: Mapping[str, Any] | None) -> float:
    """An autoscaler starts a kind of node only for what that kind declares. A fixed cluster's
    machines declare nothing: they are all started at once, as its `min_workers`."""
    if plan is None:
        return PATIENCE
    kinds = plan.get("available_node_types", {}).values() if plan.get("max_workers") else ()
    if any(kind.get("max_workers") and _fits(bundle, kind.get("resources", {})) for kind in kinds):
        return math.inf
    workers = sum(kind.get("min_workers", 0) for kind in kinds)
    return PATIENCE if len(_nodes()) < 1 + workers else 0


def _plan() -> dict[str, Any] | None:
    """The file that `ray up` leaves on the head. None under KubeRay and Anyscale, which name
    their clusters, but do not say how those may grow."""
    if os.environ.keys() & {"RAY_CLUSTER_NAME", "ANYSCALE_CLUSTER_ID"}:
        return None
    launched = Path.home() / "ray_bootstrap_config.yaml"
    return (yaml.safe_load(launched.read_bytes()) or {}) if launched.is_file() else {}


def _lack(bundle: Bundle) -> str:
    cpus, gpus = (max(n["Resources"].get(name, 0) for n in _nodes()) for name in ("CPU", "GPU"))
    return (
        f"resources: each trial needs {bundle['CPU']:g} CPU and {bundle.get('GPU', 0):g} GPU "
        f"on one node, but no node has over {cpus:g} CPU or {gpus:g} GPU"
    )


def _any_fits(bundle: Bundle) -> bool:
    return any(_fits(bundle, node["Resources"]) for node in _nodes())


def _fits(bundle: Bundle, resources: Bundle) -> bool:
    return all(resources.get(name, 0) >= amount for name, amount in bundle.items())


def _on_head(function: Callable[[], Result]) -> Result:
    if ray.get_runtime_context().get_node_id() == _head()["NodeID"]:
        return function()
    return ray.get(ray.remote(num_cpus=0, resources=ON_HEAD)(lambda: function()).remote())


def _head() -> dict[str, Any]:
    return next(node for node in _nodes() if ON_HEAD.keys() <= node["Resources"].keys())


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]

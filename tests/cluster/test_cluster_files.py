"""The cluster files, as Ray's launcher reads them. `scripts/try-cluster` runs one."""

import re
import tomllib

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from ray_amcl.config.presets import PRESETS
from tests.cluster.harness import REPO


def filled_in(name):
    return prepare_config(yaml.safe_load((PRESETS / "cluster" / f"{name}.yaml").read_text()))


@pytest.mark.parametrize("name", ["aws", "own-machines"])
def test_with_rays_defaults_each_is_valid_pins_ray_and_opens_no_dashboard(name):
    validate_config(cluster := filled_in(name))
    needed = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["dependencies"]
    (lowest,) = re.findall(r"\bray\[.*?\]>=([\d.]+)", " ".join(needed))
    for node in ("head", "worker"):
        assert f"ray=={lowest}." in " ".join(cluster[f"{node}_setup_commands"])
    assert "0.0.0.0" not in " ".join(cluster["head_start_ray_commands"])


def test_aws_never_falls_back_on_rays_old_image():
    for kind in filled_in("aws")["available_node_types"].values():
        assert kind["node_config"]["ImageId"].lower() not in ("", "latest_dlami")

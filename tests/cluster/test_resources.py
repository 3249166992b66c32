"""What a trial asks for, on made-up clusters. No Ray is started."""

import json
import ntpath
import os
import posixpath
import re
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray
import torch
import yaml
from ray.autoscaler._private.util import prepare_config

from ray_amcl import UserError, load_config, local_ray
from ray_amcl.cluster import actor, nodes, resources
from ray_amcl.cluster.resources import Resources, resources_for
from ray_amcl.config.sweep import ResourcesConfig
from tests.cluster.harness import REPO

FILES = REPO / "configs" / "cluster"
SMALL, LARGE = {"CPU": 2}, {"CPU": 4, "GPU": 1}


class Cluster:
    """A head, its workers, and those that join one at each look, on a clock of its own."""

    def __init__(self, home):
        self.home, self.address, self.workers, self.joining = home, "192.0.2.10", [], []
        self.requests, self.now, self.usable = [], 0, True

    def launched_from(self, name):
        """Leaves the file on the head, filled in by Ray's own launcher."""
        plan = prepare_config(yaml.safe_load((FILES / f"{name}.yaml").read_text()))
        (self.home / "ray_bootstrap_config.yaml").write_text(json.dumps(plan))

    def nodes(self):
        return [
            {"NodeID": n, "Alive": True, "NodeManagerAddress": self.address, "Resources": each}
            for n, each in enumerate([SMALL | nodes.ON_HEAD, *self.workers])
        ]

    def totals(self):
        return {"GPU": sum(each.get("GPU", 0) for each in self.workers)}

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        assert self.requests, "an autoscaler would start nothing"
        assert self.now < 10 * nodes.PATIENCE, "it waits for ever"
        self.now += 60
        if self.joining and (worker := self.joining.pop(0)):
            self.workers.append(worker)


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    cluster = Cluster(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("RAY_CLUSTER_NAME", "ANYSCALE_CLUSTER_ID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(ray, "nodes", cluster.nodes)
    monkeypatch.setattr(ray, "cluster_resources", cluster.totals)
    monkeypatch.setattr(ray, "get_runtime_context", lambda: SimpleNamespace(get_node_id=lambda: 0))
    monkeypatch.setattr(ray.util, "placement_group", cluster.requests.append)
    monkeypatch.setattr(ray.util, "remove_placement_group", lambda _: cluster.requests.pop())
    monkeypatch.setattr(nodes, "time", cluster)
    monkeypatch.setattr(resources, "_torch_can_use_a_gpu", lambda: cluster.usable)
    yield cluster
    assert cluster.requests == []


def ask(device="auto", **asked):
    return resources_for(ResourcesConfig(**asked), [load_config({"train.device": device})])


def test_a_gpu_is_taken_only_if_torch_can_use_it(cluster):
    assert ask().gpu == 0
    cluster.workers = [LARGE]
    assert [ask().gpu, ask("cuda").gpu, ask("cpu").gpu, ask(gpu=0.25).gpu] == [1, 1, 0, 0.25]
    cluster.usable = False
    assert ask().gpu == 0
    for insisting in ({"gpu": 0.25}, {"device": "cuda"}):
        with pytest.raises(UserError, match="a GPU that torch cannot use"):
            ask(**insisting)


@pytest.mark.parametrize("file", [None, "own-machines", "aws"])
def test_what_no_node_has_or_will_have_is_refused_at_once(cluster, file):
    if file:
        cluster.launched_from(file)
    cluster.workers = [SMALL, LARGE]
    with pytest.raises(UserError, match=r"needs 17 CPU and 1 GPU .* no node has over 4 CPU or 1"):
        ask(cpu=17)
    assert cluster.now == 0


def test_a_local_ray_does_not_count_on_its_machines_autoscaler(cluster):
    cluster.launched_from("aws")
    cluster.address = "127.0.0.1"
    with pytest.raises(UserError, match="none that does can be started"):
        ask(cpu=4)


def test_fixed_machines_are_waited_for_until_the_last_has_joined(cluster):
    cluster.launched_from("own-machines")
    cluster.joining = [SMALL, LARGE]
    assert ask(gpu=1) == Resources(1, 1)
    cluster.workers, cluster.joining, cluster.now = [], [SMALL, SMALL], 0
    with pytest.raises(UserError, match="none that does has joined"):
        ask(gpu=1)
    assert cluster.now == 120


@pytest.mark.parametrize("kuberay", [False, True])
def test_a_machine_that_never_joins_is_given_up(cluster, monkeypatch, kuberay):
    if kuberay:
        monkeypatch.setenv("RAY_CLUSTER_NAME", "ours")
    else:
        cluster.launched_from("own-machines")
    with pytest.raises(UserError, match="none that does has joined"):
        ask(gpu=1)
    assert cluster.now == nodes.PATIENCE


def test_a_kind_of_node_that_fits_is_waited_for_however_long(cluster):
    cluster.launched_from("aws")
    cluster.joining = [*[None] * 100, LARGE]
    assert ask(gpu=0.25) == Resources(1, 0.25)
    assert cluster.now > nodes.PATIENCE


@pytest.fixture
def build_workers(monkeypatch):
    """Gives what each worker could see when it chose its GPU, and which that was."""
    chosen = []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.version, "hip", None)
    monkeypatch.setattr(
        torch.cuda, "set_device", lambda n: chosen.append((os.environ["CUDA_VISIBLE_DEVICES"], n))
    )
    monkeypatch.setattr(ray, "put", lambda thing: thing)
    monkeypatch.setattr(ray, "get", lambda thing: thing)
    monkeypatch.setattr(ray, "wait", lambda pending: (pending[:1], pending[1:]))

    def build(*places):
        def handle(place):
            methods = {"place": lambda: place, "build": lambda *_: None}
            methods["share_gpus"] = actor.TrainerActor().share_gpus
            return SimpleNamespace(**{k: SimpleNamespace(remote=v) for k, v in methods.items()})

        starter = SimpleNamespace(remote=map(handle, places).__next__)
        monkeypatch.setattr(ray, "remote", lambda **_: lambda _: starter)
        actor.Actors(Resources(2, 2)).build(load_config({"train.workers": 2}), None)
        return chosen

    return build


def test_workers_see_each_others_gpus_and_compute_on_their_own(build_workers):
    assert build_workers(("node", ["5"]), ("node", ["2"])) == [("2,5", 1), ("2,5", 0)]


def test_workers_on_two_machines_are_refused(build_workers):
    with pytest.raises(UserError, match="must be on one machine"):
        build_workers(("one", ["0"]), ("other", ["0"]))


def test_rays_home_is_private_on_windows_too_and_the_workers_have_the_users(monkeypatch):
    def init(*_, runtime_env, **__):
        for paths in (posixpath, ntpath):
            assert Path(paths.expanduser("~"), "ray_bootstrap_config.yaml").read_text() == "{}"
        assert runtime_env["env_vars"] == {"HOME": home, "USERPROFILE": home}
        raise InterruptedError

    home = str(Path.home())
    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    with pytest.raises(InterruptedError), local_ray():
        pass


@pytest.mark.parametrize("file", sorted(FILES.glob("*.yaml")), ids=lambda file: file.stem)
def test_the_cluster_files_install_every_extra(file):
    project = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    commands = "\n".join(yaml.safe_load(file.read_text())["setup_commands"])
    extras = re.search(r"pip install .*\[(.+)\]", commands)[1].split(",")
    assert set(extras) == project["optional-dependencies"].keys() - {"dev"}

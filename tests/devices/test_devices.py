import json
import subprocess
import sys

import pytest

from ray_amcl import UserError, load_config, local_ray
from ray_amcl.api import check_device as checking
from ray_amcl.cluster.resources import Resources
from ray_amcl.config.models import MODELS
from ray_amcl.models.word.layers.kernels import WordLoss
from tests.cluster.harness import REPO
from tests.pretrained.networks import write_network


@pytest.fixture(scope="module")
def on_stand_in(corpus_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-in")
    arguments = corpus_file, write_network(folder / "network", "llama"), folder / "run"
    script = [sys.executable, "-m", "tests.devices.on_stand_in", *arguments]
    return json.loads(subprocess.check_output(script, cwd=REPO))


def test_every_model_agrees_with_the_cpu_and_resumes(on_stand_in):
    checks = on_stand_in["checks"]
    assert {(each["model"], each["device"]) for each in checks} == {(m, "standin") for m in MODELS}
    assert [each for each in checks if not (each["agrees"] and each["resumes_exactly"])] == []


def test_no_rule_of_cuda_is_broken_and_the_callers_state_is_kept(on_stand_in):
    assert on_stand_in["faults"] == []
    assert on_stand_in["left_alone"]


def test_a_run_under_agreement_names_its_device_and_opens_on_a_cpu(on_stand_in):
    assert sorted(on_stand_in["rounds"][0]["agreement"].values()) == pytest.approx([-1, 1])
    assert on_stand_in["hardware"] == {"device": "standin", "precision": "bf16", "gpu": "Stand-in"}
    on_device, on_cpu = on_stand_in["replies"]
    assert on_device == on_cpu != [""]


def test_check_takes_every_word_model_unless_one_is_named(corpus_file, monkeypatch):
    monkeypatch.setattr(checking, "compare", lambda config, prepared: config.model.name)
    names = checking.check_device(overrides={"data.path": str(corpus_file)})
    assert set(names) == MODELS.keys() - {"pretrained"}


def test_check_fails_on_a_gradient_that_is_wrong_in_bf16(command, corpus_file, monkeypatch):
    words = ["check", "model.name=hred", f"data.path={corpus_file}", "train.precision=bf16"]
    words += ["train.steps=2", "train.batch_size=4", "model.hidden=8"]
    assert "cpu in bf16, against the CPU in fp32" in command(*words)

    def backward(context, gradient, margins, right=WordLoss.backward):
        return right(context, gradient * context.saved_tensors[0].element_size() / 4, margins)

    monkeypatch.setattr(WordLoss, "backward", backward)
    assert "Unlike the CPU in fp32: hred" in command(*words, status=1)


def test_a_trial_keeps_to_the_gpus_that_it_was_given():
    assert [Resources(1, n).fitted(load_config()).train.device for n in (0, 1)] == ["cpu", "auto"]
    assert Resources(5, 2).split(2) == Resources(2, 1)
    assert Resources(1, 0).split(3) == Resources(0.333, 0)
    with pytest.raises(UserError, match="needs a GPU for each, but has 1 in all"):
        Resources(1, 1).split(2)


def test_local_ray_refuses_a_ray_that_would_leave_loopback(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.setattr("ray.util.get_node_ip_address", lambda: "192.0.2.1")
    with pytest.raises(UserError, match="would listen on every interface"), local_ray():
        pass

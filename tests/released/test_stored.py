"""What each released format stored still opens, whole. `make.py` wrote the archives."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from ray_amcl import CurriculumSampler
from ray_amcl.store.run_folder import RunFolder


@pytest.fixture(
    autouse=True, params=sorted(Path(__file__).parent.glob("*.zip")), ids=lambda path: path.stem
)
def stored(request, command, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)


def test_a_finished_model_gives_its_stored_loss(command):
    stored = RunFolder(Path("sweep/rl-seed0")).read("result")["test"]
    scores = json.loads(command("evaluate", "sweep/rl-seed0", "--json"))
    assert scores["loss"] == pytest.approx(stored["loss"], abs=0.01)


def test_an_unfinished_run_goes_on_to_the_end_of_its_twin(command):
    run, twin = RunFolder(Path("unfinished")), RunFolder(Path("sweep/rl-seed0"))
    rounds, seconds = run.rounds()[:2], run.read("timing")["rounds"]  # as of its checkpoint
    command("train", "run.yaml", "--out", "unfinished")
    assert (run.rounds()[:2], run.read("timing")["rounds"][:2]) == (rounds, seconds)
    ours, theirs = (each.read("result")["test"]["loss"] for each in (run, twin))
    assert ours == pytest.approx(theirs, abs=0.01)


def test_a_sweep_is_recognised_and_gives_its_verdict_again(command):
    assert command("sweep", "sweep.yaml", "--out", "sweep", "--dry-run").count("finished") == 2
    verdict = Path("sweep/verdict.json")
    stored = json.loads(verdict.read_text())["arms"]["rl"]
    verdict.unlink()
    command("report", "sweep")
    again = json.loads(verdict.read_text())["arms"]["rl"]
    assert (again["difference"], again["verdict"]) == (stored["difference"], stored["verdict"])


def test_a_scoring_gives_its_page(command):
    command("report", "scoring")
    assert "fit" in Path("scoring/report.html").read_text()


def test_a_samplers_state_gives_the_rest_of_its_batches():
    saved = torch.load("sampler.pt", weights_only=True)
    sampler = CurriculumSampler(**saved["arguments"])
    sampler.load_state_dict(saved["state"])
    assert list(sampler) == saved["rest"]


@pytest.mark.parametrize("model", ["Bag", "OwnDescents"])
def test_plug_ins_still_work(command, model):
    keys = {"model.name": model, "curriculum.policy": "Wandering", "data.format": "reader"}
    keys["curriculum.attributes"] = "questions"
    words = [f"{key}=tests.released.plugins:{name}" for key, name in keys.items()]
    command("train", "run.yaml", *words, "curriculum.curricula=null", "--out", "plugged")
    first, *_, last = RunFolder(Path("plugged")).rounds()
    assert last["metrics"]["loss"] < first["metrics"]["loss"]

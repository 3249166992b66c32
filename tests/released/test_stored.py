"""What each released format stored still opens, whole. `make.py` wrote the archives."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from ray_amcl import CurriculumSampler, UserError, load_config
from ray_amcl.api.local import train_here
from ray_amcl.cluster.search import waves
from ray_amcl.config.layers import flatten
from ray_amcl.config.sweep import load_sweep
from ray_amcl.store import checkpoints
from ray_amcl.store.formats import FORMAT
from ray_amcl.store.locks import changes
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import SweepFolder


@pytest.fixture(
    autouse=True, params=sorted(Path(__file__).parent.glob("*.zip")), ids=lambda path: path.stem
)
def stored(request, command, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    # Format 2's was made relative after it was written, so its digest is wrong.
    settings = json.loads((scoring := tmp_path / "scoring/scoring.json").read_text())
    scoring.write_text(json.dumps({key: settings[key] for key in settings if key != "digest"}))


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


def test_an_unfinished_mixture_goes_on_to_the_end_of_its_twin(command):
    if not Path("mixture.yaml").exists():
        pytest.skip("this archive has no run with sources")
    command("train", "mixture.yaml", "--out", "unfinished_mixture")
    ours, theirs = (RunFolder(Path(n)).read("result") for n in ("unfinished_mixture", "mixture"))
    assert ours["sources"].keys() == theirs["sources"].keys() == {"own", "other1", "other2"}
    assert ours["test"]["loss"] == pytest.approx(theirs["test"]["loss"], abs=0.01)


@pytest.mark.parametrize("run", ["mixture", "selected"])
def test_a_run_with_sources_exports_their_records(command, run):
    if not Path(run).exists():
        pytest.skip("this archive has no such run")
    command("export", run, "--records", "10", "--out", "chosen.jsonl")
    lines = [json.loads(line) for line in Path("chosen.jsonl").read_text().splitlines()]
    assert len(lines) == 10
    for line in lines:
        record = Path(f"sources/{line['source']}.txt").read_text().splitlines()[line["record"] - 1]
        turns = [turn.strip() for turn in record.split("__eou__")]
        assert [each["content"] for each in line["messages"]] == turns[: len(line["messages"])]


def test_a_sweep_is_recognised_and_gives_its_verdict_again(command):
    assert command("sweep", "sweep.yaml", "--out", "sweep", "--dry-run").count("finished") == 2
    verdict = Path("sweep/verdict.json")
    stored = json.loads(verdict.read_text())["arms"]["rl"]
    verdict.unlink()
    command("report", "sweep")
    again = json.loads(verdict.read_text())["arms"]["rl"]
    assert (again["difference"], again["verdict"]) == (stored["difference"], stored["verdict"])


def test_a_seed_that_is_added_compares_with_the_stored_one():
    folder = SweepFolder(Path("sweep"))
    trials = next(waves(load_sweep("sweep.yaml", ["seeds=0,1"]), folder))
    (added,) = (trial for trial in trials if trial.name == "none-seed1")
    new, old = train_here(added.config, folder.path / added.name), folder.run("none-seed0")
    assert new.read("result")["signature"] == old.read("result")["signature"]
    assert changes(old.settings(), new.settings()) == "seed (0 there, 1 here)"


@pytest.mark.parametrize("change", ["train.select=bleu", "data.noise=0.1", "model.name=hred"])
def test_another_command_is_refused(command, change):
    for words in ("train run.yaml --out unfinished", "score run.yaml --out scoring"):
        assert change.partition("=")[0] in command(*words.split(), change, status=2)
    words = ["sweep", "sweep.yaml", change, "--out", "sweep", "--dry-run"]
    assert "different config" in command(*words, status=2)


def test_opening_a_run_writes_nothing_and_gives_todays_shape(tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before, run = files(), RunFolder(Path("sweep/rl-seed0"))
    records = [run.read(name) for name in ("inputs", "result", "timing", "draws", "digests")]
    states = [checkpoints.load(path) for path in run.checkpoints.glob("*.pt")]
    assert {each["format"] for each in (*records, *states, *run.rounds())} == {FORMAT}
    assert records[0]["config"] == run.settings()
    assert flatten(run.settings()).keys() <= flatten(load_config("run.yaml").plain()).keys()
    assert checkpoints.load(run.path / "policy.pt")["agreement"] is False
    assert checkpoints.read_pairs(run.path)["seen"].sum() == 12 * 8
    assert run.damaged("") == []
    assert files() == before
    (run.path / "generations.jsonl").unlink()
    with pytest.raises(UserError, match=r"generations\.jsonl is missing"):
        run.require_whole("")


def test_a_scoring_gives_its_page_and_is_made_again(command):
    command("report", "scoring")
    assert "fit" in Path("scoring/report.html").read_text()
    stored = Path("scoring/scores.jsonl").read_text().splitlines()
    command("score", "run.yaml", "--out", "scoring")
    again = Path("scoring/scores.jsonl").read_text().splitlines()
    assert [json.loads(line)["length"] for line in again] == [
        json.loads(line)["length"] for line in stored
    ]


def test_a_samplers_state_gives_the_rest_of_its_batches():
    saved = torch.load("sampler.pt", weights_only=True)
    sampler = CurriculumSampler(**saved["arguments"])
    sampler.load_state_dict(saved["state"])
    assert list(sampler) == saved["rest"]

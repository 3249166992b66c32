"""What each released format stored still opens, whole. `make.py` wrote the archives."""

import json
import shlex
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from ray_amcl import CurriculumSampler, UserError, load_config
from ray_amcl.cli.settings import run_config
from ray_amcl.config.layers import flatten
from ray_amcl.store import checkpoints
from ray_amcl.store.formats import FORMAT
from ray_amcl.store.locks import changes
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import SweepFolder
from tests.cluster.harness import LauncherWithoutRay

AWKWARD = "-it's $HOME; a=b"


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


def way_on(refusal):
    program, *words = shlex.split(refusal.partition(" holds, run: ")[2])
    assert program == "ray-amcl"
    return words


def test_an_unfinished_run_goes_on_to_the_end_of_its_twin(command):
    run, twin = RunFolder(Path("unfinished").rename(AWKWARD)), RunFolder(Path("sweep/rl-seed0"))
    rounds, seconds = run.rounds()[:2], run.read("timing")["rounds"]  # as of its checkpoint
    command(*way_on(command("train", "run.yaml", "seed=1", f"--out={AWKWARD}", status=2)))
    assert (run.rounds()[:2], run.read("timing")["rounds"][:2]) == (rounds, seconds)
    ours, theirs = (each.read("result")["test"]["loss"] for each in (run, twin))
    assert ours == pytest.approx(theirs, abs=0.01)


@pytest.mark.parametrize("under_ray", [False, pytest.param(True, marks=pytest.mark.long)])
def test_an_unfinished_sweep_is_finished_with_a_seed_that_compares(command, monkeypatch, under_ray):
    if not under_ray:
        LauncherWithoutRay.install(monkeypatch)
    monkeypatch.setattr("ray_amcl.report.run_page.run_page", lambda *_: Mock())
    folder = SweepFolder(Path("sweep").rename(AWKWARD))
    twin = RunFolder(folder.run("rl-seed0").path.rename("twin"))
    Path("unfinished").rename(folder.path / "rl-seed0")
    words = ["sweep.yaml", "seeds=1", "train.steps=9", f"--out={AWKWARD}"]
    command(*way_on(command("sweep", *words, status=2)))

    assert [folder.run(each.name).state for each in folder.read().trials] == ["finished"] * 4
    ours, theirs = (each.read("result")["test"]["loss"] for each in (folder.run("rl-seed0"), twin))
    assert ours == pytest.approx(theirs, abs=0.01)
    new, old = folder.run("none-seed1"), folder.run("none-seed0")
    assert new.read("result")["signature"] == old.read("result")["signature"]
    assert changes(old.settings(), new.settings()) == "seed (0 there, 1 here)"


def test_an_unfinished_mixture_goes_on_to_the_end_of_its_twin(command):
    if not Path("mixture.yaml").exists():
        pytest.skip("this archive has no run with sources")
    command("train", "unfinished_mixture", "--out", "unfinished_mixture")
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


def test_an_unfinished_run_takes_the_amount_that_its_twin_took(command):
    if not Path("amount.yaml").exists():
        pytest.skip("this archive has no run that finds its amount")
    assert RunFolder(Path("unfinished_amount")).state == "unfinished"
    command("train", "unfinished_amount", "--out", "unfinished_amount")
    ours, theirs = (RunFolder(Path(n)).read("result") for n in ("unfinished_amount", "amount"))
    assert ours["test"]["loss"] == pytest.approx(theirs["test"]["loss"], abs=0.01)
    command("export", "amount", "--out", "taken.jsonl")
    assert len(Path("taken.jsonl").read_text().splitlines()) == ours["added"] == theirs["added"] > 0


def test_a_sweep_is_recognised_and_gives_its_verdict_again(command):
    assert command("sweep", "sweep", "--out", "sweep", "--dry-run").count("finished") == 2
    verdict = Path("sweep/verdict.json")
    stored = json.loads(verdict.read_text())["arms"]["rl"]
    verdict.unlink()
    command("report", "sweep")
    again = json.loads(verdict.read_text())["arms"]["rl"]
    assert (again["difference"], again["verdict"]) == (stored["difference"], stored["verdict"])


def test_a_folder_or_its_config_file_gives_the_settings_that_it_had():
    stored = RunFolder(Path("unfinished")).settings()
    for source in ("unfinished", "unfinished/config.yaml"):
        assert changes(stored, run_config([source], Path("new")).plain()) == ""


def test_a_preset_that_is_gone_is_refused_with_the_way_on(command):
    for kind, preset, out in [("train", "wae_study", "unfinished"), ("sweep", "phases", "sweep")]:
        whole = str(Path(out).absolute())
        assert way_on(command(kind, preset, "--out", out, status=2)) == [
            kind,
            whole,
            "--out",
            whole,
        ]
        assert "holds" not in command(kind, preset, "--out", "new", status=2)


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
    command("score", "run.yaml", "--out", "again")
    again = Path("again/scores.jsonl").read_text().splitlines()
    assert [json.loads(line)["length"] for line in again] == [
        json.loads(line)["length"] for line in stored
    ]


def test_a_samplers_state_gives_the_rest_of_its_batches():
    saved = torch.load("sampler.pt", weights_only=True)
    sampler = CurriculumSampler(**saved["arguments"])
    sampler.load_state_dict(saved["state"])
    assert list(sampler) == saved["rest"]

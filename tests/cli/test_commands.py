import io
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ray_amcl.cluster.search import waves
from ray_amcl.config.presets import presets
from ray_amcl.config.sweep import load_sweep
from tests.tiny import TINY, write_yaml

# Prints the heavy libraries that a command imported, and whether it started Ray.
PROBE = """
import sys
from ray_amcl.cli.main import main
try:
    main()
finally:
    print("imported:", *sorted({"torch", "ray"} & set(sys.modules)))
"""


@pytest.mark.parametrize(
    ("words", "status", "imported"),
    [
        ("--help", 0, ""),
        ("train trian.steps=1 --out x", 2, ""),
        ("sweep policies train.steps=0 --out x", 2, ""),
        ("sweep policies --dry-run", 0, ""),
        ("sweep data.path=missing --dry-run", 2, ""),
    ],
)
def test_help_and_mistakes_do_not_wait_for_torch_or_ray(tmp_path, words, status, imported):
    ran = subprocess.run(
        [sys.executable, "-c", PROBE, *words.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ran.returncode, ran.stdout.splitlines()[-1]) == (status, f"imported:{imported}")
    assert len(ran.stderr.splitlines()) == bool(status)


@pytest.mark.parametrize("verb", ["train", "sweep", "score"])
@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("missing.yaml", "missing.yaml is neither a file nor a"),
        ("data.path=missing.txt", "missing.txt"),
        ("data.path=empty.txt", "empty.txt"),
        ("data.vectors=missing.vec", "missing.vec"),
        ("curriculum.atributes=length", "Did you mean curriculum.attributes?"),
        ("curriculum.attributes=lenght", "Did you mean length?"),
        ("train.batch_size=-1", "train.batch_size"),
    ],
)
def test_a_mistake_exits_2_with_one_message_and_writes_nothing(
    command, tmp_path, verb, word, cause
):
    (tmp_path / "empty.txt").write_text("\n")
    (message,) = command(verb, word, "--out", "out", status=2).splitlines()
    assert cause in message
    assert not (tmp_path / "out").exists()


def test_data_shows_counts_and_pairs(command, tmp_path):
    (tmp_path / "one.txt").write_text("Hi [bold]. __eou__ Hello! __eou__ Bye. __eou__\n")
    pairs = [json.loads(line) for line in command("data", "one.txt", "--pairs").splitlines()]
    assert pairs[1] == {"split": "train", "context": ["Hi [bold].", "Hello!"], "response": "Bye."}
    assert json.loads(command("data", "one.txt", "--json"))["pairs"]["train"] == 2
    assert "Format: eou" in command("data", "one.txt")


def test_train_then_evaluate_generate_and_chat(command, corpus_file, tmp_path, monkeypatch):
    settings = [write_yaml(tmp_path / "tiny.yaml", TINY), f"data.path={corpus_file}"]
    assert "report.html" in command("train", *settings, "--out", "k=1")
    result = json.loads((tmp_path / "k=1" / "result.json").read_text())["test"]
    assert json.loads(command("evaluate", "k=1", "--json")) == result

    files = [
        word
        for flag in ("--replies", "--references", "--contexts")
        for word in (flag, "k=1/generations.jsonl")
    ]
    result.pop("loss")
    assert json.loads(command("evaluate", *files, settings[1], "--json")) == pytest.approx(result)

    (tmp_path / "contexts.txt").write_text("the cat\r\n\r\na dog __eou__ the bird\r\n")
    replies = command("generate", "k=1", "contexts.txt").splitlines()
    assert len(replies) == 2
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"the cat\n")))
    assert command("generate", "k=1").splitlines() == replies[:1]
    monkeypatch.setattr(sys, "stdin", io.StringIO("the cat\nand then\n\nthe cat\n"))
    assert command("chat", "k=1").splitlines()[::2] == [replies[0]] * 2


def test_evaluating_files_keeps_empty_replies_and_refuses_a_mismatch(command, tmp_path):
    (tmp_path / "true.txt").write_text("one two three four\nfive six\n\n")
    (tmp_path / "said.txt").write_bytes("\ufeffOne two three four\r\n\r\n".encode())
    scores = json.loads(
        command("evaluate", "--replies", "said.txt", "--references", "true.txt", "--json")
    )
    assert (scores["bleu"], scores["length"], "coherence" in scores) == (0.5, 2, False)
    (tmp_path / "said.txt").write_text("one\n")
    assert "said.txt has 1 lines, but true.txt has 2" in command(
        "evaluate", "--replies", "said.txt", "--references", "true.txt", status=2
    )


def test_a_dry_run_lists_trials_and_their_needs(command, tmp_path):
    lines = command("sweep", "policies", "seeds=[4]", "--dry-run", "--out", "out").splitlines()
    needs = {line.split()[0]: "confidence model, T" in line for line in lines if "-seed4" in line}
    assert needs == {
        "none-seed4": False,
        "rl-seed4": True,
        "random-seed4": True,
        "anti-seed4": True,
    }
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "word",
    [
        "data.path=missing",
        "data.sources=missing",
        "data.sources.a=missing*.txt",
        "data.sources={a: {path: missing}}",
        "grid.data.vectors=null,missing",
    ],
)
def test_a_dry_run_refuses_a_path_that_leads_nowhere(command, word):
    assert re.search(r"no file or folder \S+missing", command("sweep", word, "--dry-run", status=2))


@pytest.mark.parametrize("path", ["-", "hf://datasets/a/b", "*.txt"])
def test_a_dry_run_takes_standard_input_a_url_or_a_pattern(command, tmp_path, path):
    (tmp_path / "one.txt").touch()
    assert "6 trials" in command("sweep", f"data.path={path}", "--dry-run")


@pytest.mark.parametrize(("verb", "kind"), [("train", "run"), ("sweep", "sweep")])
def test_help_says_in_a_line_what_each_preset_is_for(command, verb, kind):
    listed = re.findall(
        r"^    (\w+)  +[A-Z`].*[.?]$", text := command(verb, "--help"), re.MULTILINE
    )
    assert listed == list(presets(kind))
    assert max(map(len, text.splitlines())) <= 80


def test_the_version(command):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert command("--version") == f"ray-amcl {project['version']}\n"


def test_a_sweep_names_a_key_only_if_no_trial_reads_it(caplog):
    for key in ("curriculum.duration=9", "curriculum.mixture=1,2", "arms.none.curriculum.cap=0.5"):
        sweep = load_sweep("policies", [key])
        sweep.warn_of_unused_keys(next(waves(sweep, None)))
    assert [line.split()[0] for line in caplog.messages] == ["curriculum.mixture", "curriculum.cap"]

"""The manual's commands and programs, run in their order, on a tiny corpus and for a few steps.

A block that opens with ```sh cluster needs machines, and is left to `scripts/try-cluster`.
"""

import argparse
import io
import json
import os
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
import yaml

from ray_amcl.atomic import write_lines
from ray_amcl.cluster.session import local_ray
from ray_amcl.config.loading import load_config
from ray_amcl.config.presets import presets
from ray_amcl.config.sweep import load_sweep
from ray_amcl.store.formats import FORMAT
from tests.docs import config_keys
from tests.pretrained.networks import write_network
from tests.report.synthetic import SweepBuilder
from tests.tiny import WORDS, write_corpus

REPO = Path(__file__).parents[2]
PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]
BRIEFLY = [
    *("train.steps=4", "train.validate_every=2", "train.batch_size=4"),
    *("train.validation_pairs=8", "train.evaluation_pairs=8", "decoding.max_words=4"),
]
# Two trials of two steps. With two CPUs each, they take turns in one pair of processes.
TUNES_SIZES = re.compile(r'(num_samples=|"train.steps": (?=\d{3})|"cpu": )\d+')
HUB_MODEL = re.compile(r"(EleutherAI|HuggingFaceTB)/[\w.-]+")


def blocks(page):
    return re.findall(r"^```([\w ]*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(block):
    lines = re.split(r"\n| && ", block.replace("\\\n", " "))
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.fixture
def desk(command, corpus_file, tmp_path, monkeypatch):
    """The working folder, with the files that the manual speaks of."""
    for name in ("dailydialog", "personachat", "switchboard"):
        (tmp_path / name).mkdir()
        shutil.copy(corpus_file, tmp_path / name / "train.txt")
    shutil.copy(corpus_file, tmp_path / "PATH")
    dialogues = [line.split("__eou__")[:-1] for line in corpus_file.read_text().splitlines()]
    write_lines(tmp_path / "chats.jsonl", dialogues)
    (tmp_path / "other").mkdir()
    for name in ("forum", "tickets"):
        talks = write_corpus(tmp_path / name, 40, len(name)).read_text().splitlines()
        write_lines(
            tmp_path / f"other/{name}.jsonl", [each.split("__eou__")[:-1] for each in talks]
        )
    shutil.copytree(tmp_path / "other", tmp_path / "pool/sources")
    shutil.copy(tmp_path / "chats.jsonl", tmp_path / "pool/own.jsonl")
    for width in (100, 200, 300):
        rows = (word + f" {i % 3} {i % 5} {i % 7} 1" * (width // 4) for i, word in enumerate(WORDS))
        (tmp_path / f"glove.6B.{width}d.txt").write_text("\n".join(rows))
    for name in ("contexts", "replies", "references"):
        (tmp_path / f"{name}.txt").write_text("the cat\na dog\n")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.StringIO("hello\n"))
    yield tmp_path
    sys.modules.pop("mine", None)


@pytest.fixture
def one_ray(desk, monkeypatch):
    """For all of a page's programs, each of which would start its own."""
    monkeypatch.setenv("PYTHONPATH", str(REPO))
    monkeypatch.setattr("ray_amcl.local_ray", nullcontext)
    monkeypatch.setattr("ray.train.constants.DEFAULT_STORAGE_PATH", str(desk / "ray_results"))
    monkeypatch.setattr("ray_amcl.report.writing.MOST_TRIALS_WITH_FIGURES", 0)
    with local_ray():
        yield


def tiny_network():
    return str(
        Path("network") if Path("network").exists() else write_network(Path("network"), "llama")
    )


def taken_for_granted(page, command):
    """Makes the folders that a page's commands read, and gives the names that its programs use."""
    if page == "judging":
        for run in ("runs/paced", "runs/plain"):
            command("train", "curriculum.policy=none", *BRIEFLY, "--out", run)
    if page == "verdict":
        SweepBuilder(Path("runs/controls")).add("none", [3, 3.1, 3.2]).add("paced", [2.9, 3, 3])
    dialogues = [json.loads(line) for line in Path("chats.jsonl").read_text().splitlines()]
    weight = torch.nn.Parameter(torch.ones(2))
    return {
        "dialogues": dialogues,
        "labels": [("own", "forum", "tickets")[at % 3] for at in range(len(dialogues))],
        "ranks": [0] * 64 + [*range(1, 201)],
        "validation_items": range(264, 300),
        "collate": list,
        "train_on": lambda batch: 1.0,
        "validation_loss": lambda: 1.0,
        "loss_of": lambda indices: (weight * float(indices[0])).square().sum(),
        "optimiser": torch.optim.Adam([weight]),
    }


def run_ours(words, command):
    if words[0] == "sweep":  # tests/cluster runs real ones
        is_select = words[1] == "select" and "--out" in words
        command(*words, "--dry-run", *["base.train.own_epochs=1"] * is_select)
        if not is_select:
            return
        keys = [each for each in words[2:] if "=" not in each or each.startswith(("data", "model"))]
        words = ["train", "select", *keys, "train.own_epochs=1", "train.batch_size=64"]
        command(*words, "decoding.max_words=2", "selection.records=5")
    elif words[0] in ("train", "score", "check"):
        more = ["model.phase_epochs=0.03,0.03"] * ("wae" in " ".join(words))
        more += [f"model.path={tiny_network()}"] * (words[1] in ("pretrained", "lora"))
        command(*words, *BRIEFLY, *more)
    elif words[:2] == ["judge", "tally"]:
        study = json.loads(Path("study/key.json").read_text())["study"]
        (answers,) = (
            text for kind, text in blocks(REPO / "docs/how-to/judging.md") if kind == "json"
        )
        Path("study/answers/one.json").write_text(
            json.dumps(json.loads(answers) | {"study": study})
        )
        command(*words)
    else:
        command(*words)


class Parsed(Exception):
    pass


def check_other(words, monkeypatch):
    """These install, or take minutes on real corpora, so only their names and arguments count."""
    parse = argparse.ArgumentParser.parse_args

    def stop_once_parsed(parser):
        raise Parsed(parse(parser))

    if words[0].startswith("scripts/"):
        assert os.access(REPO / words[0], os.X_OK)
    elif words[:2] == ["python", "-m"]:
        with monkeypatch.context() as patch, pytest.raises(Parsed):
            patch.setattr(argparse.ArgumentParser, "parse_args", stop_once_parsed)
            patch.setattr(sys, "argv", words[2:])
            patch.delitem(sys.modules, words[2], raising=False)
            runpy.run_module(words[2], run_name="__main__")
    else:
        assert words[0] in ("pip", "source"), words


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.long] * (page.stem == "ray")) for page in PAGES],
    ids=lambda page: page.stem,
)
def test_a_page_works_from_top_to_bottom(page, command, desk, monkeypatch, request):
    if page.stem == "ray":
        request.getfixturevalue("one_ray")
    names = taken_for_granted(page.stem, command)
    for language, printed in blocks(page):
        block = HUB_MODEL.sub(lambda _: tiny_network(), printed)
        if language == "yaml":
            file = desk / "example.yaml"
            file.write_text(block)
            is_sweep = {"arms", "search"} & yaml.safe_load(block).keys()
            (load_sweep if is_sweep else load_config)(file)
        elif language == "python" and block.startswith("# mine.py"):
            (desk / "mine.py").write_text(block)
            sys.modules.pop("mine", None)
        elif language == "python":
            exec(TUNES_SIZES.sub(r"\g<1>2", block), names)
        elif language:
            assert language in ("text", "json", "sh cluster")
        for words in () if language else commands(block):
            if words[0] == "ray-amcl":
                run_ours(words[1:], command)
            else:
                check_other(words, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_files_that_a_page_names_exist(page):
    folders = "benchmarks|configs|examples|ray_amcl|scripts|tests"
    named = re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.-]*\w", page.read_text())
    assert [path for path in named if not (REPO / path).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", "".join(page.read_text().split("```")[::2]))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_config_page_has_todays_keys():
    assert config_keys.PAGE.read_text() == config_keys.page(), "python -m tests.docs.config_keys"


@pytest.mark.parametrize(("kind", "page"), [("run", "config"), ("sweep", "sweeps")])
def test_every_preset_is_listed(kind, page):
    text = (REPO / "docs/reference" / f"{page}.md").read_text()
    assert [name for name in presets(kind) if f"`{name}`" not in text] == []


def test_the_version_heads_the_changelog_and_has_risen():
    version = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["version"]
    headings = re.findall(r"^## (\S+) \(format (\d+)\)", (REPO / "CHANGELOG.md").read_text(), re.M)
    assert headings[0] == (version, str(FORMAT))
    newest, before = ([*map(int, each.split("."))] for each, _ in headings[:2])
    assert newest > before

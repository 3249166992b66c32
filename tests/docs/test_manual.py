"""The manual's commands and examples, run in their order, on a tiny corpus and for a few steps."""

import io
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from ray_amcl.atomic import write_lines
from ray_amcl.config.loading import load_config
from ray_amcl.config.presets import presets
from ray_amcl.config.sweep import load_sweep
from tests.docs import config_keys
from tests.tiny import WORDS, write_corpus

REPO = Path(__file__).parents[2]
PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]
BRIEFLY = [
    *("train.steps=4", "train.validate_every=2", "train.batch_size=4"),
    *("train.validation_pairs=8", "train.evaluation_pairs=8", "decoding.max_words=4"),
]
# What a page's commands take for granted.
RUNS = {"judging": ["runs/paced", "runs/plain"]}
# The others' Python needs a real corpus or a finished sweep, or has tests of its own.
PYTHON = {"extending", "selection"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ray-amcl ")]


@pytest.fixture
def desk(command, corpus_file, tmp_path, monkeypatch):
    """The working folder, with the files that the manual speaks of."""
    for name in ("dailydialog", "switchboard"):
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
    (tmp_path / "glove.6B.100d.txt").write_text(
        "".join(f"{word} {i % 3} {i % 5} {i % 7 + 1}\n" for i, word in enumerate(WORDS))
    )
    for name in ("contexts", "replies", "references"):
        (tmp_path / f"{name}.txt").write_text("the cat\na dog\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.StringIO("hello\n"))
    yield tmp_path
    sys.modules.pop("mine", None)


def shortened(words):
    """The command that is really run."""
    if words[:2] in (["train", "pretrained"], ["train", "lora"], ["sweep", "select"]):
        from tests.pretrained.networks import write_network

        words = [word for word in words if not word.startswith("model.path=")]
        words.append(f"model.path={write_network(Path('network'), 'llama')}")
    if words[0] == "sweep":  # tests/cluster runs real ones
        return [*words, "--dry-run"]
    if words[0] in ("train", "score", "check"):
        has_phases = "wae" in " ".join(words)
        return [*words, *BRIEFLY, *(["model.phase_epochs=0.03,0.03"] if has_phases else [])]
    return words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_works_from_top_to_bottom(page, command, desk):
    for run in RUNS.get(page.stem, ()):
        command("train", "curriculum.policy=none", *BRIEFLY, "--out", run)
    for language, block in blocks(page):
        if language == "yaml":
            file = desk / "example.yaml"
            file.write_text(block)
            is_sweep = {"arms", "search"} & yaml.safe_load(block).keys()
            (load_sweep if is_sweep else load_config)(file)
        elif language == "python" and block.startswith("# mine.py"):
            (desk / "mine.py").write_text(block)
            sys.modules.pop("mine", None)
        elif language == "python" and page.stem in PYTHON:
            exec(block, {})
        for words in commands(block):
            if words[:2] == ["judge", "tally"]:  # needs raters; tests/judging has them
                continue
            if words[0] == "export" and words[1] == "runs/select":  # which was not trained
                continue
            command(*shortened(words))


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

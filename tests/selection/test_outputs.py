"""What `select` writes harms no other file, and never becomes a part of the heap."""

from pathlib import Path

import pytest

from ray_amcl.config.data import DataConfig
from ray_amcl.errors import RunError
from ray_amcl.reading.sources import list_sources
from ray_amcl.report.page import Page
from tests.mixing.conftest import pairs_of
from tests.tiny import WORDS


@pytest.fixture
def select(command, write):
    write("own/chats.jsonl", pairs_of(WORDS, 20, 0)), write("own/more.zip", "PK")
    write("heap/a.jsonl", pairs_of(WORDS, 20, 1)), write("heap/old.7z", "7z")
    words = ["select", "own", "data.sources=heap", "selection.method=random", "--records", 5]
    return lambda *more, **keys: command(*words, *more, **keys)


@pytest.mark.parametrize(
    ("form", "suffix"),
    [
        ("messages", "jsonl"),
        ("completion", "jsonl.gz"),
        ("messages", "parquet"),
        ("original", "json"),
    ],
)
def test_earlier_outputs_are_no_sources(select, form, suffix):
    out, own = f"out.{suffix}", f"more/mine.{suffix}"
    printed = select("--out", f"heap/{out}", "--own", f"heap/{own}", "--as", form)
    assert "Not read: old.7z (an archive" in printed and "Not read: more.zip" in printed
    Path(f"heap/{out}.html").unlink()
    sources, unread = list_sources(DataConfig(sources="heap"))
    assert [*sources] == ["a"] and "earlier select" in unread[out] == unread[own]
    for alone in (f"heap/{own}", "heap/more"):
        assert [*list_sources(DataConfig(sources=alone)).sources] == ["mine"]


def test_the_page_overwrites_nothing(select, write):
    write("out.jsonl.html", "Mine")
    assert "out.jsonl.html exists" in select("--out", "out.jsonl", status=2)
    assert Path("out.jsonl.html").read_text() == "Mine" and not Path("out.jsonl").exists()
    assert "another --own" in select("--out", "b.jsonl", "--own", "b.jsonl.html", status=2)


def test_a_failure_leaves_nothing_behind(select, monkeypatch):
    def full(*_):
        raise RunError("No space left.")

    assert "another --own" in select("--out", "out.jsonl", "--own", "heap/a.jsonl/x", status=2)
    monkeypatch.setattr(Page, "write", full)
    select("--out", "out.jsonl", "--own", "mine.jsonl", "--as", "original", status=1)
    assert sorted(map(str, Path().iterdir())) == ["heap", "own"]

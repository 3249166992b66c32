"""What `data.sources` may name, on this machine."""

import io
import json
import re
import sys

import pytest
from xopen import xopen

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.mixing import load_with_sources
from ray_amcl.errors import UserError


def talks(name, count=3):
    return [{"prompt": f"What is {name} {n}?", "response": f"It is {name}."} for n in range(count)]


@pytest.fixture
def own(write):
    return write("own.jsonl", [[f"Mine {n}?", f"Yours {n}."] for n in range(20)])


def sizes(own, sources, **keys):
    corpus = load_with_sources(DataConfig(path=own, sources=str(sources), **keys))
    return {name: len(pairs) for name, pairs in list(corpus.sources.items())[1:]}


def test_each_entry_is_read_or_named(own, write, tmp_path, command):
    for name in ("license-faq.jsonl", "readme-chats.jsonl", "bot.log", "old.zip", "README.md"):
        write(f"other/{name}", talks(name))
    (tmp_path / "other/gone.jsonl").symlink_to(tmp_path / "nowhere")
    printed = command("data", own, "data.sources=other")
    table, rest = printed.split("Not read", 1)
    assert re.search(r"license-faq +json \(prompt, response\) +3 +3 +nothing +It is lic", table)
    assert "readme-chats" in table and "gone.jsonl (a broken link)" in rest
    assert all(f"{name} (" in rest for name in ("bot.log", "old.zip", "README.md"))


def test_shards_and_patterns(own, write, tmp_path):
    for number in range(3):
        write(f"heap/train-{number:05}-of-00003.jsonl", talks(f"a{number}"))
        write(f"heap/forum_part{number}.jsonl", talks(f"b{number}"))
    write("heap/gpt4.jsonl", talks("c"))
    with xopen(tmp_path / "heap/gpt5.jsonl.zst", "w") as file:
        file.writelines(json.dumps(each) + "\n" for each in talks("d"))
    assert sizes(own, tmp_path / "heap") == {"forum": 9, "gpt4": 3, "gpt5": 3, "heap": 9}
    assert sizes(own, tmp_path / "**/gpt*") == {"gpt4": 3, "gpt5": 3}
    assert sizes(own, tmp_path / "heap", only=["forum_part1"]) == {"forum_part1": 3}
    with pytest.raises(UserError, match="matches 0 files"):
        sizes(own, tmp_path / "heap/*.csv")


def test_deduplicate_covers_the_sources(own, write):
    heap = write("heap.jsonl", talks("a") * 4)
    counts = [sizes(own, heap, deduplicate=each)["heap"] for each in (False, "own", True)]
    assert counts == [12, 12, 3]


def test_a_heap_may_have_a_broken_record_and_the_own_file_may_not(own, write):
    lines = "".join(json.dumps(each) + "\n" for each in talks("a", 40))
    heap = write("heap.jsonl", '{"prompt": "cut\n' + lines + '{"prompt": 1, "response": true}\n')
    account = load_with_sources(DataConfig(path=own, sources=heap)).audit["sources"]["heap"]
    assert (account["pairs"], account["dropped"]) == (40, {"broken records": 2})
    assert account["notes"][0].startswith("Skipped heap.jsonl, line 1: this is not valid JSON")
    with pytest.raises(UserError, match="line 1: this is not valid JSON"):
        load_with_sources(DataConfig(path=heap))
    with pytest.raises(UserError, match=r"line 41: found 'a', but need .* 4 more records are"):
        sizes(own, write("odd.jsonl", lines + '{"a": 1}\n' * 5))


def test_standard_input(command, monkeypatch):
    text = "".join(json.dumps(each) + "\n" for each in talks("a"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert len(command("data", "-", "--pairs").splitlines()) == 3


def test_a_sources_files_are_in_the_order_in_which_stored_runs_have_them(own, write, tmp_path):
    for name in ("dev", "test", "train"):
        write(f"other/chats/{name}.jsonl", talks(name))
    corpus = load_with_sources(DataConfig(path=own, sources=str(tmp_path / "other")))
    assert corpus.files[1:] == ["train.jsonl", "dev.jsonl", "test.jsonl"]

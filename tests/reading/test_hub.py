"""Data sets on a stand-in for the Hub."""

import json
import logging
import re
from pathlib import Path

import pytest
import yaml

from ray_amcl.config.data import DataConfig
from ray_amcl.config.loading import load_config
from ray_amcl.corpus.corpus import load_corpus
from ray_amcl.corpus.mixing import load_with_sources
from ray_amcl.errors import UserError
from ray_amcl.preparation.commits import at_stored_commits
from ray_amcl.reading import hub
from ray_amcl.reading.places import corpus_files
from ray_amcl.selection.heap import Heap
from ray_amcl.store.run_folder import RunFolder
from tests.reading.servers import FIRST
from tests.tiny import STAND_IN, write_corpus, write_yaml

CHATS = "hf://datasets/ann/chats"
SHARDS = [f"data/{split}-00000-of-00001.jsonl" for split in ("train", "validation", "test")]


def config(name, **splits):
    files = [{"split": split, "path": path} for split, path in splits.items()]
    return {"config_name": name, "data_files": files}


TWO = [config("all", train="*/a.jsonl", test="*/b.jsonl"), config("en", train="en/a.jsonl")]
LANGUAGES = ["en/a.jsonl", "en/b.jsonl", "fr/a.jsonl"]


def talks(name, count=3):
    lines = ({"prompt": f"Ask {n} of {name}", "response": name} for n in range(count))
    return "".join(json.dumps(each) + "\n" for each in lines).encode()


def publish(site, names, configs=None, commit=FIRST):
    """Each file's replies are its own name."""
    card = f"---\n{yaml.safe_dump({'configs': configs})}---\n" if configs else ""
    files = {"README.md": f"{card}# Chats".encode(), ".gitattributes": b"*.jsonl"}
    site.commits[commit] = files | {name: talks(name) for name in names}


def read(url):
    scan = Heap(DataConfig(sources=url)).scan(lambda batch: [0] * len(batch), 100)
    names = sorted({each.conversation.messages[-1].text for each in scan.best})
    assert scan.read == {"chats": 3 * len(names)} or url != CHATS  # and none of them twice
    return names


@pytest.fixture
def own(write):
    return write("own.jsonl", [[f"Mine {n}?", f"Yours {n}."] for n in range(20)])


@pytest.mark.parametrize(
    ("names", "configs", "end", "taken"),
    [
        (SHARDS, None, "", SHARDS[:1]),
        (SHARDS, None, "/data", SHARDS[:1]),
        (SHARDS, None, "?split=test", SHARDS[2:]),
        (SHARDS, None, "?split=train+validation", SHARDS[:2]),
        (SHARDS, None, "/data/t*", SHARDS[::-2]),
        (SHARDS, None, f"/{SHARDS[2]}", SHARDS[2:]),
        (["a.jsonl", "b/c.jsonl"], None, "", ["a.jsonl", "b/c.jsonl"]),
        (["train/a.jsonl", "test/a.jsonl"], None, "", ["train/a.jsonl"]),
        (["train/a.jsonl", "test/test.jsonl"], None, "/test", ["test/test.jsonl"]),
        (["chats.jsonl", "test.jsonl"], None, "", ["chats.jsonl"]),
        (["train.json", "train.jsonl"], None, "", ["train.jsonl"]),
        (LANGUAGES, [TWO[0] | {"default": True}, TWO[1]], "", LANGUAGES[::2]),
        (LANGUAGES, [TWO[0], TWO[1] | {"config_name": "default"}], "", LANGUAGES[:1]),
        (LANGUAGES, TWO, "?config=en", LANGUAGES[:1]),
        (LANGUAGES, TWO, "@v1?split=test&config=all", ["en/b.jsonl"]),
        (LANGUAGES, TWO, "/fr", ["fr/a.jsonl"]),
        (LANGUAGES, TWO[:1], "/en", LANGUAGES[:1]),
        (LANGUAGES, [{"config_name": "x", "data_files": "fr/*"}], "", LANGUAGES[2:]),
        (LANGUAGES, [config(2024, train="fr/*"), TWO[1]], "?config=2024", LANGUAGES[2:]),
        (LANGUAGES, [config("x", train=["en/a*", "en/*"])], "", LANGUAGES[:2]),
        (LANGUAGES, [config("x", train_sft="fr/*", test_sft="en/*")], "", LANGUAGES[2:]),
        (LANGUAGES, [config("x", full="fr/*", eval="en/*")], "", LANGUAGES[2:]),
        ([*SHARDS, "train.jsonl"], [{"config_name": "x", "data_dir": "data"}], "", SHARDS[:1]),
        (SHARDS, [config("x", train=SHARDS[2], test=SHARDS[0])], "", SHARDS[2:]),
    ],
)
def test_a_source_is_one_configs_training_split_or_what_is_named(site, names, configs, end, taken):
    publish(site, names, configs)
    assert read(CHATS + end) == taken
    fetched = {re.sub(f".*/resolve/{FIRST}/", "", path) for _, path, _ in site.requests}
    assert fetched & set(names) == set(taken)


@pytest.mark.parametrize(
    ("configs", "end", "words"),
    [
        (TWO, "", r"but the configs all, en\. Name one .* \?config=all"),
        (TWO, "?config=de", "no config de, but the configs all, en"),
        (TWO, "?config=en&split=test", "no split test, but the split train"),
        (TWO, "/fr?config=en", "no data files in its config en"),
        (TWO, "?subset=en", "takes no subset"),
        (TWO, "/en/*?split=test", "names files"),
        ([config("x", test="en/*")], "", "the one to train on, but the split test"),
        ([config("x", train_a="en/*", train_b="fr/*")], "", "but the splits train_a, train_b"),
        ([config("x", train="gone/*")], "", "no data files in its config x"),
        ([{"data_files": "en/*"}], "", "must include `config_name`"),
        (None, "/de", "nothing there"),
        (None, "@v2", "no such revision"),
        (None, f"@{'c' * 40}", "no such revision"),
        (None, "x", "private, or its name or your token is wrong"),
    ],
)
def test_what_cannot_be_told_is_refused(site, configs, end, words):
    publish(site, LANGUAGES, configs)
    with pytest.raises(UserError, match=words):
        read(CHATS + end)


def test_a_card_cannot_name_a_local_file(site, own):
    publish(site, LANGUAGES, [config("x", train=own)])
    with pytest.raises(UserError, match="Cannot read"):
        read(CHATS)


def test_ones_own_data_set_keeps_the_splits_of_its_card(site):
    names = ["test.jsonl", "b.jsonl", "c.jsonl", "d.jsonl"]
    splits = config("default", train=names[:2], validation="c.jsonl", test="d.jsonl")
    publish(site, [*names, "e.jsonl"], [splits, config("more", train="*.jsonl")])
    corpus = load_corpus(DataConfig(path=CHATS, drop_overlap=False))
    found = [
        {pairs.response_text(index) for index in range(len(pairs))}
        for pairs in (corpus.train, corpus.validation, corpus.test)
    ]
    assert found == [set(names[:2]), {"c.jsonl"}, {"d.jsonl"}]


@pytest.mark.parametrize("folder", ["", "train/"])
def test_what_lies_beside_ones_own_data_is_not_read(site, folder):
    publish(site, [folder + name for name in ("a.jsonl", "LICENSE.txt", "state.json")])
    assert [each.name for each in corpus_files(DataConfig(path=CHATS), [])] == ["a.jsonl"]


@pytest.mark.parametrize("name", ["data", "select", "train"])
def test_commands_say_what_was_taken_and_keep_no_secret(site, command, tmp_path, name):
    publish(site, LANGUAGES, [TWO[0] | {"default": True}, TWO[1]])
    site.files["own.txt"] = write_corpus(tmp_path / "own.txt").read_bytes()
    own = site.url.replace("://", "://ann:s3cret@") + "/own.txt?signature=s3cret"
    words = {
        "data": [own],
        "select": [own, "--out", "out.jsonl"],
        "train": [write_yaml(tmp_path / "a.yaml", STAND_IN), f"data.path={own}", "--out", "run"],
    }
    printed = " ".join(
        (command(name, *words[name], f"data.sources={CHATS}") + command.notes).split()
    )
    assert printed.count(f"Taking the split train of the config all from {CHATS}@{FIRST}.") == 1
    assert "Not read: the split test, the config en (ann/chats gives only the split" in printed
    written = [each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()]
    assert "s3cret" not in printed and not any(b"s3cret" in each for each in written)
    if name == "train":
        assert "Give it whole" in command("export", "run", "--out", "a.jsonl", status=2)
        command("export", "run", f"data.path={own}", "--out", "a.jsonl")


def test_a_run_that_ignored_the_card_keeps_all_its_files(site, own, tmp_path):
    publish(site, SHARDS)
    root = f"{CHATS}@{FIRST}"
    sources = {"chats": root, "folder": {"path": f"{root}/data/"}, "file": f"{root}/{SHARDS[2]}"}
    (folder := RunFolder(tmp_path / "run")).enrol(load_config({"data.sources": sources}))
    inputs = {"format": 3, "config": folder.settings(), "audit": {}}
    (folder.path / "inputs.json").write_text(json.dumps(inputs))
    stored = folder.settings()["data"]["sources"]
    corpus = load_with_sources(DataConfig(path=own, sources=stored))
    assert [len(corpus.sources[name]) for name in sources] == [9, 9, 3]
    again = at_stored_commits(load_config({"data.sources": {"chats": CHATS}}), folder)
    assert read(again.data.sources["chats"]) == sorted(SHARDS)


def test_a_data_set_is_pinned_and_each_file_is_kept_once(site, own, tmp_path, forget):
    publish(site, LANGUAGES)
    pinned = hub.pinned(f"{CHATS}?split=train")
    assert pinned == hub.pinned(f"{CHATS}@refs%2Fpr%2F1?split=train")
    assert pinned == f"{CHATS}@{FIRST}?split=train"
    publish(site, [*LANGUAGES, "new.jsonl"], commit="b" * 40)
    forget()
    assert read(pinned) == LANGUAGES and read(CHATS) == [*LANGUAGES, "new.jsonl"]
    assert len(load_with_sources(DataConfig(path=own, sources=pinned)).sources["chats"]) == 9
    files = [each for each in tmp_path.rglob("*") if each.is_file() and not each.is_symlink()]
    assert list(map(Path.read_bytes, files)).count(talks("en/a.jsonl")) == 1
    assert site.sent == sum(map(len, site.commits["b" * 40].values())) - len(b"*.jsonl")


def test_a_download_goes_on_and_its_signature_is_not_logged(site, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "handlers", [caplog.handler])
    site.commits[FIRST], site.breaks = {"a.jsonl": talks("a")}, [100]
    assert read(CHATS) == ["a"] and site.requests[-1][2] == "bytes=100-"
    assert "resume" in caplog.text and "secret" not in caplog.text


@pytest.mark.parametrize("route", ["chats$", "tree", "resolve", "^/[0-9a-f]{64}"])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ([401], r"your token is wrong \(401\). Log in"),
        ([403], "may not read it"),
        ([403, {"X-Error-Code": "GatedRepo"}], "is gated"),
        ([429], "too many requests"),
        ("silence", "timed out"),
    ],
)
def test_each_failure_has_its_message_at_every_step(site, monkeypatch, route, fault, words):
    if fault == "silence":
        monkeypatch.setattr(hub, "SILENCE", 0.05)
        for name in ("constants.HF_HUB_ETAG_TIMEOUT", "constants.HF_HUB_DOWNLOAD_TIMEOUT"):
            monkeypatch.setattr(f"huggingface_hub.{name}", 0.05)
        monkeypatch.setattr("huggingface_hub.file_download._ETAG_RETRY_TIMEOUT", 0.05)
    publish(site, LANGUAGES)
    site.faults[route] = fault
    with pytest.raises(UserError, match=words) as refusal:
        read(CHATS)
    assert "secret" not in str(refusal.value)

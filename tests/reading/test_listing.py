"""A run and a scan read the same files of a heap, and name those that they pass over."""

import csv
import gzip
import json
import random
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.errors import UserError
from ray_amcl.reading import shards
from ray_amcl.reading.places import conversations_in, corpus_files
from ray_amcl.reading.sources import list_sources
from ray_amcl.selection.heap import Heap

DAYS = [date(2024, 1, 1) + timedelta(day) for day in range(120)]
IDS = [UUID(int=random.Random(seed).getrandbits(128)) for seed in range(4)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content=None):
    """By default, one pair that says the file's name."""
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    content = [{"prompt": "Which?", "response": f"It is {name}"}] if content is None else content
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".parquet":
        parquet.write_table(pa.Table.from_pylist(content), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([content[0], *(each.values() for each in content)])
    else:
        text = "".join(json.dumps(each) + "\n" for each in content).encode()
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


def scanned(sources, **keys):
    return Heap(DataConfig(sources=sources, **keys)).scan(lambda some: [0] * len(some), 10**4)


def texts(placed):
    return sorted([message.text for message in each.conversation.messages] for each in placed)


def read_both_ways(sources, **keys):
    """The scan, once it has given what a run and an export would read."""
    scan, whole = scanned(sources, **keys), []
    for name, config in list_sources(DataConfig(sources=sources, **keys)).sources.items():
        prepared = load_prepared(config, hold_out=False)
        assert prepared.audit["conversations"] == scan.read[name]
        whole += conversations_in(name, config, prepared.files)
    assert texts(scan.best) == [each for each in texts(whole) if max(map(len, each)) < 10**5]
    return scan


GROUPS = {
    "unpadded": ([f"forum_part{n}.jsonl" for n in range(1, 13)], "", {"forum": 12}),
    "days": ([f"chats-{day}.jsonl" for day in DAYS[:3]], "", {"chats": 3}),
    "hours": ([f"{DAYS[0]:%Y%m%d}T{hour}0000Z.csv" for hour in (10, 11)], "", {"heap": 2}),
    "ray": ([f"{n}_{IDS[n].hex}_00000{n}-0.parquet" for n in range(3)], "", {"heap": 3}),
    "spark": ([f"part-00000-{each}-c000.json" for each in IDS], "", {"heap": 4}),
    "uuids": ([f"chat_{each}.jsonl" for each in IDS], "", {"chat": 4}),
    "hive": ([f"dt={day}/part-0.jsonl" for day in DAYS[:3]], "", {"heap": 3}),
    "hive by pattern": ([f"a/dt={day}/0.jsonl" for day in DAYS[:3]], "**/*", {"0": 3}),
    "languages": (["lang=en/0.jsonl", "lang=fr/0.jsonl"], "", {"lang=en": 1, "lang=fr": 1}),
    "many numbers": ([f"log{n}.jsonl" for n in range(101)] + ["b.csv"], "", {"log": 101, "b": 1}),
    "many folders": ([f"{day:%Y/%m/%d}/chats.jsonl" for day in DAYS], "**/*", {"chats": 120}),
    "many names": (
        [f"{a}{b}.jsonl" for a in "ghijklmnopq" for b in "rstuvwxyz+"],
        "",
        {"heap": 110},
    ),
    "one name": (["a/chats.jsonl", "b/chats.jsonl"], "**/*.jsonl", {"a-chats": 1, "b-chats": 1}),
    "splits": (
        [f"{split}-0000{n}-of-00002.jsonl" for split in ("train", "test") for n in (0, 1)],
        "",
        {"train": 2, "test": 2},
    ),
    "train in a name": (["a/train.jsonl", "a/test.jsonl", "a/billing.jsonl"], "", {"a": 3}),
    "matched folders": (["2023/a.jsonl", "2024/b/c.jsonl"], "*4", {"c": 1}),
}


@pytest.mark.parametrize("case", GROUPS)
def test_the_parts_of_a_whole_are_one_source(case):
    names, pattern, sizes = GROUPS[case]
    for name in names:
        save(f"heap/{name}")
    scan = read_both_ways(f"heap/{pattern}")
    assert (scan.read, scan.unread) == (sizes, {})


@pytest.mark.parametrize("pattern", ["c-2024-*", "c-202[4]-part?.jsonl", "*-part[12].*", "*t1*"])
def test_a_pattern_reads_what_it_matches(pattern):
    for name in (f"c-{year}-part{n}.jsonl" for year in (2023, 2024) for n in (1, 2, 3, 10)):
        save(f"heap/{name}")
    replies = [reply for _, reply in texts(read_both_ways(f"heap/{pattern}").best)]
    assert replies == sorted(f"It is {each}" for each in Path("heap").glob(pattern))


PASSED_OVER = {
    "_SUCCESS": "marker",
    "_committed_123": "marker",
    "_metadata": "marker",
    "part-0.json.crc": "metadata",
    "SHA256SUMS": "metadata",
    ".DS_Store": "hidden",
    "old.tar.gz": "archive",
    "old.7z": "archive",
    "sheet.xlsx": "no format",
    "more.jsonl.tmp": "being written",
}


@pytest.mark.parametrize(("folder", "pattern"), [("", ""), ("a/", ""), ("a/b/", "**/*")])
def test_what_is_passed_over_is_named_at_any_depth(folder, pattern):
    reasons = PASSED_OVER | {"part-1.json": "empty", "none.jsonl.gz": "empty"}
    reasons |= {"_delta_log": "marker", "run": "results"}
    for name in ("part-0.json", "_delta_log/0.json", "run/generations.jsonl", "own.jsonl"):
        save(f"heap/{folder}{name}")
    for name, text in (dict.fromkeys(PASSED_OVER, "?") | {"part-1.json": ""}).items():
        save(f"heap/{folder}{name}", text)
    save(f"heap/{folder}none.jsonl.gz", [])
    save(f"heap/{folder}run/config.yaml", "format: 1\n")
    scan = read_both_ways(f"heap/{pattern}", path=f"heap/{folder}own.jsonl")
    assert [each.place.file.rpartition("/")[2] for each in scan.best] == ["part-0.json"]
    assert scan.unread.pop(f"{folder}own.jsonl") == "your own corpus"
    assert len(scan.unread) == len(reasons)
    assert all(why in scan.unread[folder + name] for name, why in reasons.items())


def test_a_link_in_a_circle_and_a_folder_that_a_pattern_leaves_out_are_named():
    save("heap/a.jsonl"), save("heap/b/c.jsonl")
    Path("heap/b/up").symlink_to("..")
    assert [*scanned("heap").unread] == ["b/up"] and [*scanned("heap/*").unread] == ["b"]


def test_a_file_without_dialogues_is_passed_over_beside_others_and_refused_alone():
    save("heap/a/chats.jsonl"), save("heap/a/notes.txt", "Once upon a time\n")
    save("heap/a/users.jsonl", [{"age": 3}] * 3)
    scan = read_both_ways("heap")
    assert ([*scan.unread], scan.skipped) == (["a/notes.txt", "a/users.jsonl"], {})
    Path("heap/a/chats.jsonl").unlink()
    with pytest.raises(UserError, match=r"notes.txt: the format is not recognised"):
        scanned("heap")


# After each name: it is for training, validation or test, or is not read.
FOLDERS = [
    "billing.jsonl:t train_tickets.jsonl:t dog_training.jsonl:t",
    "billing.jsonl:t test_results.jsonl:t dev_chat.jsonl:t valid_answers.csv:t blood_test.csv:t",
    "billing.jsonl:t train_tickets.jsonl:t test.jsonl:x test_hard.jsonl:x",
    "billing.jsonl:t train.jsonl:t",
    "billing.jsonl:t test_set_v2.jsonl:x",
    "billing.jsonl:t train_tickets/a.jsonl:t results/test_results.jsonl:t",
    "chats.jsonl:t chats_test.jsonl:x",
    "all.jsonl:- train.jsonl:t dev.jsonl:v test_hard.jsonl:x",
    "all.jsonl:- sft_train-0-of-1.jsonl:t sft_test-0-of-1.jsonl:x",
    "train_big.jsonl:t test_small.jsonl:x",
    "train/test_results.jsonl:t test/billing.jsonl:x",
    "chats.train:t chats.test:x",
]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_word_names_a_split_only_where_the_other_names_bear_it_out(folder):
    marks = dict(each.split(":") for each in folder.split())
    for name in marks:
        save(name)
    splits = {"t": "train", "v": "validation", "x": "test"}
    files = corpus_files(DataConfig(path="."), notes := [])
    assert files == {Path(name): splits[mark] for name, mark in marks.items() if mark != "-"}
    for name, mark in marks.items():
        assert (name in " ".join(notes)) == (mark == "-") or mark == "t"
    assert ("test_results" in " ".join(notes)) == ("test_results.jsonl:t" in folder)


@pytest.mark.parametrize(
    ("name", "place"),
    [("a.jsonl", "line 3"), ("a.jsonl.gz", "line 3"), ("a.csv", "line 4"), ("a.json", "line 4")],
)
def test_an_oversized_record_is_one_broken_record(name, place):
    records = [{"prompt": f"Why {n}?", "response": f"So {n}."} for n in range(6)]
    records[2]["prompt"] = 'a "b",\n' + "x" * 10_000_000
    as_list = "[\n" + ",\n".join(map(json.dumps, records)) + "\n]"
    save(name, as_list if name == "a.json" else records)
    scan = read_both_ways(name)
    assert (scan.read, scan.skipped) == ({"a": 5}, {"a": 1})
    assert scan.broken["a"][0].startswith(f"{name}, {place}: ")
    [config] = list_sources(DataConfig(sources=name)).sources.values()
    assert load_prepared(config, False).audit["notes"][0].startswith(f"Skipped {name}, {place}: ")


def test_an_oversized_line_may_cover_whole_shards(monkeypatch):
    for name, value in {"SHARD_BYTES": 300, "MAX_LINE_CHARACTERS": 100, "_LONGEST": 400}.items():
        monkeypatch.setattr(shards, name, value)
    save("a.jsonl", [["Why?", "x" * 2000 if n == 14 else f"So {n}."] for n in range(1, 31)])
    scan = scanned("a.jsonl")
    assert [each[:17] for each in scan.broken["a"]] == ["a.jsonl, line 14:"]
    found = {each.conversation.record: each.conversation.messages[1].text for each in scan.best}
    assert found == {n: f"So {n}." for n in range(1, 31) if n != 14}


def rows_of(talks, names, keys):
    rows = (
        {"conv_id": name, "text": text, "turn": turn, "timestamp": 1.7e9 + 60 * n + turn}
        for n, (name, talk) in enumerate(zip(names, talks, strict=True))
        for turn, text in enumerate(talk)
    )
    return [{key: row[key] for key in ("conv_id", "text", *keys)} for row in rows]


TALKS = [[f"Talk {n}, turn {turn}." for turn in range(4)] for n in range(12)]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=6)
@given(
    files=st.lists(st.integers(7, 11), min_size=48, max_size=48),
    suffix=st.sampled_from(["jsonl", "csv", "parquet"]),
)
def test_numbered_turns_are_joined_from_any_files(tmp_path_factory, files, suffix):
    folder, rows = tmp_path_factory.mktemp("heap"), rows_of(TALKS, range(12), ["turn"])
    for n in set(files):
        save(
            f"{folder}/part{n}.{suffix}", [r for r, at in zip(rows, files, strict=True) if at == n]
        )
    assert texts(read_both_ways(str(folder)).best) == sorted(TALKS)


@pytest.mark.parametrize("keys", [["turn"], ["timestamp"], []])
@pytest.mark.parametrize("name", ["part{}.jsonl", "chats_{}.csv"])
def test_a_cut_dialogue_is_joined_and_ids_that_restart_are_not(keys, name):
    cut, restarting = rows_of(TALKS, range(12), keys), rows_of(TALKS, [0, 1, 2, 3] * 3, keys)
    for n in range(3):  # 9 comes before 10
        save("cut/" + name.format(9 + n), cut[18 * n : 18 * n + 18])
        save("restarting/" + name.format(n), restarting[16 * n : 16 * n + 16])
    for folder in ("cut", "restarting"):
        assert texts(read_both_ways(folder).best) == sorted(TALKS)
        own = load_prepared(DataConfig(path=folder), hold_out=False)
        assert Counter(own.turn_counts.tolist()) == {4: 12}


def test_sessions_that_pass_midnight_are_joined_by_their_uuids():
    rows = rows_of(TALKS[:4], map(str, IDS), [])
    for day, turns in zip(DAYS, [(0, 1), (2, 3)], strict=False):
        save(f"heap/{day}.jsonl", [row for turn in turns for row in rows[turn::4]])
    assert texts(read_both_ways("heap").best) == TALKS[:4]


def test_an_id_that_pandas_wrote_with_a_point_is_the_same_id():
    save("heap/part0.csv", rows_of(TALKS[:1], [7.0], ["turn"])[:2])
    save("heap/part1.csv", rows_of(TALKS[:1], [7], ["turn"])[2:])
    assert texts(read_both_ways("heap").best) == TALKS[:1]


@pytest.mark.parametrize("sources", ["heap", "heap/*"])
def test_a_stray_file_is_passed_over_with_the_cause(sources):
    save("heap/chats.jsonl")
    save("heap/notes.txt", "Ask Ann about the rest.\n")
    save("heap/odd.jsonl", [{"frage": "Was?", "antwort": "Das."}])
    save("heap/header.csv", "prompt,response\n")
    scan = read_both_ways(sources)
    assert scan.read == {"chats": 1}
    assert scan.unread.keys() == {"notes.txt", "odd.jsonl", "header.csv"}
    assert "found 'frage', 'antwort'" in scan.unread["odd.jsonl"]
    assert "data.response_column" in scan.unread["odd.jsonl"]


def test_a_file_without_dialogues_is_refused_if_it_is_large_wanted_or_alone():
    save("heap/odd.jsonl", [{"frage": "Was?", "antwort": "Das."}])
    with pytest.raises(UserError, match="'frage'"):
        scanned("heap")
    save("heap/chats.jsonl")
    with pytest.raises(UserError, match="'frage'"):
        scanned("heap", only=["odd", "chats"])
    save("heap/odd.jsonl", [{"frage": "Was? " * 1000, "antwort": "Das."}] * 200)
    with pytest.raises(UserError, match="'frage'"):
        scanned("heap")


@pytest.mark.parametrize(
    ("theirs", "ours", "read"),
    [
        ("chats.jsonl", "chosen.jsonl", ["chats.jsonl"]),
        ("chats.jsonl", "train.jsonl", ["chats.jsonl"]),
        ("test.jsonl", "train.jsonl", ["test.jsonl", "train.jsonl"]),
    ],
)
def test_an_earlier_output_is_not_own_data_beside_the_users_training_file(theirs, ours, read):
    save(f"own/{theirs}")
    turns = [{"role": "user", "content": "Which?"}, {"role": "assistant", "content": "This."}]
    save(f"own/{ours}", [{"messages": turns, "source": "a", "record": 1, "file": "a.jsonl"}])
    notes = []
    assert [file.name for file in corpus_files(DataConfig(path="own"), notes)] == read
    assert notes == [f"Not read: {ours} (written by an earlier select or export)."] * (
        ours not in read
    )
    assert [*corpus_files(DataConfig(path=f"own/{ours}"), [])] == [Path("own", ours)]

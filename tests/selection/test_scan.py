"""A scan gives what sorting the whole heap would, however the heap is cut up."""

import csv
import gzip
import json
import zlib

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from ray_amcl.config.data import DataConfig
from ray_amcl.errors import UserError
from ray_amcl.reading import shards
from ray_amcl.selection.heap import Heap

RECORDS = [
    {"prompt": f"Question {n}?" + " é" * (n % 7), "response": f"Answer {n}."} for n in range(300)
]


def merit(text):
    return zlib.crc32(text.encode()) % 50  # with many ties


def score(conversations):
    return np.array([merit(each.messages[1].text) for each in conversations], float)


def lines(records):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records).encode()


def save(path, records=RECORDS):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        parquet.write_table(pa.Table.from_pylist(records), path, row_group_size=16)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(each.values() for each in records)
    else:
        path.write_bytes(gzip.compress(lines(records)) if "gz" in path.name else lines(records))
    return path


def heap_of(path, **keys):
    numbered = {"context_column": "1", "response_column": "2"} if path.suffix == ".csv" else {}
    return Heap(DataConfig(sources={"heap": {"path": str(path), **numbered}}), **keys)


def replies(placed):
    return [each.conversation.messages[1].text for each in placed]


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 1001)


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "gz.jsonl", "a.parquet", "a.csv"])
def test_the_best_are_those_of_a_sort_and_know_their_places(name, tmp_path):
    scan = heap_of(save(tmp_path / name)).scan(score, 40)
    merits = sorted((merit(each["response"]) for each in RECORDS), reverse=True)
    assert scan.best_scores.tolist() == list(map(merit, replies(scan.best))) == merits[:40]
    assert replies(scan.best) == [RECORDS[e.conversation.record - 1]["response"] for e in scan.best]
    assert scan.read == {"heap": 300} and sorted(scan.scores, reverse=True) == merits


def backwards(jobs):
    return reversed([(index, job()) for index, job in enumerate(jobs)])


def test_no_order_or_cutting_of_shards_changes_anything(tmp_path):
    shuffled = np.random.default_rng(0).permutation(RECORDS + RECORDS[:50]).tolist()
    for number in range(3):
        save(tmp_path / f"parts/part{number}.jsonl", shuffled[number::3])
    one, parts = heap_of(save(tmp_path / "a.jsonl")), heap_of(tmp_path / "parts", workers=backwards)
    assert len(one.shards) > 15
    assert replies(one.scan(score, 40).best) == replies(parts.scan(score, 40).best)
    assert replies(sample := one.sample(100)) == replies(parts.sample(100))
    assert 35 < sum(int(reply[7:-1]) < 150 for reply in replies(sample)) < 65


def test_a_killed_scan_goes_on_from_its_finished_shards(tmp_path):
    heap, scored = heap_of(path := save(tmp_path / "a.jsonl")), []

    def dying(conversations):
        scored.append(len(conversations))
        if len(scored) == 10:
            raise KeyboardInterrupt
        return score(conversations)

    with pytest.raises(KeyboardInterrupt):
        heap.scan(dying, 40, "key")
    assert replies(heap.scan(dying, 40, "key").best) == replies(heap.scan(score, 40).best)
    assert sum(scored) == 300 + scored[9]
    assert heap_of(save(path, RECORDS[:200])).scan(score, 40, "key").read == {"heap": 200}


def test_rows_of_turns_are_not_cut_apart(tmp_path):
    rows = [
        {"conv_id": n, "text": each[key]} for key in RECORDS[0] for n, each in enumerate(RECORDS)
    ]
    scan = heap_of(save(tmp_path / "a.jsonl", rows)).scan(score, 300)
    assert sorted(replies(scan.best)) == sorted(each["response"] for each in RECORDS)


def test_a_broken_record_is_skipped_with_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 5001)
    path = tmp_path / "a.jsonl"
    path.write_bytes(b"\xff\n" + lines(RECORDS[:200]) + b'\n{"cut\n' + lines(RECORDS[200:]))
    scan = heap_of(path).scan(score, 5)
    assert (scan.read, scan.skipped) == ({"heap": 300}, {"heap": 2})
    assert [each[:27] for each in scan.broken["heap"]] == [
        "a.jsonl, line 1: this is no",
        "a.jsonl, line 203: this is ",
    ]


def test_the_wrong_layout_stops_the_scan(tmp_path):
    with pytest.raises(
        UserError, match=r"The source heap: .*line 1: found 'a'.*data.context_column"
    ):
        heap_of(save(tmp_path / "a.jsonl", [{"a": "b"}] * 300)).scan(score, 5)

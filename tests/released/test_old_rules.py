"""Runs of formats 1 to 3, on files that are read otherwise today."""

import csv
import json
import random
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.mixing import load_with_sources
from ray_amcl.store.migrations import run_settings
from ray_amcl.store.run_folder import RunFolder
from tests.tiny import TINY, write_yaml

WORDS = [first + second for first in ("ba", "ko", "mi", "su", "te") for second in "dfglnprz"]


def talks(seed, count=30):
    rng = random.Random(seed)
    return [[" ".join(rng.sample(WORDS, 8)) for _ in range(4)] for _ in range(count)]


def chats(seed, names=("user", "assistant"), **more):
    """Where the names are a service's, the second speaker opens every third."""
    return [
        {
            "messages": [
                {
                    "role": names[(at + (names[0] != "user" and number % 3 == 0)) % 2],
                    "content": text,
                }
                | (more if at == 3 and number % 2 else {})
                for at, text in enumerate(talk)
            ]
        }
        for number, talk in enumerate(talks(seed))
    ]


def rows(seed, copies=({},)):
    return [
        {"dialogue_id": number, "turn": at, "speaker": "AB"[at % 2], "text": text} | more
        for number, talk in enumerate(talks(seed))
        for at, text in enumerate(talk)
        for more in copies
    ]


def calls(seed):
    return [
        {
            "messages": [
                {"role": "user", "content": asked},
                {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {"ab"[n % 2]: 1}}]},
                {"role": "tool", "content": result},
                {"role": "assistant", "content": reply},
            ]
        }
        for n, (asked, result, reply, _) in enumerate(talks(seed))
    ]


CLASSES = [
    {"question": talk[0], "answer": talk[1], "label": number % 2 if number < 120 else 2}
    for number, talk in enumerate(talks(1, 130))
]
SPANS = [{"begin_offset": 0, "end_offset": 3, "train": False}]
CASES = {
    "roles": {"a.jsonl": chats(1, ("customer", "agent"))},
    "classes": {"a.csv": CLASSES},
    "raters": {"a.csv": rows(1, [{"annotator": "x"}, {"annotator": "y"}])},
    "spans": {"a.jsonl": chats(1, train_detail=SPANS)},
    "marks": {"a.jsonl": chats(1, should_train=False)},
    "links": {"a.csv": rows(1, [{"video_url": "https://example.org/1"}]), "b.jsonl": chats(2)},
    "labels": {
        "a.jsonl": [
            {"dialog": [f"{'AB'[at % 2]}: {text}" for at, text in enumerate(talk)]}
            for talk in talks(1)
        ]
    },
    "times": {
        "a.jsonl": [
            {"dialog": f"Ann: {a}\nBo: {b}\nAnn (10:05): {c}\nBo: {d}"} for a, b, c, d in talks(1)
        ]
    },
    "names": {"train_tickets.jsonl": chats(1), "mail.jsonl": chats(2)},
    "lone": {"train.jsonl": chats(1), "more.jsonl": chats(2)},
    "shards": {"part-0.jsonl": rows(1)[:62], "part-1.jsonl": rows(1)[62:]},
    "nulls": {"a.parquet": calls(1)},
}

# What the release of format 3 gave for each of `places`.
FINGERPRINTS = {
    "roles": ["c639a315be23cf0b", "4b6bc2c021ea7c3e"],
    "classes": ["2ff0808b67ef9756", "faaac372c33d7fb1"],
    "raters": ["5669233bce0f8413", "d36b4a03809d34ce"],
    "spans": ["30df45f550eb8e74", "b3544fe06bec5214"],
    "marks": ["e1f7602eeb8aa775", "45f724c0a16838b7"],
    "links": ["470e73126a391359", "48216a61b2b0720a"],
    "labels": ["142801e571f3791e", "8f1c8a6240fd6b0f"],
    "times": ["c7f2128693fdc729", "a85bd310d3ee4c50"],
    "names": ["30df45f550eb8e74", "b3544fe06bec5214"],
    "lone": ["30df45f550eb8e74", "b3544fe06bec5214"],
    "shards": ["bad240116cad7160", "6b9fa0333ecded19"],
    "nulls": ["5934a9b23bf0cb93", "1e6aa40d15390aee"],
}


def save(folder, files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, records in files.items():
        path = Path(folder, name)
        if path.suffix == ".parquet":
            parquet.write_table(pa.Table.from_pylist(records), path)
        elif path.suffix == ".csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([records[0], *(each.values() for each in records)])
        else:
            path.write_text("".join(json.dumps(each) + "\n" for each in records))


def places(case):
    """As one's own corpus, and as a source."""
    save("heap/some", CASES[case])
    save(".", {"own.jsonl": chats(0)})
    return [{"path": "heap/some"}, {"path": "own.jsonl", "sources": "heap"}]


@pytest.mark.parametrize("case", CASES)
def test_stored_settings_give_the_pairs_of_that_release(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for keys, then in zip(places(case), FINGERPRINTS[case], strict=True):
        stored = {"data": DataConfig(**keys).model_dump(exclude={"old_rules"})}
        migrated = DataConfig(**run_settings(stored, {})["data"])
        assert load_with_sources(migrated, shows_tools=True).fingerprint == then
        assert load_with_sources(DataConfig(**keys), shows_tools=True).fingerprint != then


def train(command, data, *more):
    write_yaml(Path("run.yaml"), TINY | {"data": data, "curriculum": {"policy": "none"}})
    command("train", "run.yaml", "data.old_rules=true", "train.steps=3", *more, "--out", "run")


def exported(command, out, *more):
    command("export", "run", "--out", out, *more)
    return [json.loads(line)["messages"] for line in Path(out).read_text().splitlines()]


@pytest.mark.parametrize("more", [(), ("selection.records=30",)], ids=["whole", "selected"])
def test_an_old_run_exports_by_todays_rules(command, more):
    masked = chats(3, train_detail=SPANS)
    raters, labels = CASES["raters"]["a.csv"], CASES["labels"]["a.jsonl"]
    save(".", {"own.jsonl": chats(0, ("customer", "agent"))})
    save("heap", {"raters.csv": raters[:120], "labels.jsonl": labels[15:], "masked.jsonl": masked})
    train(command, {"path": "own.jsonl", "sources": "heap"}, *more)

    written = exported(command, "all.jsonl", "--records", "99", "--own", "mine.jsonl")
    texts = [[each["content"] for each in chat] for chat in written]
    right = talks(1) + talks(3)[::2]
    assert all(each in right for each in texts)
    assert len(texts) > 15 if more else sorted(texts) == sorted(right)
    names = {
        m["content"]: m["role"] for e in chats(0, ("customer", "agent")) for m in e["messages"]
    }
    mine = [json.loads(line)["messages"] for line in Path("mine.jsonl").read_text().splitlines()]
    assert len(mine) == 24
    roles = {(names[each["content"]], each["role"]) for chat in mine for each in chat}
    assert roles == {("customer", "user"), ("agent", "assistant")}


def test_an_old_runs_pair_is_found_among_fewer_messages(command):
    train(command, places("raters")[0])
    written = exported(command, "pairs.jsonl", "--pairs", "99")
    prefixes = [talk[:end] for talk in talks(1) for end in (2, 3, 4)]
    assert len(written) == 24 * 3
    assert all([each["content"] for each in chat] in prefixes for chat in written)


def test_an_old_run_is_scored_on_its_own_pairs_and_on_others_as_they_are_read_today(command):
    train(command, places("roles")[0])
    loss = json.loads(command("evaluate", "run", "--json"))["loss"]
    assert loss == pytest.approx(RunFolder(Path("run")).read("result")["test"]["loss"])

    save("heap/some", {"a.jsonl": chats(2, ("customer", "agent"))})
    for words in ("evaluate run", "export run --out new.jsonl", "train run --out run"):
        assert "If the files are unchanged" in command(*words.split(), status=2)
    new, today, old = (
        command("evaluate", "run", "data.path=heap/some", *more, "--json")
        for more in ((), ["data.old_rules=false"], ["data.old_rules=true"])
    )
    assert new == today != old

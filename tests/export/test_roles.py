"""A speaker has one role throughout a source, whoever opens a conversation."""

import csv
import io
import json
import random
from pathlib import Path

import pytest

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.audit import describe
from ray_amcl.export.export import Export
from ray_amcl.reading import shards
from ray_amcl.reading.places import conversations_in

SERVICES = [
    ("customer", "agent"),
    ("CLIENT", "Support"),
    ("Caller", "Operator"),
    ("Ｃｕｓｔｏｍｅｒ", "Ａｇｅｎｔ"),
    ("Kundin", "Berater"),
    ("Cliente", "Agente"),
    ("客户", "客服"),
    ("Клиент", "Оператор"),
    ("customer_12", "Support Agent"),
    ("Customer", "Customer Service"),
    ("User 1", "AI Assistant"),
    ("customer", "Maria"),
    ("Tom", "Agent"),
    ("customer", "system"),
]
LESSONS = [("Student", "Teacher"), ("patient", "doctor"), ("Patient", "Dr. Lee")]


def talks(asker, answerer, count=12, seed=0):
    """The answerer opens every third. Each text starts with the role that it should get."""
    rng, found = random.Random(seed), []
    for n in range(count):
        turns = [(answerer, "assistant")] * (n % 3 == 0)
        turns += [(asker, "user"), (answerer, "assistant")] * rng.randint(1, 3)
        found.append([(who, f"{role} says {rng.random()}.") for who, role in turns])
    return found


def as_rows(found):
    rows = [(n, *turn) for n, talk in enumerate(found) for turn in talk]
    csv.writer(text := io.StringIO()).writerows([("chat_id", "speaker", "text"), *rows])
    return text.getvalue()


LAYOUTS = {
    "turns.jsonl": lambda found: [[{"speaker": s, "text": t} for s, t in each] for each in found],
    "lists.jsonl": lambda found: [{"utts": each} for each in found],
    "rows.csv": as_rows,
    "text.jsonl": lambda found: [{"dialogue": "\n".join(map(": ".join, each))} for each in found],
}


def export_of(folder, files, form="messages", **settings):
    export = Export(out := folder / f"{form}.out", form, None)
    for placed in conversations_in("heap", DataConfig(path=str(folder), **settings), files):
        if offer := export.offer(placed):
            export.take(offer)
    export.write()
    return lines_in(out), list(export.chosen.casting.doubts())


def lines_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def roles_in(lines):
    """Each role as written, with the one that its text asks for."""
    chats = [line.get("messages") or line["prompt"] + line["completion"] for line in lines]
    return {(each["role"], each["content"].split()[0]) for chat in chats for each in chat}


RIGHT = {("user", "user"), ("assistant", "assistant")}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("names", SERVICES + LESSONS)
def test_names_give_the_roles(names, layout, write, tmp_path, pairs_in):
    path = write(layout, LAYOUTS[layout](talks(*names)))
    for form in ("messages", "completion"):
        lines, doubts = export_of(tmp_path, [layout], form)
        assert (roles_in(lines), doubts) == (RIGHT, []) and len(lines) >= 12
    learnt = {response.split()[0] for _, response in pairs_in(path)}
    assert learnt == ({"assistant"} if names in SERVICES else {"user", "assistant"})


def test_a_bot_may_hand_over_to_an_agent(write, tmp_path):
    said = zip(["bot", "customer", "agent", "customer", "supervisor"], "auaua", strict=True)
    talk = [(who, {"a": "assistant .", "u": "user ."}[role]) for who, role in said]
    write("a.jsonl", LAYOUTS["turns.jsonl"]([talk]))
    assert roles_in(export_of(tmp_path, ["a.jsonl"])[0]) == RIGHT


@pytest.mark.parametrize(
    "names", [("rider", "mechanic"), ("agent_1", "agent_2"), ("Guest42", "ann"), ("B", "A")]
)
def test_other_names_keep_one_role_and_are_said_to_be_a_guess(names, write, tmp_path):
    found = talks(*names, count=130)
    path = write("a.jsonl", LAYOUTS["turns.jsonl"](found[1:]))
    write("b.jsonl", LAYOUTS["turns.jsonl"](found[:1]))  # alone, it would be read the other way
    lines, (doubt,) = export_of(tmp_path, ["a.jsonl", "b.jsonl"])
    assert roles_in(lines) == RIGHT and len(lines) == 130
    assert "data.sources.heap.responder=NAME" in doubt and names[1].lower() in doubt
    assert "data.responder" in str(describe(DataConfig(path=path))["notes"])
    lines, doubts = export_of(tmp_path, ["a.jsonl"], "completion", responder=names[1])
    assert (roles_in(lines), doubts) == (RIGHT, [])


def test_select_gives_the_same_roles_in_any_shard_and_its_advice_works(write, command, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 500)
    own = write("own.jsonl", LAYOUTS["turns.jsonl"](talks("user", "assistant", 20, seed=1)))
    heap = write("heap.jsonl", LAYOUTS["turns.jsonl"](talks("rider", "mechanic")))
    settings = {
        "guess": [f"data.sources={heap}"],
        "named": [f"data.sources.heap.path={heap}", "data.sources.heap.responder=mechanic"],
    }
    for name, changes in settings.items():
        out = Path(f"{name}.jsonl")
        printed = command("select", own, *changes, "--records", 12, "--out", out)
        assert roles_in(lines_in(out)) == RIGHT and ("are a guess" in printed) == (name == "guess")

"""Conversations go through each format and come back out unchanged, in files that trainers take."""

import csv
import json
import re
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather, parquet

from ray_amcl.api.fitting import fit_to
from ray_amcl.config.data import DataConfig
from ray_amcl.export.export import Export
from ray_amcl.export.shares import take_in_proportion
from ray_amcl.reading.places import conversations_in

ODD = st.text(" \n\t\r\\\"'{}[],|#:é\xa0\u2028ﬁ你👍", max_size=6)
TEXTS = st.builds("{}word{}{}".format, ODD, st.integers(0, 10**6), ODD)
CALLS = st.builds(
    lambda text: [
        {"type": "function", "function": {"name": "f", "arguments": {"q": text}}, "id": "c"}
    ],
    TEXTS,
)


@st.composite
def conversations(draw):
    messages = [{"role": "system", "content": draw(TEXTS)}] * draw(st.booleans())
    for _ in range(draw(st.integers(1, 3))):
        messages.append({"role": "user", "content": draw(TEXTS)})
        if draw(st.booleans()):
            messages.append({"role": "assistant", "content": "", "tool_calls": draw(CALLS)})
            messages.append({"role": "tool", "content": draw(TEXTS), "tool_call_id": "c"})
        marks = draw(st.sampled_from([{}, {}, {"weight": 0}, {"reasoning_content": "Hm."}]))
        messages.append({"role": "assistant", "content": draw(TEXTS), **marks})
    return {"messages": messages, "licence": draw(TEXTS).strip(), "stars": "five"}


def last_number(record):
    return re.search(r"\d+", record["messages"][-1]["content"])[0]


def save(records, path):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(each) + "\n" for each in records))
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, ["messages", "stars"], extrasaction="ignore")
            table.writeheader()
            table.writerows(each | {"messages": json.dumps(each["messages"])} for each in records)
    else:
        write = parquet.write_table if path.suffix == ".parquet" else feather.write_feather
        write(pa.Table.from_pylist(records), path)
    return path


def exported(path, out, form="messages", own=None, fit=None):
    export = Export(out, form, own and own[1], fit)
    for placed in (
        conversations_in("own", DataConfig(path=str(own[0])), [own[0].name]) if own else ()
    ):
        export.add_own(placed)
    for placed in conversations_in("heap", DataConfig(path=str(path)), [path.name]):
        if offer := export.offer(placed):
            export.take(offer)
    export.write()
    return export.chosen


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def without(messages, *keys):
    return [{k: v for k, v in each.items() if k not in keys and v is not None} for each in messages]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".parquet", ".arrow"])
@settings(max_examples=15)
@given(st.lists(conversations(), min_size=1, max_size=3, unique_by=last_number))
def test_conversations_come_back_unchanged(suffix, records):
    with TemporaryDirectory() as name:
        path, folder = save(records, Path(name) / f"in{suffix}"), Path(name)
        left_out = exported(path, folder / "messages").left_out
        exported(path, folder / "completion", "completion")
        exported(path, folder / "original", "original")
        whole, replies, originals = (
            read(folder / each) for each in ("messages", "completion", "original")
        )

    unmasked = [each for each in records if not any("weight" in m for m in each["messages"])]
    assert [without(line["messages"]) for line in whole] == [each["messages"] for each in unmasked]
    assert left_out.total() == len(records) - len(unmasked)
    fields = ["stars"] if suffix == ".csv" else ["stars", "licence"]
    for line, record in zip(whole, unmasked, strict=True):
        assert json.loads(line["metadata"]) == {key: record[key] for key in fields}
    assert [without(line["prompt"] + line["completion"]) for line in replies] == [
        without(each["messages"][: index + 1], "weight")
        for each in records
        for index, message in enumerate(each["messages"])
        if message["role"] == "assistant" and "weight" not in message
    ]
    if suffix in (".jsonl", ".json"):
        assert originals == records


CALL = {"type": "function", "function": {"name": "depth", "arguments": {"at": "quay"}}}
ASKED, TOLD = {"role": "user", "content": "How deep?"}, {"role": "assistant", "content": "7 m."}
WITH_TOOLS = [
    ASKED,
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": '{"m": 7}'},
    TOLD,
]
SPELT = json.dumps(CALL["function"])


def turns(*said):
    return {"conversations": [{"from": role, "value": text} for role, text in said]}


SPELLINGS = {
    "LLaMA-Factory": turns(
        ("human", "How deep?"),
        ("function_call", SPELT),
        ("observation", '{"m": 7}'),
        ("gpt", "7 m."),
    ),
    "Hermes": turns(
        ("human", "How deep?"),
        ("gpt", f"<tool_call>\n{SPELT}\n</tool_call>"),
        ("tool", '<tool_response>\n{"m": 7}\n</tool_response>'),
        ("gpt", "7 m."),
    ),
    "Glaive": {
        "chat": 'USER: How deep?\n\nASSISTANT: <functioncall> {"name": "depth", "arguments": '
        '\'{"at": "quay"}\'} <|endoftext|>\n\n'
        'FUNCTION RESPONSE: {"m": 7}\n\nASSISTANT: 7 m. <|endoftext|>'
    },
    "Anthropic": turns(
        ("user", "How deep?"),
        ("assistant", [{"type": "tool_use", "name": "depth", "input": {"at": "quay"}}]),
        ("user", [{"type": "tool_result", "content": [{"type": "text", "text": '{"m": 7}'}]}]),
        ("assistant", "7 m."),
    ),
    "Gemini": turns(
        ("user", [{"text": "How deep?"}]),
        ("model", [{"functionCall": {"name": "depth", "args": {"at": "quay"}}}]),
        ("user", [{"functionResponse": {"response": {"m": 7}}}]),
        ("model", [{"text": "7 m."}]),
    ),
    "a prompt that ends in a result": {"prompt": WITH_TOOLS[:3], "completion": [TOLD]},
    "an answer that calls": {"prompt": "How deep?", "completion": WITH_TOOLS[1:]},
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_of_a_tool_becomes_one(name, tmp_path):
    exported(save([SPELLINGS[name]], tmp_path / "in.jsonl"), tmp_path / "out")
    assert without(read(tmp_path / "out")[0]["messages"]) == WITH_TOOLS


def test_people_take_turns_as_the_assistant(tmp_path):
    path = save([{"dialogue": ["Tea?", "Yes.", "Milk?"]}], tmp_path / "in.jsonl")
    exported(path, tmp_path / "whole"), exported(path, tmp_path / "each", "completion")
    assert [m["role"][0] for m in read(tmp_path / "whole")[0]["messages"]] == list("uau")
    assert [[m["role"][0] for m in line["prompt"]] for line in read(tmp_path / "each")] == [
        ["u"],
        ["a", "u"],
    ]


def test_a_branch_of_a_tree_has_all_that_is_above_it(tmp_path):
    rows = [
        {"id": n, "parent_id": min(n - 1, 11) if n else None, "text": f"m{n}"} for n in range(14)
    ]
    exported(save(rows, tmp_path / "in.jsonl"), tmp_path / "out")
    assert [len(line["messages"]) for line in read(tmp_path / "out")] == [13, 13]


@pytest.mark.parametrize("form", ["messages", "completion"])
@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_datasets_joins_the_files_whatever_comes_late(form, suffix, tmp_path):
    import datasets

    plain = [{"messages": [ASKED | {"content": f"How deep is {n}?"}, TOLD]} for n in range(60)]
    late = {"messages": WITH_TOOLS, "tools": [CALL], "id": {"a": [1]}}
    own = save([each | {"id": 1} for each in plain[:5]], tmp_path / "own.jsonl")
    files = [tmp_path / f"{name}{suffix}" for name in ("mine", "chosen")]
    exported(save([*plain[5:], late], tmp_path / "in.jsonl"), files[1], form, (own, files[0]))

    kind, options = ("json", {"chunksize": 1000}) if suffix == ".jsonl" else ("parquet", {})
    builder = getattr(datasets.Dataset, f"from_{kind}")
    joined = builder(list(map(str, files)), cache_dir=str(tmp_path / "cache"), **options)
    last = joined[-1]
    assert without(last.get("messages") or last["prompt"] + last["completion"]) == WITH_TOOLS
    assert json.loads(last["tools"]) == [CALL] and json.loads(joined[0]["tools"]) is None


@given(
    st.lists(st.tuples(st.integers(1, 50), st.integers(30, 60)), min_size=1, max_size=5),
    st.integers(1, 30),
)
def test_any_number_is_taken_in_proportion(pools, count):
    shares = {str(name): share for name, (share, _) in enumerate(pools)}
    items = {
        str(name): [(str(name), n) for n in range(2 * size)] for name, (_, size) in enumerate(pools)
    }
    taken = Counter()

    def take(item):  # every other item is refused
        taken[item[0]] += item[1] % 2
        return item[1] % 2

    take_in_proportion(items, shares, take, count)
    assert taken.total() == count
    for name, share in shares.items():
        assert abs(taken[name] - count * share / sum(shares.values())) < 1.5


@pytest.mark.parametrize("form", ["messages", "completion"])
@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_template_without_tools_gets_them_as_words(kind, form, tmp_path):
    from tests.pretrained.networks import write_network

    fit = fit_to(str(write_network(tmp_path / "network", kind)))
    records = [{"messages": WITH_TOOLS, "tools": [CALL]}, {"messages": [ASKED, TOLD]}]
    output = exported(save(records, tmp_path / "in.jsonl"), tmp_path / "out", form, fit=fit)
    *_, line, plain = read(tmp_path / "out")
    said = line.get("messages") or line["prompt"] + line["completion"]
    assert [(each["role"], each["content"]) for each in said] == [
        ("system", f"Tools: {json.dumps([CALL])}"),
        ("user", "How deep?"),
        ("assistant", SPELT),
        ("user", '{"m": 7}'),
        ("assistant", "7 m."),
    ]
    assert "tools" not in line | plain and (output.in_words, output.left_out) == (1, {})

"""What a record's other fields mean for its turns: labels, masks, raters, links and nulls."""

import csv
import io
import json
import random

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, parquet

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.audit import describe
from ray_amcl.corpus.corpus import BLIND, corpus_from_dialogues
from ray_amcl.errors import UserError
from ray_amcl.export.forms import LeftOut, lines_of, originals_of
from ray_amcl.reading import marks, shards
from ray_amcl.reading.places import conversations_in
from tests.reading.test_layouts import (
    A2,
    ANSWERS,
    EVERY,
    LAST,
    ONE,
    Q2,
    A,
    Q,
    bot,
    chat,
    pairs_of,
    user,
)


def table(records):
    writer = csv.DictWriter(text := io.StringIO(), list(records[0]))
    writer.writeheader(), writer.writerows(records)
    return text.getvalue()


def placed_in(path, **settings):
    config = DataConfig(path=str(path), **settings)
    return list(conversations_in("heap", config, [str(path).rpartition("/")[2]]))


def labelled(labels, key="label"):
    return [{"question": Q, "answer": f"It is {n}.", key: each} for n, each in enumerate(labels)]


@pytest.mark.parametrize(
    ("labels", "bad"),
    [
        ([0] * 110 + [1] * 110 + [2] * 20, None),
        ([1] * 110 + [0] * 110 + [-1], None),
        ([0, 1] * 100 + [0.5], None),
        ([0] * 5, None),
        (["approved", "rejected"] * 60 + ["pending"], None),
        (["true", "false", "mixed"], None),
        ([0] * 110 + [1] * 110, 0),
        ([1] * 110 + [0, None], 0),
        (["1.0E+00", "0.00"], "0.00"),
        ([True] * 110 + [False], False),
        (["good", "neutral", "bad"], "bad"),
    ],
)
def test_a_label_marks_bad_records_only_if_it_has_no_third_class(
    labels, bad, write, pairs_in, monkeypatch
):
    records = labelled(labels)
    kept = [each["answer"] for each in records if bad is None or each["label"] != bad]
    for path in (write("a.csv", table(records)), lines := write("a.jsonl", records)):
        assert [response for _, response in pairs_in(path)] == kept
    monkeypatch.setattr(shards, "SHARD_BYTES", 4000)
    readers = map(shards.reader_of, shards.shards_of("heap", DataConfig(path=lines)))
    found = (each for r in readers for _, each in r.conversations(enumerate(r.items(), 1)))
    assert [each.messages[-1].text for each in found] == kept


def test_a_third_class_that_comes_too_late_is_refused(monkeypatch):
    monkeypatch.setattr(marks, "MOST_AHEAD", 100)
    with pytest.raises(UserError, match=r"item 121: the label is '2'.*data.ignore_columns=label"):
        pairs_of(labelled([0, 1] * 60 + [2]))


@pytest.mark.parametrize("key", ["is_good", "thumbs_up", "loss_weight"])
def test_a_verdict_under_a_name_of_its_own(key):
    assert pairs_of(labelled([0, 1], key)) == pairs_of(labelled(["No", "Yes"], key))
    assert pairs_of([{"messages": chat(Q, text), key: int(text == A)} for text in (Q2, A)]) == ONE


def test_a_count_of_votes_is_no_verdict():
    corpus = corpus_from_dialogues(labelled([0, 1, 7], "thumbs_up"), DataConfig())
    assert len(corpus.train) == 3 and "0 marks no record as bad" in corpus.audit["notes"][0]


def span(begin, end, train):
    return {"begin_offset": begin, "end_offset": end, "train": train}


@pytest.mark.parametrize(
    "marked",
    [
        bot(A, train_detail=[span(0, 3, False), span(4, 9, True)]),
        bot(A, training_detail=[span(4, 9, True)]),
        bot(A, spans=json.dumps([span(0, 3, True)])),
        bot([{"type": "text", "text": "Two", "train": False}, {"type": "text", "text": "miles."}]),
        bot([{"type": "text", "value": A, "weight": 0}]),
        bot(A, loss=False),
        bot(A, loss=0),
        bot(A, step_loss_mask=0),
        bot(A, is_masked=1),
    ],
)
def test_a_turn_that_is_masked_in_any_part_is_context_alone(marked, write):
    record = {"messages": [user(Q), marked, user(Q2), bot(A2)]}
    assert pairs_of([record]) == LAST
    (placed,) = placed_in(write("a.jsonl", [record]))
    assert [line["completion"] for line in lines_of(placed, "completion")] == [[bot(A2)]]
    with pytest.raises(LeftOut, match="a masked turn"):
        lines_of(placed, "messages")


def test_masks_beside_the_messages_and_on_exchanges():
    assert pairs_of([{"messages": chat(Q, A, Q2, A2), "loss_mask": [0, 0, 0, 1]}]) == LAST
    exchanges = [{"input": Q, "output": A, "loss": False}, {"input": Q2, "output": A2}]
    assert pairs_of([{"conversation": exchanges}]) == LAST


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)).map(sorted), min_size=1))
def test_a_turn_is_learnt_if_its_spans_cover_every_word(bounds):
    covered = {at for begin, end in bounds for at in range(begin, end + 1)}
    is_whole = all(at in covered for at, letter in enumerate(A) if letter.isalpha())
    marked = bot(A, train_detail=[span(*each, True) for each in bounds])
    assert pairs_of([[user(Q), marked, user(Q2), bot(A2)]]) == (ANSWERS if is_whole else LAST)


@pytest.mark.parametrize(
    "keys", [("turn", "rater"), ("turn",), ("message_id",), ("annotator_id",), ("id", "WorkerId")]
)
@pytest.mark.parametrize("by_rater", [False, True])
def test_a_row_for_each_rater_is_one_turn(keys, by_rater):
    rng = random.Random(0)
    talk = [(rng.choice("AB"), rng.choice(["Yes.", "No.", "Why?"])) for _ in range(30)]
    plain = [{"chat_id": 1, "speaker": who, "text": text} for who, text in talk]
    rated = [(turn, rater) for turn in range(30) for rater in range(3)]
    rows = []
    for n, (turn, rater) in enumerate(sorted(rated, key=lambda each: each[by_rater])):
        values = {"turn": turn, "message_id": f"m{turn}", "id": n}
        rows.append(plain[turn] | {key: values.get(key, rater) for key in keys} | {"stars": rater})
    assert pairs_of(rows) == pairs_of(plain)
    assert set(corpus_from_dialogues(rows, DataConfig()).train.columns["stars"]) == {1}


def test_a_speaker_may_repeat_a_turn_and_an_original_keeps_every_raters_row(write):
    said = [("A", Q), ("B", "No."), ("B", "No."), ("A", Q), ("B", A)]
    rows = [{"chat_id": 1, "id": 1, "speaker": who, "text": text} for who, text in said]
    assert [response for _, response in pairs_of(rows)] == ["No. No.", Q, A]
    (placed,) = placed_in(write("a.jsonl", [row | {"rater": n} for row in rows for n in "xy"]))
    assert (len(placed.conversation.messages), len(originals_of(placed))) == (5, 10)


def test_a_pair_for_each_rater_is_one_pair():
    assert pairs_of([{"prompt": Q, "response": A, "annotator": n} for n in "xyz"]) == ONE


def linked(key, links, texts=(Q, A, Q2, A2)):
    return [
        {"chat_id": 1, key: link} | each for link, each in zip(links, chat(*texts), strict=True)
    ]


@pytest.mark.parametrize(
    "rows",
    [linked("video_url", ["v/1"] * 4), linked("Audio Path", "abcd"), linked("image", "0000")],
)
def test_a_recording_of_every_turn_is_no_attachment(rows, write):
    for path in (write("a.csv", table(rows)), write("a.jsonl", [{"messages": rows}])):
        assert lines_of(placed_in(path)[0], "messages")[0]["messages"] == chat(Q, A, Q2, A2)


@pytest.mark.parametrize(
    ("key", "records"),
    [
        ("video_url", linked("video_url", ["v/1", "", "", ""])),
        ("image_url", linked("image_url", ["a.png"] * 4)),
        ("video", linked("video", ["v/1"] * 4, (f"<video>{Q}", A, Q2, A2))),
        ("video_url", [{"video_url": "v/1", "messages": chat(Q, A, Q2, A2)}]),
    ],
)
def test_what_may_be_an_attachment_is_left_out_by_its_name(key, records, write):
    path = write("a.jsonl", records)
    with pytest.raises(LeftOut, match=f"a picture.*'{key}'.*ignore_columns"):
        lines_of(placed_in(path)[0], "messages")
    audit = describe(DataConfig(path=path))
    assert audit["dropped"][BLIND] == 2 and key not in audit["unused"]
    assert any(key in note and "ignore_columns" in note for note in audit["notes"])
    assert lines_of(placed_in(path, ignore_columns=key)[0], "messages")


def calling(arguments, **tool):
    call = {"type": "function", "function": {"name": "f", "arguments": arguments}}
    tools = [{"type": "function", "function": {"name": "f", **tool}}]
    return {"messages": [user(Q), bot("", tool_calls=[call]), bot(A)], "tools": tools}


@pytest.mark.parametrize("save", [parquet.write_table, feather.write_feather])
def test_a_call_keeps_its_own_arguments_and_a_tool_its_own_parameters(save, tmp_path):
    rng = random.Random(0)

    def nested(depth):
        keys = rng.sample("abc", rng.randint(1, 2))
        inner = {"a": lambda: nested(depth - 1), "b": lambda: [nested(depth - 1)], "c": str}
        return {key: inner[key]() if depth else 7 for key in keys}

    records = [calling(nested(2), parameters=nested(2)) for _ in range(300)] + [calling({})]
    save(pa.Table.from_pylist(records), tmp_path / "a.bin")
    for record, placed in zip(records, placed_in(tmp_path / "a.bin"), strict=True):
        (line,) = lines_of(placed, "messages")
        assert {"messages": line["messages"], "tools": json.loads(line["tools"])} == record
        assert json.loads(originals_of(placed)[0]) == record


def test_a_null_that_was_given_stays(write, tmp_path):
    record = calling({"day": None})
    texts = pa.array([json.dumps(record["messages"])])
    parquet.write_table(pa.table({"messages": texts.cast(pa.json_())}), tmp_path / "b.parquet")
    parquet.write_table(pa.Table.from_pylist([calling('{"day": null}')]), tmp_path / "c.parquet")
    for path in (write("a.jsonl", [record]), tmp_path / "b.parquet", tmp_path / "c.parquet"):
        assert lines_of(placed_in(path)[0], "messages")[0]["messages"] == record["messages"]


STYLES = [
    "{}: ",
    "{}:\n",
    "{} : ",
    "{}：",
    "[{}] ",
    "[{}]: ",
    "<{}> ",
    "({}) ",
    "【{}】",
    "**{}:** ",
    "**{}**: ",
    "- {}: ",
    "{} - ",
    "{}> ",
    "[00:01:02] {}: ",
    "10:03 <{}> ",
    "12/03/2024, 10:03 - {}: ",
    "{} (10:03 AM): ",
    "{} [00:12]: ",
    "{} (laughing): ",
]


def transcript(style, names, texts=(Q, A, Q2, A2)):
    return "\n".join(style.format(names[n % 2]) + text for n, text in enumerate(texts))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("names", [("rider", "Zoë"), ("Person 1", "Dr. Ann Lee"), ("甲", "SPK_01")])
def test_a_transcript_in_any_style_and_under_any_name(style, names):
    text = transcript(style, names)
    assert pairs_of([{"dialogue": text}]) == pairs_of([{"chat_id": 1, "text": text}]) == EVERY
    short = transcript(style, names, (Q, A))
    for more in ({}, {"conversation_id": 1}):
        records = [{"Final Talk": each, **more} for each in (text, short)]
        assert pairs_of(records, text_column="Final Talk") == EVERY + ONE


def test_a_named_column_of_transcripts_in_a_table(write, pairs_in):
    rows = [{"shop": "north", "Final Talk": transcript("{}: ", ("Person 1", "Person 2"))}] * 2
    assert pairs_in(write("a.csv", table(rows)), text_column="Final Talk") == EVERY * 2


@pytest.mark.parametrize(
    "line", ["Note: uphill.", "- Cost: 2", "10:30 at the mill", "(slowly) Go."]
)
def test_a_label_in_another_style_is_part_of_its_turn(line):
    text = transcript("[{}] ", "ab", (Q, f"{A}\n{line}"))
    assert pairs_of([{"dialogue": text}]) == [([Q], f"{A}\n{line}")]


def test_labels_in_a_list_of_texts_are_speakers_where_the_file_has_them_throughout():
    turns = transcript("{}: ", ("Customer", "Agent")).split("\n")
    assert pairs_of([turns]) == pairs_of([{"dialogue": turns}]) == ANSWERS
    addressed = ["ann: is it far?", "bo: yes", "ann: thanks"]
    assert pairs_of([addressed, [Q, A], [Q, A]])[0] == (addressed[:1], addressed[1])


def test_a_forms_fields_are_no_speakers():
    with pytest.raises(UserError, match="found 'text'"):
        pairs_of([{"text": "Title: Mills\nBody: They grind."}] * 3)
    rows = [{"chat_id": 1, "text": text} for text in ("Name: Ann\nTown: Ely", A, Q2)]
    assert pairs_of(rows)[0] == (["Name: Ann\nTown: Ely"], A)

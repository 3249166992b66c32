"""The same dialogues in every format, and as people save them, give the same pairs."""

import csv
import gzip
import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.audit import describe, read_pairs
from ray_amcl.corpus.corpus import corpus_from_dialogues, load_corpus
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.reading.cast import SYSTEM

DIALOGUES = [
    ["Hello, you.", 'I\'m fine; "really".', "Café?", "NA"],
    ["Which agent?", "007"],
    ['"Zero" or one?', "null", "Why?", "No", "你好", "1.50"],
]
PAIRS = [(d[max(0, i - 3) : i], d[i]) for d in DIALOGUES for i in range(1, len(d))]
ANSWERS = [(d[max(0, i - 3) : i], d[i]) for d in DIALOGUES for i in range(1, len(d), 2)]
PAIR_ROWS = [[" __eou__ ".join(context), response] for context, response in PAIRS]
TURN_ROWS = [[n, i, "AB"[i % 2], t] for n, d in enumerate(DIALOGUES) for i, t in enumerate(d)]
TURN_HEADER = ["dialogue_id", "turn", "speaker", "text"]


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def chat(turns, role="role", content="content", names=("user", "assistant")):
    return [{role: names[i % 2], content: turn} for i, turn in enumerate(turns)]


EVERY_TURN = {
    "eou.txt": "".join(" __eou__ ".join(d) + " __eou__\n" for d in DIALOGUES),
    "labels.txt": "".join("__eou__".join(d) + "__eou__\t1\t2 1\n" for d in DIALOGUES),
    "lists.jsonl": lines(DIALOGUES),
    "lists.txt": lines(DIALOGUES),
    "lists.json": json.dumps(DIALOGUES, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": [{"dialog": d} for d in DIALOGUES]}),
    "pairs.jsonl": lines({"Context": c, "Response": r} for c, r in PAIRS),
    "pairs.json": json.dumps([{"context": c, "response": r} for c, r in PAIR_ROWS]),
    "utts.jsonl": lines(
        {"utts": [["AB"[i % 2], t, []] for i, t in enumerate(d)]} for d in DIALOGUES
    ),
    "turns.jsonl": lines(dict(zip(TURN_HEADER, row, strict=True)) for row in TURN_ROWS),
    "pairs.csv": table([["context", "response"], *PAIR_ROWS]),
    "semicolons.csv": table([["Prompt", " REPLY"], *PAIR_ROWS], ";"),
    "titled.csv": table([["Chat", ""], [], ["context", "response"], ["", ""], *PAIR_ROWS, []]),
    "table.txt": table([["context", "response"], *PAIR_ROWS], "|"),
    "quoted.tsv": table([["context", "response"], *PAIR_ROWS], "\t"),
    "raw.tsv": "".join(f"{c}\t{r}\n" for c, r in [["source", "target"], *PAIR_ROWS]),
    "json-cells.csv": table([["context", "response"], *([json.dumps(c), r] for c, r in PAIRS)]),
    "pandas.csv": table([["", "context", "response"], *([0, repr(c), r] for c, r in PAIRS)]),
    "turns.csv": table([TURN_HEADER, *TURN_ROWS]),
    "mixed-turns.csv": table([TURN_HEADER, *sorted(TURN_ROWS, key=lambda r: (r[1] > 0, -r[1]))]),
    "no-speaker.csv": table([["Conversation ID", "Utterance"], *([r[0], r[3]] for r in TURN_ROWS)]),
    "bot.yml": yaml.safe_dump({"conversations": DIALOGUES}),
}
ASSISTANT_ONLY = {
    "chat.jsonl": lines({"messages": chat(d)} for d in DIALOGUES),
    "bare.jsonl": lines(map(chat, DIALOGUES)),
    "parts.jsonl": lines(chat([[{"type": "text", "text": t}] for t in d]) for d in DIALOGUES),
    "sharegpt.json": json.dumps(
        [{"conversations": chat(d, "from", "value", ("human", "gpt"))} for d in DIALOGUES], indent=2
    ),
    "task.jsonl": lines(
        {"turns": chat(d, "speaker", "text", ("USER", "SYSTEM"))} for d in DIALOGUES
    ),
    "parlai.txt": "".join(
        f"{i // 2 + 1} {d[i]}\t{d[i + 1]}\n" for d in DIALOGUES for i in range(0, len(d), 2)
    ),
}


@pytest.mark.parametrize("name", EVERY_TURN | ASSISTANT_ONLY)
def test_every_format_plain_gzipped_and_from_windows(name, write, pairs_in):
    text = (EVERY_TURN | ASSISTANT_ONLY)[name]
    expected = PAIRS if name in EVERY_TURN else ANSWERS
    assert pairs_in(write(name, text)) == expected
    assert pairs_in(write(f"{name}.gz", text)) == expected
    assert pairs_in(write(name.upper(), f"\ufeff\n{text}\n".replace("\n", "\r\n"))) == expected


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([{"context": c, "response": r} for c, r in PAIRS], PAIRS),
        ([dict(zip(TURN_HEADER, row, strict=True)) for row in TURN_ROWS], PAIRS),
        ([{"messages": chat(d)} for d in DIALOGUES], ANSWERS),
    ],
)
def test_parquet(records, expected, tmp_path, pairs_in):
    path = tmp_path / "talks.parquet"
    parquet.write_table(pa.Table.from_pylist(records), path)
    path.with_suffix(".parquet.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert pairs_in(path) == pairs_in(f"{path}.gz") == expected


@pytest.mark.parametrize("names", [("a.src", "a.tgt"), ("Source-a.txt.gz", "Target-a.txt.gz")])
def test_parallel_files(names, write, pairs_in, tmp_path):
    paths = [write(name, "\n".join(side)) for name, *side in zip(names, *PAIR_ROWS, strict=True)]
    assert pairs_in(paths[0]) == pairs_in(paths[1]) == pairs_in(tmp_path) == PAIRS
    write(names[1], "changed\n" * len(PAIRS))
    assert {response for _, response in pairs_in(paths[0])} == {"changed"}


def test_the_split_is_the_same_in_every_format(write):
    talks = [[f"{word} {n}" for word in "abcde"] for n in range(30)]
    pairs = [{"context": d[:i], "response": d[i]} for d in talks for i in range(1, 5)]
    whole, cut = (DataConfig(path=write(n, c)) for n, c in [("a.jsonl", talks), ("b.jsonl", pairs)])
    assert list(read_pairs(whole)) == list(read_pairs(cut))


TEXT = st.text("ab ,;\t\"'\n|é", min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rows=st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=4), mark=st.sampled_from(",;\t"))
def test_any_cell_that_a_csv_writer_writes(write, pairs_in, rows, mark):
    path = write("any.csv", table([["context", "response"], *rows], mark))
    assert pairs_in(path) == [([context], response) for context, response in rows]


def test_named_and_numbered_columns(write, pairs_in):
    named = write("a.csv", table([["Said", "Heard"], *PAIR_ROWS]))
    assert pairs_in(named, context_column="said", response_column="HEARD") == PAIRS
    headless = write("b.tsv", table(PAIR_ROWS, "\t"))
    assert pairs_in(headless, context_column=1, response_column=2) == PAIRS
    turns = write("c.csv", table([["call", "n", "who", "words"], *TURN_ROWS]))
    names = {"dialogue_column": "call", "text_column": "words", "speaker_column": "who"}
    assert pairs_in(turns, **names, order_column="n") == PAIRS
    assert pairs_in(turns, **names, responder="B") == ANSWERS


def own_reader(path):
    return [line.split("/") for line in path.read_text().splitlines()]


def test_a_users_own_reader(write, pairs_in):
    path = write("own.dat", "a/b/c\nd/e\n")
    expected = [(["a"], "b"), (["a", "b"], "c"), (["d"], "e")]
    assert pairs_in(path, format=f"{__name__}:own_reader") == expected


def test_system_turns_stay_in_every_context(write, pairs_in):
    text = "1 your persona: i ski.\n2 __SILENCE__\thi\n3 a\tb\t\tx|b\n4 c\td\n"
    path = write("persona.txt", text)
    persona = "your persona: i ski."
    assert pairs_in(path, history=1) == [([persona, "a"], "b"), ([persona, "c"], "d")]
    dropped = describe(DataConfig(path=path))["dropped"]
    assert dropped["responses that follow no other speaker's turn"] == 1
    assert dropped["lists of candidate responses"] == 1


def test_chat_with_tools_images_and_runs_of_one_speaker():
    image = {"type": "image_url", "image_url": {"url": "cat.png"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [image, {"type": "text", "text": "Look."}]},
        {"role": "user", "content": "What is it?"},
        {"role": "assistant", "tool_calls": []},
        {"role": "tool", "content": "{}"},
        {"role": "assistant", "content": "A cat."},
    ]
    corpus = corpus_from_dialogues([messages], DataConfig(blind_replies=True))
    assert list(corpus.turns.texts) == ["Be brief.", "Look. What is it?", "A cat."]
    assert corpus.turns.speakers.tolist() == [SYSTEM, 0, 1]
    assert corpus.audit["dropped"] == {
        "parts of a message that are not text": 1,
        "turns without words": 1,
        "messages to or from a tool": 1,
    }


def test_an_instruction_keeps_its_input_and_system_prompt(write, pairs_in):
    record = {"system": "Be kind.", "instruction": "Add.", "input": "1 2", "output": 3}
    assert pairs_in(write("a.jsonl", [record])) == [(["Be kind.", "Add.\n\n1 2"], "3")]


def test_what_is_dropped_has_a_count_and_a_place(write):
    audit = describe(DataConfig(path=write("a.csv", "Export\ncontext,response\na,b\nc,\n,d\n")))
    title, empty = "lines above a table's header", "pairs without a context or a response"
    assert audit["dropped"] == {title: 1, empty: 2}
    assert audit["first_dropped"] == {title: "a.csv, line 1", empty: "a.csv, line 4"}


def test_numeric_columns(write):
    text = "context;response;My Score;mood\na;b;-0,5;1\nc;d;NA;glad\ne;f;1,250;2\ng;h\n"
    prepared = load_prepared(DataConfig(path=write("a.csv", text)))
    assert list(prepared.pairs.columns) == ["my_score"]
    np.testing.assert_equal(prepared.pairs.columns["my_score"], [-0.5, np.nan, 1.25, np.nan])
    assert prepared.audit["other_columns"] == {"mood": "a.csv, line 3 has 'glad'"}


def test_an_ambiguous_number_is_not_guessed(write):
    audit = describe(DataConfig(path=write("a.csv", 'context,response,n\na,b,"1,250"\n')))
    assert audit["columns"] == {} and "'1,250'" in audit["other_columns"]["n"]


def test_a_turns_number_goes_before_its_dialogues():
    messages = chat(["a", "b", "c", "d"])
    messages[3]["rating"] = 5
    corpus = corpus_from_dialogues([{"messages": messages, "rating": 2}], DataConfig())
    assert corpus.train.columns["rating"].tolist() == [2, 5]


@pytest.mark.parametrize(
    ("name", "dialogues", "pairs"),
    [
        ("switchboard/valid.jsonl", 21, 1466),
        ("personachat", 998, 7801),  # of 1,000, since near-copies count as one
        ("opensubtitles", 3987, 24908),  # likewise of 3,998
        ("formats/switchboard_zhao_valid.jsonl", 20, 1040),
        ("formats/xdailydialog_zh.txt", 200, 1146),
        ("formats/context_response.csv", 91, 600),
    ],
)
def test_public_corpora_need_no_settings(shared, name, dialogues, pairs):
    audit = load_corpus(DataConfig(path=str(Path(shared, "corpora", name)))).audit
    assert (sum(audit["dialogues"].values()), sum(audit["pairs"].values())) == (dialogues, pairs)

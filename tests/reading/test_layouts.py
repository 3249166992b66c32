"""The layouts of public data sets, tuning formats and chat exports are read with no settings."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, parquet

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.audit import describe, read_pairs
from ray_amcl.corpus.corpus import corpus_from_dialogues, load_corpus
from ray_amcl.errors import UserError

INPUTS = Path(__file__).with_name("inputs")
KINDS = sorted(path.name.split(".")[0] for path in INPUTS.glob("*.expected.jsonl"))
Q, A, Q2, A2 = "Is it far?", "Two miles.", "By road?", "By the river."
ONE, LAST = [([Q], A)], [([Q, A, Q2], A2)]
ANSWERS, EVERY = ONE + LAST, [*ONE, ([Q, A], Q2), *LAST]


def input_of(kind):
    return next(path for path in INPUTS.iterdir() if path.stem == kind)


def expected_of(kind):
    return list(map(json.loads, (INPUTS / f"{kind}.expected.jsonl").read_text().splitlines()))


def pairs_like(expected, path):
    return [{key: pair[key] for key in expected[0]} for pair in read_pairs(DataConfig(path=path))]


def pairs_of(records, **settings):
    pairs = corpus_from_dialogues(records, DataConfig(**settings)).train
    return [(pairs.context_text(i), pairs.response_text(i)) for i in range(len(pairs))]


def chat(*texts, role="role", text="content", names=("user", "assistant")):
    return [{role: names[i % 2], text: each} for i, each in enumerate(texts)]


def user(text, **more):
    return {"role": "user", "content": text, **more}


def bot(text, **more):
    return {"role": "assistant", "content": text, **more}


@pytest.mark.parametrize("kind", KINDS)
def test_each_input(kind):
    assert pairs_like(expected_of(kind), str(input_of(kind))) == expected_of(kind)


def records_of(path):
    text = path.read_text()
    if path.suffix == ".csv":
        return list(csv.DictReader(io.StringIO(text)))
    value = json.loads(text) if path.suffix == ".json" else map(json.loads, text.splitlines())
    return [value] if isinstance(value, dict) else list(value)


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if input_of(kind).suffix in (".json", ".jsonl", ".csv")]
)
def test_each_input_in_other_containers(kind, write, tmp_path):
    records = records_of(input_of(kind))
    paths = [write("a.jsonl", records), write("b.json", json.dumps({"data": records}))]
    keys = list(dict.fromkeys(key for record in records for key in record))
    has_usual_names = kind not in ("keyed_by_id", "instruction_instances")  # as a header needs
    for name, spell in [("c.csv", json.dumps), ("d.csv", repr)][: 2 * has_usual_names]:
        cells = [[record.get(key, "") for key in keys] for record in records]
        rows = [[spell(c) if isinstance(c, list | dict) else c for c in row] for row in cells]
        csv.writer(text := io.StringIO()).writerows([keys, *rows])
        paths.append(write(name, text.getvalue()))
    # Parquet has no lists of mixed types, and no empty objects.
    if kind not in ("styled_pieces", "completion_messages"):
        table = pa.table({key: [record.get(key) for record in records] for key in keys})
        paths += [str(tmp_path / "e.parquet"), str(tmp_path / "f.feather")]
        parquet.write_table(table, paths[-2])
        feather.write_feather(table, paths[-1])
    for path in paths:
        assert pairs_like(expected_of(kind), path) == expected_of(kind), path


def said(*entries, **keys):
    return [dict(zip(keys.values(), entry, strict=True)) for entry in entries]


TALK = chat(Q, A, Q2, A2)
HH = f"\n\nHuman: {Q}\n\nAssistant: {A}\n\nHuman: {Q2}\n\nAssistant:"
CHATML = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in TALK)
TIMES = [f"2024-03-0{day}T10:00:00Z" for day in (4, 3, 2, 1)]
NEWEST_FIRST = list(zip("BABA", (A2, Q2, A, Q), TIMES, strict=True))
LAYOUTS = {
    "train flag": ([[user(Q), bot(A, train=False), user(Q2), bot(A2)]], LAST),
    "torchtune": ([[user(Q, masked=True), bot(A, masked=True), user(Q2), bot(A2)]], LAST),
    "masked preamble": ([[user(Q), bot("Let me see.", weight=0), bot(A)]], ONE),
    "kto_tag": ([{"messages": chat(Q, t), "kto_tag": t == A} for t in ("No.", A)], ONE),
    "response selection": (
        [{"Context": Q, "Utterance": t, "Label": float(t == A)} for t in ("No.", A)],
        ONE,
    ),
    "classes": ([{"query": Q, "reply": A, "label": n} for n in range(3)], ONE * 3),
    "UltraFeedback": ([{"prompt": Q, "chosen": chat(Q, A), "rejected": chat(Q, "No.")}], ONE),
    "implicit prompt": ([{"chosen": TALK, "rejected": chat(Q, "No.")}], ANSWERS),
    "HH-RLHF": ([{"chosen": f"{HH} {A2}", "rejected": f"{HH} No."}], ANSWERS),
    "OpenAI preferences": (
        [
            {
                "input": {"messages": [user(Q)]},
                "preferred_output": [bot(A)],
                "non_preferred_output": [bot("No.")],
            }
        ],
        ONE,
    ),
    "answer after messages": ([{"messages": TALK[:3], "output": A2}], ANSWERS),
    "response after turns": ([{"dialogue": [Q, A, Q2], "response": A2}], EVERY),
    "summary beside turns": ([{"dialogue": [Q, A], "target": "They walk."}], ONE),
    "Responses API": (
        [[user(Q), {"type": "function_call", "name": "map", "arguments": "{}"}, bot(A)]],
        ONE,
    ),
    "Anthropic tools": (
        [
            [
                user(Q),
                bot([{"type": "thinking", "thinking": "Hm."}, {"type": "tool_use", "name": "f"}]),
                user([{"type": "tool_result", "content": "2"}]),
                bot([{"type": "reasoning", "text": "So."}, {"type": "text", "text": A}]),
            ]
        ],
        ONE,
    ),
    "Alpaca history": ([{"instruction": Q2, "input": "", "output": A2, "history": [[Q, A]]}], LAST),
    "Cohere": ([{"chat_history": chat(Q, A), "message": Q2, "response": A2}], LAST),
    "context and query": ([{"context": [Q, A], "query": Q2, "answer": A2}], LAST),
    "context and source": ([{"context": Q, "source": "forum", "response": A}], ONE),
    "message and reply": ([{"chat_id": 1, "message": Q, "reply": A}], ONE),
    "bare exchanges": ([[[Q, A], [Q2, A2]]], ANSWERS),
    "exchanges under any name": ([{"pairs": [[Q, A], [Q2, A2]]}], ANSWERS),
    "Firefly": ([{"conversation": said((Q, A), (Q2, A2), a="human", b="assistant")}], ANSWERS),
    "two names": ([{"utts": [["Ann", Q], ["Bo", A]]}], ONE),
    "role under any name": ([chat(Q, A, Q2, A2, role="kind")], ANSWERS),
    "LangChain": (
        [[{"type": t, "data": {"content": c}} for t, c in [("human", Q), ("ai", A)] * 2]],
        [*ONE, ([Q, A, Q], A)],
    ),
    "accents": (
        [
            chat("Is it", "far?", role="from", names=("Zoë", "Zoe\u0308"))
            + chat(A, role="from", names=["Bo"])
        ],
        ONE,
    ),
    "bing": ([chat(Q, A, Q2, A2, names=("human", "bing"))], ANSWERS),
    "a user and one other": ([chat(Q, A, Q2, A2, names=("user", "Pip"))], ANSWERS),
    "ids as text": (
        said(*[("d", f"d_u{n}", t) for n, t in [(10, A), (9, Q)]], a="conv_id", b="turn", c="text"),
        ONE,
    ),
    "ids that do not count": (
        said(("d", "f3a", Q), ("d", "0be", A), a="conv_id", b="utterance_id", c="text"),
        ONE,
    ),
    "Discord": ([said(*NEWEST_FIRST, a="author", b="content", c="timestamp")], EVERY),
    "rows with times": (said(*NEWEST_FIRST, a="Sender", b="Body", c="sent_at"), EVERY),
    "durations": ([[user(Q, time=9), bot(A, time=2)]], ONE),
    "Reddit": (
        said(("b", "t1_a", A), ("a", "t3_x", Q), a="id", b="parent_id", c="body"),
        ONE,
    ),
    "OpenAssistant trees": (
        [{"tree_id": 1, "prompt": user(Q, replies=[bot(A, replies=[]), bot(A2)])}],
        [*ONE, ([Q], A2)],
    ),
    "a quoted message": (
        [
            [
                {"id": n, "text": t, "reply_to": 0 if n == 3 else None}
                for n, t in enumerate((Q, A, Q2, A2))
            ]
        ],
        EVERY,
    ),
    "Open WebUI": (
        [
            {
                "currentId": "c",
                "messages": {
                    "a": user(Q, parentId=None),
                    "b": bot("No.", parentId="a"),
                    "c": bot(A, parentId="a"),
                },
            }
        ],
        ONE,
    ),
    "JSON in a string": ([{"messages": json.dumps(TALK)}], ANSWERS),
    "NumPy's spelling": ([{"context": str(np.array([Q, A, Q2])), "response": A2}], LAST),
    "a list as the answer": ([{"prompt": '["b"]', "response": '["a"]'}], [(['["b"]'], '["a"]')]),
    "a script as the answer": (
        [{"prompt": Q, "response": "User: Hi.\nBot: Hello."}],
        [([Q], "User: Hi.\nBot: Hello.")],
    ),
    "Guanaco": ([{"text": f"### Human: {Q}### Assistant: {A}"}], ONE),
    "Vicuna": ([{"prompt": f"Be kind. USER: {Q} ASSISTANT:", "output": A}], [(["Be kind.", Q], A)]),
    "ChatML": ([{"text": CHATML}], ANSWERS),
    "Llama 2": ([{"text": f"<s>[INST] {Q} [/INST] {A} </s>"}], ONE),
    "a prompt with a name": ([{"prompt": f"User: {Q}\nPip:", "completion": A}], ONE),
    "a prompt with labels": (
        [{"prompt": "Title: x\nGist:", "completion": A}],
        [(["Title: x\nGist:"], A)],
    ),
    "SAMSum": ([{"dialogue": f"Ann: {Q}\r\nBo: {A}", "summary": "A walk."}], ONE),
    "DialogSum": ([{"dialogue": f"#Person1#: {Q}\n#Person2#: {A}"}], ONE),
    "code with _comma_": ([["split_comma_list", A]], [(["split_comma_list"], A)]),
    "messages under any name": ([{"id": 1, "story": TALK}], ANSWERS),
    "a wrapper": ([{"custom_id": "x", "body": {"messages": TALK}}], ANSWERS),
    "Bedrock": (
        [{"system": [{"text": "Be kind."}], "messages": chat([{"text": Q}], [{"text": A}])}],
        [(["Be kind.", Q], A)],
    ),
    "SODA": ([{"dialogue": ["Is it", "far?", A], "speakers": ["Ann", "Ann", "Bo"]}], ONE),
    "a list a field": ([{"role": ["user", "bot"] * 2, "content": [Q, A, Q2, A2]}], ANSWERS),
    "Telegram's entities": (
        [chat(Q, said(("plain", "Two mi"), ("bold", "les."), a="type", b="text"))],
        ONE,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_of_the_same_kinds(name):
    records, expected = LAYOUTS[name]
    assert pairs_of(records) == expected


@given(st.lists(st.integers(0, 20), min_size=1, max_size=12), st.randoms(), st.integers(1, 3))
def test_a_tree_in_any_order_gives_each_reply_once_after_its_ancestors(picks, random, history):
    parents = [None, *(pick % (node + 1) for node, pick in enumerate(picks))]

    def above(node):
        return [] if parents[node] is None else [*above(parents[node]), f"m{parents[node]}"]

    rows = [{"id": n, "parent_id": p, "text": f"m{n}"} for n, p in enumerate(parents)]
    random.shuffle(rows)
    expected = [(above(node)[-history:], f"m{node}") for node in range(1, len(parents))]
    assert sorted(pairs_of(rows, history=history)) == sorted(expected)
    assert set(corpus_from_dialogues(rows, DataConfig()).train.dialogue) == {0}


@given(st.lists(st.text("ab '\"\\[]{},\n", min_size=1).map("x{}x".format), min_size=2, max_size=4))
def test_printed_messages_equal_the_messages(texts):
    messages = chat(*texts)
    for printed in (json.dumps(messages), repr(messages), str(np.array(messages))):
        assert pairs_of([{"messages": printed}]) == pairs_of([messages])


@pytest.mark.parametrize(
    ("parents", "message"), [((2, 1), "in a circle"), ((None, "x"), "no message has the id")]
)
def test_replies_that_form_no_tree(parents, message):
    with pytest.raises(UserError, match=message):
        pairs_of(said(*zip((1, 2), parents, (Q, A), strict=True), a="id", b="parent", c="text"))


def test_a_generator_may_go_on_changing_its_lists():
    def records():
        history = [Q]
        for text in (A, Q2, A2):
            yield {"context": history, "response": text}
            history.append(text)

    assert pairs_of(records()) == EVERY


def test_settings_may_be_paths():
    record = {"ask": {"parts": [{"says": Q}]}, "got": [{"says": A}, {"says": "No."}]}
    assert (
        pairs_of([record], context_column="ask.parts[].says", response_column="got[0].says") == ONE
    )
    log = [
        {"by": {"tag": who}, "line": {"en": t}}
        for who, t in zip("xxy", ("Is it", "far?", A), strict=True)
    ]
    paths = {"text_column": "talk.log[].line.en", "speaker_column": "talk.log[].by.tag"}
    assert pairs_of([{"talk": {"log": log}}], **paths) == ONE
    assert pairs_of([{"turns": log}], text_column="line.en", speaker_column="by.tag") == ONE


def test_a_misleading_name_can_be_ignored():
    records = [{"prompt": Q, "response": A, "label": n} for n in (0, 1)]
    assert pairs_of(records) == ONE
    corpus = corpus_from_dialogues(records, DataConfig(ignore_columns="label"))
    assert corpus.train.columns["label"].tolist() == [0, 1]


def test_two_conversations_in_a_record_are_not_guessed_at():
    record = {"conversation_a": chat(Q, A), "conversation_b": chat(Q, "No.")}
    with pytest.raises(UserError, match=r"'conversation_a', 'conversation_b'.*data.text_column"):
        pairs_of([record])
    assert pairs_of([record], text_column="conversation_a") == ONE


@pytest.mark.parametrize(
    ("kind", "key", "named"),
    [
        ("preference", "unused", "rejected"),
        ("metadata_as_pair", "unused", "answer"),
        ("comma_escape", "unused", "prompt"),
        ("marked_bad", "dropped", "records that 'label' marks as bad"),
        ("assistant_export", "dropped", "messages off a conversation's current branch"),
        ("newest_first", "notes", "Messages are put in the order of their times."),
    ],
)
def test_the_audit_names_what_was_not_learnt(kind, key, named):
    assert named in describe(DataConfig(path=str(input_of(kind))))[key]


def test_dates_that_may_be_day_first_are_not_guessed_at(write):
    path = write("a.csv", f"date,author,text\n02/01/2024,A,{Q}\n01/02/2024,B,{A}\n")
    audit = describe(DataConfig(path=path))
    assert audit["examples"][0]["response"] == A and "'date' orders no turn" in audit["notes"][0]


def test_parquets_nulls_are_missing_keys(tmp_path, pairs_in):
    records = [
        {"messages": chat(Q, A), "prompt": None, "completion": None},
        {"messages": chat(Q, A, role="from", text="text")},
        {"prompt": Q, "completion": A},
    ]
    parquet.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    assert pairs_in(tmp_path / "a.parquet") == ONE * 3


def test_parlais_alternatives_and_escapes(write, pairs_in):
    keyed = "text:your persona: i row.\\nfar?\\nvery?\tlabels:a __PIPE__ b|c\tepisode_done:True\n"
    expected = [(["your persona: i row.", "far?\nvery?"], "a | b")]
    assert pairs_in(write("a.txt", keyed)) == expected
    assert pairs_in(write("b.txt", "1 far?\\nvery?\tyes|no\n")) == [(["far?\nvery?"], "yes")]


@pytest.mark.parametrize(
    "document",
    [
        {"d1": [Q, A]},
        {"first": {"log": [{"text": Q}, {"text": A}]}},
        {"about": "Chats", "chats": {"list": [{"name": "Bo", "messages": chat(Q, A)}]}},
    ],
)
def test_documents_with_dialogues_inside(document, write, pairs_in):
    assert pairs_in(write("a.json", json.dumps(document))) == ONE


def test_files_that_hold_no_dialogues_are_named_and_passed_over(write, tmp_path):
    write("talks.jsonl", [[Q, A], [Q2, A2]])
    write("slots.json", json.dumps([{"name": "day", "value": "Monday"}]))
    write("words.txt", "far\nmiles\n")
    audit = describe(DataConfig(path=str(tmp_path)))
    assert audit["files"]["train"] == ["talks.jsonl"] and audit["pairs"]["train"] == 2
    assert all(name in str(audit["notes"]) for name in ("slots.json", "words.txt"))
    write("more.jsonl", '{"conv_id": 1, "text": "a"}\n{"x": 1}\n')
    with pytest.raises(UserError, match=r"more.jsonl, line 2: found 'x'"):
        load_corpus(DataConfig(path=str(tmp_path)))


def test_cornells_files_with_tabs_and_other_names(write, pairs_in, tmp_path):
    write("said.tsv", f"L2\tu1\tm0\tBO\t{A}\nL1\tu0\tm0\tANN\t{Q}\n")
    assert pairs_in(write("scenes.tsv", "u0\tu1\tm0\t['L1' 'L2']\n")) == pairs_in(tmp_path) == ONE

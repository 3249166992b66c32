"""Marks, reasoning and separators inside a text; and the check for a layout that was misread."""

import json
from pathlib import Path

import pytest

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.audit import describe
from ray_amcl.corpus.corpus import BLIND, corpus_from_dialogues, finish
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.corpus.messages import context_messages, reply_of, tools_of
from ray_amcl.errors import UserError

INPUTS = Path(__file__).with_name("inputs")
Q, A, Q2, A2 = "Is it far?", "Two miles.", "By road?", "By the river."


def chat(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


@pytest.mark.parametrize(
    "written",
    [
        f"<thinking>Hm.</thinking>\n{A}",
        f"Hm, the prompt opened this.\n</think>\n\n{A}",
        f"<think>Hm.</think> <answer>{A}</answer>",
        f"[THINK]Hm.[/THINK]{A}</s>",
        f"<|begin_of_thought|>Hm.<|end_of_thought|>\n<|begin_of_solution|>{A}<|end_of_solution|>",
        f"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>{A}",
        f"<s> {A} </s>",
        f"{A}<|im_end|>\n<|endoftext|>",
        f"{A}<｜end▁of▁sentence｜>",
        f"{A}<end_of_turn>",
        f" {A} END",
    ],
)
def test_a_reply_is_what_it_says(written, write, pairs_in):
    for record in ({"messages": chat(Q, written)}, {"prompt": Q, "completion": written}):
        if "END" not in written or "prompt" in record:
            assert pairs_in(write("a.jsonl", [record] * 2)) == [([Q], A)] * 2
    assert pairs_in(write("a.jsonl", [record] * 2), verbatim=True)[0][1] == written.strip()


@pytest.mark.parametrize(
    "reply",
    [
        "Models write <think>x</think> before they answer.",
        "Strike it out like <s>this</s>",
        "Wrap each call in <tool_call> and </tool_call>.",
        "Haskell has a ||| b.",
        "And that was THE END",
        "Function: adds two numbers.\nObservation: it is quick.",
    ],
)
def test_a_reply_may_speak_of_marks(reply, write, pairs_in):
    records = [{"prompt": reply, "completion": reply}] + [{"prompt": Q, "completion": A}] * 5
    assert pairs_in(write("a.jsonl", records))[0] == ([reply], reply)


@pytest.mark.parametrize("mark", ["|||", " [SEP] ", "<sep>", " EOS ", "</s>", "|EOT|"])
def test_a_files_own_mark_parts_its_turns(mark, write, pairs_in):
    pair = {"context": mark.join([Q, A, Q2]), "response": A2}
    named = {"dialogue": mark.join([f"Ann: {Q}", f"Bo: {A}\nNote: uphill."])}
    assert pairs_in(write("a.jsonl", [pair])) == [([Q, A, Q2], A2)]
    assert pairs_in(write("b.jsonl", [{"dialogue": Q + mark + A + mark}])) == [([Q], A)]
    assert pairs_in(write("c.jsonl", [named])) == [([Q], f"{A}\nNote: uphill.")]


def test_turns_that_are_named_in_part_are_refused(write, pairs_in):
    with pytest.raises(UserError, match="line 1: some turns of the text open with a speaker"):
        pairs_in(write("a.jsonl", [{"dialogue": f"{Q}|EOM|Bo: {A}|EOM|Ann: {Q2}"}]))


def test_a_row_is_not_taken_for_the_header(pairs_in):
    path = INPUTS / "row_taken_for_header.csv"
    columns = "'Ticket ID', 'Product', 'Ticket Description', 'Resolution', 'Ticket Channel'"
    with pytest.raises(UserError, match=f"line 1: found {columns}.*data.context_column and data.r"):
        pairs_in(path)
    assert (
        len(pairs_in(path, context_column="Ticket Description", response_column="Resolution")) == 2
    )


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("own JSON", '{"role": "assistant", "content": "cut off at %d'),
        ("own JSON", '{"id": %d, "choices": [{"index": 0, "message": {"content": "Hi."}}]}'),
        ("template's marks", "<|im_start|>assistant\nNumber %d."),
        ("template's marks", "Yes %d. [INST] And then? [/INST] No."),
        ("ids", "3f2504e0-4f89-11d3-9a0c-0305e82c330%d"),
        ("ids", "msg_01XFDUD%d"),
    ],
)
def test_replies_that_nobody_said_stop_the_reading(kind, reply, write, pairs_in):
    path = write("a.jsonl", [{"prompt": Q, "response": reply % n} for n in range(4)])
    with pytest.raises(UserError, match=f"line 1: the replies.*{kind}.*data.response_column"):
        pairs_in(path)
    assert len(pairs_in(path, verbatim=True)) == 4


@pytest.mark.parametrize(
    "reply", ['{"name": "Ann", "role": "cook", "age": %d}', "[1, 2, %d]", "1200%d", "LABEL_000%d"]
)
def test_replies_that_are_data_pass(reply, write, pairs_in):
    path = write("a.jsonl", [{"prompt": Q, "response": reply % (n % 2)} for n in range(6)])
    assert len(pairs_in(path)) == 6


CALL = {"type": "function", "function": {"name": "route", "arguments": {"to": "mill"}}}
LOOKED_UP = [
    *chat(Q),
    {"role": "assistant", "content": "One moment.", "tool_calls": [CALL]},
    {"role": "tool", "content": '{"miles": 2, "via": "river"}'},
    *chat(Q, A, Q2, A2, "Thanks.", "Go well.")[1:],
]


@pytest.mark.parametrize(
    ("shows_tools", "blind", "learnt"),
    [(False, False, 1), (True, False, 3), (False, True, 3)],
)
def test_a_reply_that_rests_on_a_tool_is_learnt_only_with_it(shows_tools, blind, learnt, write):
    config = DataConfig(
        path=write("a.jsonl", [{"messages": LOOKED_UP}]), blind_replies=blind, history=9
    )
    corpus = finish(load_prepared(config, hold_out=False), config, shows_tools)
    assert (len(corpus.train), corpus.audit["dropped"].get(BLIND, 0)) == (learnt, 3 - learnt)
    assert corpus.train.response_text(learnt - 1) == "Go well."
    assert ("river\\" in json.dumps(context_messages(corpus.train, learnt - 1))) == shows_tools


def test_a_model_is_shown_the_call_and_its_result():
    pairs = corpus_from_dialogues([{"messages": LOOKED_UP, "tools": [CALL]}], DataConfig()).train
    assert (context_messages(pairs, 0), reply_of(pairs, 0)) == (LOOKED_UP[:3], A)
    assert context_messages(pairs, 1) == LOOKED_UP[:5] and tools_of(pairs, 1) == [CALL]


def test_no_reply_after_a_picture_is_learnt(write):
    late = chat(Q, A, [{"type": "image", "url": "a.png"}, {"type": "text", "text": Q2}], A2, Q, A)
    records = [{"messages": late}, {"messages": chat(Q, A2), "image": "b.png"}]
    audit = describe(DataConfig(path=write("a.jsonl", records)))
    assert audit["dropped"][BLIND] == 3


def test_a_path_that_cannot_be_applied(write, pairs_in):
    with pytest.raises(UserError, match=r"line 1: the path 'messages\[::0\]' cannot be applied"):
        pairs_in(write("a.jsonl", [{"messages": chat(Q, A)}] * 2), text_column="messages[::0]")

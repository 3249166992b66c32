import re

import pytest
import transformers

from ray_amcl import UserError, score_dialogues
from ray_amcl.models.pretrained.chat import Chat
from ray_amcl.reading.chat import message
from tests.pretrained.networks import CHAT_ML, shipped, tokeniser
from tests.pretrained.test_template import TOOLS, talk

# As Gemma's and Mistral's do, it refuses a system turn and an assistant who opens.
STRICT = (
    "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}"
    "{{ '[%s]' % m.content if m.role == 'user' else ' %s</s>' % m.content }}{% endfor %}"
)
DEAF_TO_SYSTEM = CHAT_ML.replace("in messages", "in messages if m.role != 'system'")
TALK = [message("system", "Be brief."), message("assistant", "Hi."), message("user", "Tea?")]


def chat(template, max_context=200, max_response=50, positions=1000):
    config = transformers.LlamaConfig(max_position_embeddings=positions)
    return Chat(tokeniser(template), config, max_context, max_response)


def spelt(chat, context, response="Yes.", tools=None):
    return [chat.tokeniser.decode(tokens) for tokens in chat.example(context, response, tools)]


@pytest.mark.parametrize(
    ("template", "prompt", "target"),
    [
        (
            CHAT_ML,
            "<|open|>system\nBe brief.<|close|>\n<|open|>assistant\nHi.<|close|>\n"
            "<|open|>user\nTea?<|close|>\n<|open|>assistant\n",
            "Yes.<|close|>",
        ),
        (
            DEAF_TO_SYSTEM,
            "<|open|>user\nBe brief.<|close|>\n<|open|>assistant\nHi.<|close|>\n"
            "<|open|>user\nTea?<|close|>\n<|open|>assistant\n",
            "Yes.<|close|>",
        ),
        (STRICT, "[Be brief.] Hi.</s>[Tea?]", " Yes.</s>"),
        (None, "System: Be brief.\nAssistant: Hi.</s>\nUser: Tea?\nAssistant:", " Yes.</s>"),
    ],
    ids=["own", "drops the system", "strict", "none"],
)
def test_every_turn_reaches_the_model_in_its_template(template, prompt, target):
    assert spelt(chat(template), TALK) == [prompt, target]


def test_the_responder_is_the_assistant_and_all_others_are_the_user():
    turns = [["Ann", "one"], ["Bo", "two"], ["Cy", "three"], ["Ann", "four"]]
    assert score_dialogues([{"utts": turns}], [])[-1].messages == [
        message("assistant", "one"),
        message("user", "two\nthree"),
        message("assistant", "four"),
    ]


def test_the_oldest_turns_go_first_and_the_template_stays_whole():
    without_oldest = chat(CHAT_ML).prompt([TALK[0], TALK[2]])
    assert chat(CHAT_ML, len(without_oldest) + 1).prompt(TALK) == without_oldest

    long = [message("user", "x" * 500 + " the end")]
    short = chat(CHAT_ML, 20)
    assert len(short.prompt(long)) == 20
    head, tail = spelt(short, long)[0].replace("x", "").split("\n", 1)
    assert (head, tail) == ("<|open|>user", " the end<|close|>\n<|open|>assistant\n")

    with pytest.raises(UserError, match=r"model\.max_context allows 3 tokens"):
        chat(CHAT_ML, 3).prompt(long)


def test_a_cut_response_does_not_teach_the_model_to_stop():
    assert spelt(chat(CHAT_ML, max_response=3), TALK, "123456")[1] == "123"


def test_a_pair_fits_the_positions_that_the_model_has():
    prompt, target = chat(CHAT_ML, positions=40).example([message("user", "x" * 99)], "7" * 99)
    assert (len(prompt), len(target)) == (20, 20)


def test_a_template_is_told_one_date_on_every_day():
    dated = chat("{{ strftime_now('%d %b %Y') if strftime_now is defined }} " + CHAT_ML)
    assert spelt(dated, TALK)[0].startswith("01 Jan 2025 <|open|>system")


@pytest.mark.parametrize(
    ("asked", "said", "lengths"),
    [(1, 70, (9, 71)), (99, 9, (90, 10)), (99, 99, (50, 50)), (1, 99, (9, 91))],
)
def test_by_default_only_the_positions_cut_a_reply(asked, said, lengths):
    whole = chat(CHAT_ML, max_response=None, positions=100)
    context, response = [message("user", "5" * asked)], "7" * said
    assert tuple(map(len, whole.example(context, response))) == lengths
    (_, target), is_cut = whole.example_and_cut(context, response)
    assert (is_cut, target[-1] != whole.end) == (asked == 99, said == 99)


def test_a_reply_is_learnt_after_its_call_and_result_however_short_the_prompt():
    context, qwen = talk("uctauctct"), chat(shipped()["qwen3"], 9000, positions=9999)
    whole = spelt(qwen, context, tools=TOOLS)[0]
    assert whole.startswith(
        qwen.tokeniser.apply_chat_template(context, tools=TOOLS, tokenize=False)
    )
    kept = set()
    for limit in range(len(qwen.prompt(context)), 300, -25):
        qwen = Chat(qwen.tokeniser, transformers.LlamaConfig(), limit, 9)
        prompt, _ = spelt(qwen, context, tools=TOOLS)
        assert prompt.count("<tool_call>") == prompt.count("<tool_response>")
        kept.add("".join(re.findall(r"word(\d)", prompt)))
    assert {"45678", "012345678"} <= kept


def test_an_exchange_that_the_template_refuses_is_learnt_all_the_same():
    def words(template, context):
        prompt, _ = spelt(chat(template, 9000, positions=9999), context, tools=TOOLS)
        return re.findall(r"word(\d)", prompt)

    assert words(shipped()["gptoss"], talk("ut")) == ["0", "1"]  # a result without its call
    assert words(STRICT, talk("uctt")) == ["0", "1", "2", "3"]
    touchy = "{{ raise_exception('No') if 'word' in messages | string }}" + CHAT_ML
    assert words(touchy, talk("uau")) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("opening", "written", "answer"),
    [
        ("", "<think>Tea is", ""),
        ("", "<|channel>thought Tea is good.<channel|>Yes.", "Yes."),
        ("", "<think>Tea is good.</think> Yes.<|close|>", "Yes."),
        ("<think>", "Tea is", ""),
        ("<think>", "Tea is good.</think> Yes.", "Yes."),
        ("<think></think>", "Yes.", "Yes."),
    ],
)
def test_reasoning_is_never_taken_for_the_answer(opening, written, answer):
    thinker = chat(CHAT_ML.replace("assistant\n{% endif", f"assistant\n{opening}{{% endif"))
    assert thinker.text(thinker.tokeniser.encode(written)) == answer
    assert thinker.text(thinker.example(TALK, "No.")[1]) == "No."

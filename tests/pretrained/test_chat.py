from importlib.util import find_spec
from pathlib import Path

import pytest
import transformers

from ray_amcl import UserError, score_dialogues
from ray_amcl.corpus.messages import message
from ray_amcl.models.pretrained.chat import Chat
from tests.pretrained.networks import CHAT_ML, tokeniser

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


def spelt(chat, context, response="Yes."):
    return [chat.tokeniser.decode(tokens) for tokens in chat.example(context, response)]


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


def test_a_broken_template_is_the_users_to_mend():
    with pytest.raises(UserError, match=r"chat template fails on turns of user: No\."):
        chat("{{ raise_exception('No.') }}")
    with pytest.raises(UserError, match="leaves out what the user says"):
        chat("Nothing")


def test_a_template_is_told_one_date_on_every_day():
    dated = chat("{{ strftime_now('%d %b %Y') if strftime_now is defined }} " + CHAT_ML)
    assert spelt(dated, TALK)[0].startswith("01 Jan 2025 <|open|>system")


def test_every_template_that_trl_ships_shows_every_turn():
    files = sorted(Path(find_spec("trl").origin).parent.glob("chat_templates/*.jinja"))
    spelling, config = tokeniser(), transformers.LlamaConfig(max_position_embeddings=10_000)
    spelling.bos_token = "<pad>"
    assert len(files) > 100
    for file in (each for each in files if "training" not in each.name):
        spelling.chat_template = file.read_text()
        prompt, target = spelt(Chat(spelling, config, 9000, 50), TALK)
        assert all(each["content"] in prompt for each in TALK), file.name
        assert "Yes." in target, file.name


@pytest.mark.parametrize(
    ("opening", "written", "answer"),
    [
        ("", "<think>Tea is", ""),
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

import copy
import random

import pytest

from ray_amcl import UserError
from ray_amcl.models.pretrained.template import Template, Unfit, open_template
from tests.pretrained.networks import CHAT_ML, shipped, tokeniser

ROLES = {"s": "system", "u": "user", "a": "assistant", "c": "assistant", "t": "tool"}
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string", "description": "Its"}}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "weather", "description": "Forecasts", "parameters": PARAMETERS},
    }
]


def talk(shape):
    """A message for each letter, which says `word` and its place. `c` calls a tool with that."""
    messages = [{"role": ROLES[each], "content": f"word{at}."} for at, each in enumerate(shape)]
    for each in (each for each, letter in zip(messages, shape, strict=True) if letter == "c"):
        function = {"name": "weather", "arguments": {"city": each["content"]}}
        each |= {"content": "", "tool_calls": [{"type": "function", "function": function}]}
    return messages


def template(text):
    spelling = tokeniser(text)
    spelling.bos_token = "<pad>"
    return Template(spelling)


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [
        ("gemma", "sua", [("user", "word0.\n\nword1."), ("assistant", "word2.")]),
        ("gemma", "sa", [("user", "word0."), ("assistant", "word1.")]),
        ("gemma3", "sa", [("system", "word0."), ("user", ""), ("assistant", "word1.")]),
        ("mistral", "uuaa", [("user", "word0.\nword1."), ("assistant", "word2.\nword3.")]),
        # It would take the later system turn to the top.
        ("mistral_v2", "usa", [("user", "word0.\n\nword1."), ("assistant", "word2.")]),
        (
            "gemma3",
            "uasu",
            [("user", "word0."), ("assistant", "word1."), ("user", "word2.\n\nword3.")],
        ),
    ],
)
def test_what_a_template_refuses_is_fitted(name, shape, expected):
    fitted = template(shipped()[name]).fit(talk(shape))
    assert [(each["role"], each["content"]) for each in fitted] == expected


def test_what_a_template_takes_is_left_alone():
    qwen = template(shipped()["qwen3"])
    for shape in ("sauuaasua", "suctcta", "uct"):
        assert qwen.fit(talk(shape), TOOLS) == talk(shape)


@pytest.mark.parametrize(
    ("name", "shape", "tools", "reason"),
    [
        ("gemma", "ucta", None, "tool calls, which"),
        ("smollm2", "ucta", None, "tool calls, which"),
        ("gemma", "ua", TOOLS, "definitions of tools"),
        ("gptoss", "uta", None, "tool calls that"),
    ],
)
def test_what_cannot_be_shown_has_its_reason(name, shape, tools, reason):
    with pytest.raises(Unfit, match=f"^conversations with {reason}"):
        template(shipped()[name]).fit(talk(shape), tools)


def test_a_template_may_object_to_the_words_with_any_error():
    touchy = template("{{ 1 / 0 if messages[0].content == 'word0.' }}" + CHAT_ML)
    with pytest.raises(Unfit, match=r"^conversations that the template refuses$"):
        touchy.fit(talk("ua"))


def test_results_keep_their_calls_when_those_get_new_ids():
    nine = template(
        "{% for m in messages %}{{ m.content }}{% for call in m.tool_calls or [] %}"
        "{{ raise_exception('No') if call.id | length != 9 }}{{ call }}{% endfor %}{% endfor %}"
    )
    messages = talk("uctt")
    messages[1]["tool_calls"] = [messages[1]["tool_calls"][0] | {"id": each} for each in "xy"]
    messages[2]["tool_call_id"], messages[3]["tool_call_id"] = "yx"
    _, calling, *results = nine.fit(messages)
    second, first = (each["tool_call_id"] for each in results)
    assert [call["id"] for call in calling["tool_calls"]] == [first, second] != [first, first]


def test_whatever_is_fitted_shows_every_word_in_plain_transformers():
    draw, spelling, with_tools = random.Random(0), template(CHAT_ML).tokeniser, 0
    for name, text in shipped().items():
        spelling.chat_template = text
        fitting = Template(spelling)
        with_tools += fitting.shows_tools
        shapes = ["".join(draw.choices("suuaa", k=draw.randint(1, 6))) + "ua" for _ in range(2)]
        for shape in [*shapes, *["suctaua"] * fitting.shows_tools]:
            messages = talk(shape)
            before = copy.deepcopy(messages)
            shown = spelling.apply_chat_template(fitting.fit(messages), tokenize=False)
            places = [shown.index(f"word{at}.") for at in range(len(shape))]
            spoken = places[len(shape) - len(shape.lstrip("s")) :]
            assert spoken == sorted(spoken), (name, shape)
            assert messages == before
    assert 50 < with_tools < len(shipped())


def test_a_tokeniser_alone_is_enough(tmp_path, monkeypatch):
    tokeniser(shipped()["qwen3"]).save_pretrained(tmp_path / "spelling")
    monkeypatch.chdir(tmp_path)
    assert open_template("spelling").shows_tools


def test_a_broken_template_is_the_users_to_mend():
    with pytest.raises(UserError, match=r"chat template fails on a user's turn: No\."):
        template("{{ raise_exception('No.') }}")
    with pytest.raises(UserError, match="leaves out what the user says"):
        template("Nothing")

"""A model's chat template, and conversations in a form that it shows whole."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property, lru_cache, reduce
from itertools import combinations
from pathlib import Path
from typing import Any

from ray_amcl.errors import UserError
from ray_amcl.models.pretrained import files
from ray_amcl.models.pretrained.repairs import REPAIRS, Message, calls_of, let_the_user_open

Tools = list[Any] | None  # the definitions of those that the assistant may call

# For a model without a template. Being one itself, it is saved with the tokeniser.
_CAUSAL_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message.role | capitalize }}: {{ message.content }}"
    "{{ eos_token if message.role == 'assistant' }}{{ '\\n' }}{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt }}"
)
_ENCODER_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ ' ' if not loop.first }}"
    "{{ message.role | capitalize }}: {{ message.content }}{% endfor %}{{ eos_token }}"
)
# Some templates state the date, which would make a run differ from one day to the next.
_TODAY = datetime(2025, 1, 1)
_DATE = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")

_HELLO = [{"role": "user", "content": "Hello"}]
_CALL = {"type": "function", "function": {"name": "look", "arguments": {"at": "this"}}}
_EXCHANGE: list[Message] = [
    *_HELLO,
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "content": "Seen"},
]


class Unfit(UserError):
    """The template cannot show a conversation. The text is a plural, to follow a count."""


class Template:
    """Some templates refuse what they have no place for, and some drop it in silence.

    So each conversation is rendered with a marker in place of each text, and all must show.
    """

    def __init__(self, tokeniser: Any, causal: bool = True) -> None:
        self.tokeniser = tokeniser
        if not tokeniser.chat_template:
            tokeniser.chat_template = _CAUSAL_TEMPLATE if causal else _ENCODER_TEMPLATE
        self._takes_parts = False  # a template that also takes images may want a list of them
        self._takes_parts = not self._shows(_HELLO)
        if self._takes_parts and not self._shows(_HELLO):
            try:
                self.render(_HELLO)
            except Unfit as error:
                raise UserError(
                    "model.path: the model's chat template fails on a user's turn: "
                    f"{error.__cause__}"
                ) from error
            raise UserError("model.path: the model's chat template leaves out what the user says.")

    @cached_property
    def shows_tools(self) -> bool:
        """Whether it shows a call and its result."""
        return any(map(self._shows, _repaired(_EXCHANGE)))

    @cached_property
    def _lets_assistant_open(self) -> bool:
        return self._shows([{"role": "assistant", "content": "Hello"}, *_HELLO])

    def fit(self, messages: list[Message], tools: Tools = None) -> list[Message]:
        """A conversation or a prompt with the fewest changes that let all of it show."""
        calls = any(calls_of(each) or each["role"] == "tool" for each in messages)
        if calls and not self.shows_tools:
            raise Unfit("conversations with tool calls, which the template does not show")
        if not self._lets_assistant_open:  # a system turn would only hide that from its check
            messages = let_the_user_open(messages)
        for repaired in _repaired(messages):
            if self._shows(repaired, tools):
                fitted = self._in_parts(repaired)
                self.render(fitted, tools, _is_prompt(fitted))  # it may object to the very words
                return fitted
        if tools and any(map(self._shows, _repaired(messages))):
            raise Unfit("conversations with definitions of tools, which the template does not show")
        if calls:
            raise Unfit("conversations with tool calls that the template does not show whole")
        raise Unfit("conversations that the template does not show whole")

    def render(self, fitted: list[Message], tools: Tools = None, prompting: bool = True) -> str:
        try:
            return self.tokeniser.apply_chat_template(
                fitted,
                tools=tools or None,
                chat_template=_undated(self.tokeniser.get_chat_template(tools=tools or None)),
                tokenize=False,
                add_generation_prompt=prompting,
                enable_thinking=False,  # a corpus's responses come without reasoning
            )
        except Exception as error:  # a template is a program, and may raise anything
            raise Unfit("conversations that the template refuses") from error

    def encode(self, text: str) -> list[int]:
        return self.tokeniser(text, add_special_tokens=False, verbose=False)["input_ids"]

    def _shows(self, messages: list[Message], tools: Tools = None) -> bool:
        marked, marks = zip(*(_marked(m, at) for at, m in enumerate(messages)), strict=True)
        defined = [_definition("MarkerTool")] if tools else None
        try:
            text = self.render(self._in_parts(list(marked)), defined, _is_prompt(messages))
        except Unfit:
            return False
        reached = -1  # the last place of what was spoken so far
        for each, own in zip(messages, marks, strict=True):
            places = [text.find(mark) for mark in own]
            moved_up = each["role"] == "system" and any(place < reached for place in places)
            if -1 in places or moved_up:
                return False
            if each["role"] != "system":
                reached = max([reached, *places])
        return not tools or "MarkerTool" in text

    def _in_parts(self, messages: list[Message]) -> list[Message]:
        if not self._takes_parts:
            return messages
        return [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]


def open_template(path: str, revision: str | None = None) -> Template:
    """Of a name on huggingface.co or a folder. It needs the tokeniser's files alone."""
    path = str(Path(path).resolve()) if Path(path).is_dir() else path
    return Template(files.open_tokeniser(files.folder_of(path, revision)))


@lru_cache
def _undated(template: str) -> str:
    """In its text, since transformers lets no function of ours reach a template."""
    return _DATE.sub(lambda call: json.dumps(_TODAY.strftime(call[2])), template)


def _repaired(messages: list[Message]) -> Iterator[list[Message]]:
    """The messages as they are, then under each repair that changes them, each two, and so on."""
    if not messages:
        return
    yield messages
    useful = [repair for repair in REPAIRS if repair(messages) != messages]
    for count in range(1, len(useful) + 1):
        for repairs in combinations(useful, count):
            yield reduce(lambda so_far, repair: repair(so_far), repairs, messages)


def _marked(message: Message, at: int) -> tuple[Message, list[str]]:
    """The message with markers for its text and for each call's arguments; and those markers."""
    marked, marks = dict(message), []
    if message["content"]:
        marked["content"] = f"Marker{at}Text"
        marks.append(marked["content"])
    if calls_of(message):
        marked["tool_calls"] = []
    for number, call in enumerate(calls_of(message)):
        marks.append(f"Marker{at}Call{number}End")
        given, spelt = {"value": marks[-1]}, isinstance(call["function"]["arguments"], str)
        function = call["function"] | {"arguments": json.dumps(given) if spelt else given}
        marked["tool_calls"].append(call | {"function": function})
    return marked, marks


def _definition(name: str) -> dict[str, Any]:
    value = {"type": "string", "description": "Any."}
    parameters = {"type": "object", "properties": {"value": value}, "required": ["value"]}
    function = {"name": name, "description": "A tool.", "parameters": parameters}
    return {"type": "function", "function": function}


def _is_prompt(messages: list[Message]) -> bool:
    return messages[-1]["role"] != "assistant"

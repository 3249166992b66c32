"""A message's content: what it says, apart from reasoning, tools and a template's marks."""

import math
import re
import reprlib
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from ray_amcl.reading.conversation import Aside, BadRecord, Message
from ray_amcl.reading.layout import Record
from ray_amcl.reading.source import Source

LISTS = (list, tuple, np.ndarray)

# What chat templates put round a message or between two.
TOKEN = r"<[|｜][\w▁ -]{2,40}[|｜]>|</?s>|<(?:start|end)_of_(?:turn|text)>|<(?:bos|eos|pad|EOS)>"
_OPENING_TOKENS = re.compile(
    r"\A\s*(?:<s>|<bos>|<[|｜](?:begin.of.(?:text|sentence)|startoftext)[|｜]>)"
)
_CLOSING_TOKENS = re.compile(rf"(?:\s*(?:{TOKEN})){{1,8}}\s*\Z")
_STOP_WORD = re.compile(r"(?: END|\s+###)\s*\Z")  # a mark only in a file where most records have it

_THOUGHT = r"think|thinking|thought|reasoning|scratchpad"
_REASONING = re.compile(
    rf"\A\s*(?:<({_THOUGHT})>.*?</\1>|\[THINK\].*?\[/THINK\]"
    r"|<\|begin_of_thought\|>.*?<\|end_of_thought\|>"
    r"|<\|channel\|>analysis.*?<\|channel\|>final<\|message\|>"
    r"|(?:(?!<think>).)*?\n</think>"  # the prompt had opened it
    r"|<think>.*)",  # it was cut off before any answer
    re.DOTALL | re.IGNORECASE,
)
_SOLUTION = re.compile(
    r"\s*(?:<(answer|output|solution)>(.*)</\1>|<\|begin_of_solution\|>(.*?)(<\|end_of_solution\|>)?)\s*",
    re.DOTALL | re.IGNORECASE,
)
# Each must be followed by JSON, so that a reply may still speak of the tag.
_CALL = re.compile(
    r"<(tool_call|function_call)>\s*(?P<a>[{\[].*?)\s*</\1>"
    r"|(?:<functioncall>|<\|python_tag\|>|\[TOOL_CALLS\])\s*(?P<b>[{\[].*)"
    r"|<function=(?P<name>[\w.-]+)>\s*(?P<c>\{.*?)\s*</function>",
    re.DOTALL,
)
_RESULT_TAGS = ("<tool_response>", "<tool_result>")
_RESULT = re.compile(r"\s*<(tool_response|tool_result)>\s*(.*?)\s*</\1>\s*", re.DOTALL)
_IS_CALL = re.compile(r"(tool|function)_?(use|call)s?").fullmatch
_IS_RESULT = re.compile(r"(tool|function)_?(result|response|call_output)s?").fullmatch
_IS_REASONING = re.compile(r"think|thought|reasoning").search
_IS_MEDIA = re.compile(r"image|audio|video|file|document|inline_?data|picture").search
_STYLES = frozenset({"style", "styles", "marks", "bold", "italic"})


def message_of(role: str, value: Any, source: Source) -> Message:
    """From a string, a number, nothing, or a list of parts."""
    if type(value) is str and not _may_have_marks(value):
        text = value.strip() if value.isascii() else _checked(value, source)
        return Message(role, text, value if len(text) < len(value) else "")
    message = Message(role, "")
    written = value if isinstance(value, str) else _joined(value, message, source)
    said = written
    if not source.config.verbatim:
        if ("END" in written or "###" in written) and source.mostly_ends_with(_STOP_WORD):
            said = written = _STOP_WORD.sub("", written)
        if "<" in written or "[T" in written:
            written = _without_tools(_without_tokens(written), message, source)
            said = _without_reasoning(written, source)
    message.text = _checked(said, source)
    if written != message.text:
        # Only a table has reason to escape its commas.
        is_escaped = source.habits.get("commas") and source.habits.get("table")
        message.written = written.replace("_comma_", ",") if is_escaped else written
    return message


def _may_have_marks(text: str) -> bool:
    return "<" in text or "[T" in text or "END" in text or "###" in text or "_comma_" in text


def tool_message(role: str, content: Any) -> Message:
    """A message whose role says that it is a call or a result. It says nothing itself."""
    is_call = _IS_CALL(re.sub(r"[ -]", "_", role))
    aside = Aside(calls=[content]) if is_call else Aside(results=[{"content": content}])
    if isinstance(content, str) and content.lstrip().startswith(_RESULT_TAGS):
        aside.results = [
            {"content": each[2]} for each in _RESULT.finditer(content)
        ] or aside.results
    return Message(role, "", aside=aside)


def text_of(value: Any, source: Source) -> str:
    """Of a name, or of anything else that is only text."""
    text = value if isinstance(value, str) else _joined(value, Message("", ""), source)
    return _checked(text, source)


def aside_of(message: Message) -> Aside:
    message.aside = message.aside or Aside()
    return message.aside


def _checked(text: str, source: Source) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise BadRecord(f"{text[error.start]!r} is half of a character.") from error
    # EmpatheticDialogues' escape. A name such as `split_comma_list` does not show that it is used.
    if "_comma_" in text and (source.habits.get("commas") or re.search(r"_comma_\b", text)):
        source.habits["commas"] = True
        source.audit.note("_comma_ is read as a comma.")
        text = text.replace("_comma_", ",")
    return text.strip()


def _without_tokens(text: str) -> str:
    if "<s>" in text[1:]:  # HTML's struck-out text
        return text
    cut = max(len(text) - 400, 0)
    text = text[:cut] + _CLOSING_TOKENS.sub("", text[cut:])
    return _OPENING_TOKENS.sub("", text)


def _without_tools(text: str, message: Message, source: Source) -> str:
    if text.lstrip().startswith(_RESULT_TAGS):
        results = [found[2] for found in _RESULT.finditer(text)]
        aside_of(message).results += [{"content": each} for each in results]
        return _RESULT.sub("", text)
    if message.role == "system" or "```" in text:  # these show what a call looks like
        return text
    calls = [
        {"name": call["name"], "arguments": call["c"]} if call["name"] else call["a"] or call["b"]
        for call in _CALL.finditer(text)
    ]
    if not calls:
        return text
    aside_of(message).calls += calls
    return _CALL.sub("", text).strip()


def _without_reasoning(text: str, source: Source) -> str:
    if not (reasoning := _REASONING.match(text)):
        return text
    source.drop("stretches of reasoning before a reply")
    answer = text[reasoning.end() :]
    return (
        (solution[2] or solution[3] or "") if (solution := _SOLUTION.fullmatch(answer)) else answer
    )


def _joined(value: Any, message: Message, source: Source) -> str:
    """The text of the parts. The others are put aside in `message`."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, str | Real) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, Mapping):
        part, layout = source.layouts.of(value)
        kind = "thought" if part.get("thought") is True else str(part.get("type") or "text").lower()
        is_text = layout.text == "text" or (layout.text and "text" in kind)
        is_said = not (_IS_REASONING(kind) or "tool" in kind or "function" in kind)
        if is_text and is_said and part[layout.text] is not None:
            return _joined(part[layout.text], message, source)
        source.drop("parts of a message that are not text")
        _put_aside(part, kind, aside_of(message))
        return ""
    if not isinstance(value, LISTS):
        raise BadRecord(f"expected text, but found {reprlib.repr(value)}.")
    pieces = [(part, text) for part in value if (text := _joined(part, message, source))]
    parts = [part for part, _ in pieces if isinstance(part, Mapping)]
    # Styles may change within a word, so styled pieces bring their own spaces.
    if len(pieces) == 1 or 0 < len(parts) < len(pieces) or any(map(_is_styled, parts)):
        return "".join(text for _, text in pieces)
    return " ".join(filter(None, (text.strip() for _, text in pieces)))


def _put_aside(part: Record, kind: str, aside: Aside) -> None:
    """A part is known by its type, or else by its one key, as in `{"functionCall": ...}`."""
    held: Any = {key: each for key, each in part.items() if each is not None and key != "type"}
    if kind == "text" and held:
        key, held = next(iter(held.items()))
        kind = str(key).lower()
    if _IS_CALL(kind):
        aside.calls.append(held.get("value", held) if isinstance(held, Mapping) else held)
    elif _IS_RESULT(kind):
        aside.results.append(held)
    elif _IS_REASONING(kind):
        texts = [held] if isinstance(held, str) else [held.get(k) for k in (kind, "text", "value")]
        aside.reasoning += next((text for text in texts if isinstance(text, str)), "")
    elif _IS_MEDIA(kind):
        aside.media = kind


def _is_styled(part: Record) -> bool:
    return not str(part.get("type") or "text").lower().endswith("text") or bool(_STYLES & {*part})

"""ParlAI's text: `5 what was said<tab>the response`, or `text:...<tab>labels:...`."""

import re
from collections.abc import Iterator

from ray_amcl.reading.conversation import BadRecord, Conversation, Message, check_turns
from ray_amcl.reading.source import Source

SILENCE = "__SILENCE__"  # stands for the other's turn when the responder speaks first

_NUMBERED = re.compile(r"\s*(\d{1,9})[^\S\t\n](.*)")
_KEYED = re.compile(r"(^|\t)\s*(text|(eval_)?labels):")
_DONE = {"true": True, "1": True, "false": False, "0": False, "": False}
_PERSONA = re.compile(r"(your|partner['’]s) persona:", re.IGNORECASE)


def recognises(source: Source) -> bool:
    fitting = [line for line in source.head if _NUMBERED.match(line) or _KEYED.search(line)]
    return 2 * len(fitting) > len(source.head) and any("\t" in line for line in fitting)


def read(source: Source) -> Iterator[Conversation]:
    messages: list[Message] = []
    previous, is_done = 0, False
    for line in filter(str.strip, source.lines()):
        if match := _NUMBERED.match(line):
            is_new, previous = int(match[1]) <= previous, int(match[1])
            keys = ("text", "labels", "reward", "label_candidates")
            fields = dict(zip(keys, match[2].split("\t"), strict=False))
        elif _KEYED.search(line):
            fields = dict(field.strip().partition(":")[::2] for field in line.split("\t"))
            if (done := fields.pop("episode_done", "").strip().lower()) not in _DONE:
                raise BadRecord(f"episode_done is {done[:40]!r}, and not True or False.")
            is_new, is_done = is_done, _DONE[done]
        else:
            raise BadRecord("expected the line to start with its number and a space, or `text:`.")
        said = _messages(fields, source)
        if is_new:
            yield from _dialogue(messages, source)
            messages = []
        messages += said
        check_turns(len(messages))
    yield from _dialogue(messages, source)


def _messages(fields: dict[str, str], source: Source) -> list[Message]:
    lines = _unescaped(fields.pop("text", "")).split("\n")
    said = [("system", line.strip()) for line in lines if _PERSONA.match(line)]
    if rest := [line for line in lines if not _PERSONA.match(line) and line != SILENCE]:
        said.append(("user", "\n".join(rest)))
    if labels := fields.pop("labels", "") or fields.pop("eval_labels", ""):
        first, *others = labels.split("|")
        said.append(("assistant", _unescaped(first)))
        source.drop("alternatives to a response", len(others))
    source.drop("lists of candidate responses", bool(fields.pop("label_candidates", "").strip()))
    for key in filter(fields.get, fields):
        source.audit.unused.setdefault(key, source.place)
    return [Message(role, text, record=source.number) for role, text in said]


def _unescaped(text: str) -> str:
    return text.replace("\\n", "\n").replace("\\t", "\t").replace("__PIPE__", "|").strip()


def _dialogue(messages: list[Message], source: Source) -> Iterator[Conversation]:
    """A dialogue is known to be over a line late, so its place is put back to its start."""
    if messages:
        source.number = messages[0].record
        original = [{"role": each.role, "content": each.text} for each in messages]
        yield Conversation(messages, original=[original])

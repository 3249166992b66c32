"""Records to dialogues, whether they come from JSON, a table, a user's reader or memory."""

import math
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ray_amcl.data.dialogue import (
    END_OF_TURN,
    BadRecord,
    Dialogue,
    Message,
    Turn,
    alternating,
    check_length,
    single_pair,
    split_turns,
    with_roles,
)
from ray_amcl.data.layout import Layout, check_named_columns, layout_of, split_named, unreadable
from ray_amcl.data.pairs import SYSTEM
from ray_amcl.data.source import Source

_LISTS = (list, tuple, np.ndarray)
_SPEAKER = re.compile(r"#?\w{1,20}#?( \w{1,20})?")
_NO_NUMBER = frozenset({"", "na", "n/a", "nan", "null", "none", "-", "#n/a"})


def dialogues_from(records: Iterable[Any], source: Source) -> Iterator[Dialogue]:
    """A record is a dialogue, a pair, or a turn. Turns are gathered until the records end."""
    gathered: dict[tuple[str, str | None], list[tuple[float, Message]]] = {}
    checked: Layout | None = None
    for record in records:
        if not isinstance(record, Mapping):
            yield Dialogue(_whole_dialogue(record, source))
            continue
        layout = layout_of(tuple(record), source.config)
        # Beside a speaker, a list is the parts of one message.
        nested = isinstance(record.get(layout.turns), _LISTS) or (
            isinstance(record.get(layout.text), _LISTS) and not layout.speaker
        )
        if layout is not checked:
            check_named_columns(record, source.config, nested or layout.is_pair)
            checked = layout
        if nested or not layout.is_turn:
            yield _dialogue(record, layout, source)
            continue
        name = text_of(record[layout.dialogue], source)
        if not name:
            raise BadRecord(f"{layout.dialogue!r} is empty, so the turn belongs to no dialogue.")
        turns = gathered.setdefault((name, _split(record, layout)), [])
        turns.append((_order(record, layout), _message(record, source)))

    for (name, split), turns in gathered.items():
        source.place = f"dialogue {name}"
        messages = [message for _, message in sorted(turns, key=lambda turn: turn[0])]
        yield Dialogue(_turns_of_messages(messages, source), split=split)


def _dialogue(record: Mapping[Any, Any], layout: Layout, source: Source) -> Dialogue:
    held = record.get(layout.turns or layout.text)
    if layout.is_pair:
        context = turns_of(record[layout.context], source)
        if context and (attachment := text_of(record.get(layout.attachment), source)):
            context[-1] = context[-1]._replace(text=f"{context[-1].text}\n\n{attachment}")
        dialogue = single_pair(context, _response(record[layout.response], source))
        dialogue.name = text_of(record.get(layout.dialogue), source) or None
    elif isinstance(held, _LISTS) or (isinstance(held, str) and END_OF_TURN in held):
        dialogue = Dialogue(turns_of(held, source))
    elif layout.turns and not held:
        dialogue = Dialogue([])
    elif layout.turns:
        raise BadRecord(
            f"expected a list of turns in {layout.turns!r}, but found {reprlib.repr(held)}."
        )
    else:
        raise unreadable(record)
    if system := text_of(record.get(layout.system), source):
        dialogue.turns.insert(0, Turn(system, SYSTEM, False))
    dialogue.split = _split(record, layout)
    dialogue.numbers = _numbers(record, layout, source)
    return dialogue


def _whole_dialogue(record: Any, source: Source) -> list[Turn]:
    if not isinstance(record, _LISTS):
        raise BadRecord(f"expected a list of turns or an object, but found {reprlib.repr(record)}.")
    return turns_of(record, source)


def turns_of(value: Any, source: Source) -> list[Turn]:
    """From text with `__eou__` marks, or a list of texts, messages or [speaker, text] lists."""
    if not isinstance(value, _LISTS):
        return alternating(split_turns(text_of(value, source)))
    if not any(isinstance(item, (Mapping, *_LISTS)) for item in value):
        return alternating([text_of(item, source) for item in value])
    return _turns_of_messages([_message(item, source) for item in value], source)


def _turns_of_messages(messages: Sequence[Message], source: Source) -> list[Turn]:
    if all(message.role for message in messages):
        return with_roles(messages, source.drop, source.config.responder)
    if any(message.role for message in messages):
        raise BadRecord("some turns name their speaker and some do not.")
    turns = alternating([message.text for message in messages])
    return [turn._replace(numbers=m.numbers) for turn, m in zip(turns, messages, strict=True)]


def _message(item: Any, source: Source) -> Message:
    if isinstance(item, Mapping):
        layout = layout_of(tuple(item), source.config)
        # A message that only calls a tool may have no content at all.
        if layout.text is None and "tool_calls" not in item:
            raise BadRecord(f"the turn {reprlib.repr(item)} has no content or text.")
        role, content = item.get(layout.speaker), item.get(layout.text)
        numbers = _numbers(item, layout, source)
    elif isinstance(item, _LISTS) and len(item) > 1 and _SPEAKER.fullmatch(_plain_text(item[0])):
        role, content, numbers = item[0], item[1], None
    else:
        raise BadRecord(f"expected a turn with a role and content, but found {reprlib.repr(item)}.")
    text = text_of(content, source)
    check_length(text)
    return Message(text_of(role, source).lower(), text, numbers)


def _response(value: Any, source: Source) -> str:
    if isinstance(value, _LISTS) and len(value) == 1:
        value = value[0]
    if isinstance(value, Mapping):
        return _message(value, source).text
    if isinstance(value, _LISTS) and not all(isinstance(part, Mapping) for part in value):
        raise BadRecord(f"expected one response, but found a list of {len(value)}.")
    return text_of(value, source).removesuffix(END_OF_TURN).rstrip()


def text_of(value: Any, source: Source) -> str:
    """From a string, a number, nothing, or a list of parts of which the text is kept."""
    if isinstance(value, _LISTS):
        texts = []
        for part in value:
            if isinstance(part, Mapping) and part.get("text") is None:
                source.drop("parts of a message that are not text")
            else:
                texts.append(_plain_text(part["text"] if isinstance(part, Mapping) else part))
        return " ".join(filter(None, texts))
    return _plain_text(value)


def _plain_text(value: Any) -> str:
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise BadRecord(f"{value[error.start]!r} is half of a character.") from error
        return value.strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, Real) and not isinstance(value, bool):
        return str(value)
    raise BadRecord(f"expected text, but found {reprlib.repr(value)}.")


def _split(record: Mapping[Any, Any], layout: Layout) -> str | None:
    value = record.get(layout.split)
    if not (name := _plain_text(value)):
        return None
    if (split := split_named(name)) is None:
        raise BadRecord(f"the split is {reprlib.repr(value)}, not train, validation or test.")
    return split


def _order(record: Mapping[Any, Any], layout: Layout) -> float:
    if layout.order is None:
        return 0
    number = _number(record[layout.order])
    if number is None or math.isnan(number):
        raise BadRecord(
            f"{layout.order!r} is {reprlib.repr(record[layout.order])}, not a turn's number."
        )
    return number


def _numbers(record: Mapping[Any, Any], layout: Layout, source: Source) -> dict[str, float]:
    numbers = {}
    for key, name in layout.others:
        if name in source.audit.not_numeric:
            continue
        number = _number(record[key])
        if number is None:
            source.audit.not_numeric[name] = (
                f"{source.path.name}, {source.place} has {reprlib.repr(record[key])}"
            )
        elif math.isfinite(number):
            numbers[name] = number
    return numbers


def _number(value: Any) -> float | None:
    """NaN for a missing value, and None for one that is not a number."""
    if value is None or (isinstance(value, str) and value.strip().lower() in _NO_NUMBER):
        return math.nan
    try:
        return float(value.replace("−", "-") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return None

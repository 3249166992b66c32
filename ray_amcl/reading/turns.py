"""The messages in a value, however it spells them."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ray_amcl.reading import fields
from ray_amcl.reading.content import LISTS, aside_of, message_of, tool_message
from ray_amcl.reading.conversation import ROLES, Aside, BadRecord, Message, check_turns, is_tool
from ray_amcl.reading.layout import Layout, Record
from ray_amcl.reading.marks import marked_bad
from ray_amcl.reading.serialised import (
    are_speakers,
    labelled,
    labels_of,
    parsed,
    split_at_labels,
    turns_in,
)
from ray_amcl.reading.source import Source

_SPEAKER = re.compile(r"#?\w{1,20}(#|\.(?= ))?( \w{1,20})?")
_ROLE_NAMES = ("user", "assistant", *ROLES)  # a tuple, since what stands for a role may be a list
_OF_A_TURN = "text replies calls reasoning"


def messages_of(value: Any, source: Source) -> list[Message]:
    """From one text, a list, a list a field, or messages under their ids."""
    if not isinstance(value, LISTS):
        if not isinstance(value, str) and isinstance(value, Mapping):
            return _from_mapping(value, source)
        return (
            turns_in(value, source) if isinstance(value, str) else [message_of("", value, source)]
        )
    check_turns(len(value))
    if len(value) and type(value[0]) is dict and (found := _usual_messages(value, source)):
        return found
    value = [parsed(item, messages_only=True) for item in value]
    if all(isinstance(item, str) or not isinstance(item, (Mapping, *LISTS)) for item in value):
        return [message_of("", item, source) for item in value]
    messages = [message for item in value for message in _from_item(item, value, source)]
    _name_by_one_key(messages, source)
    if not any(message.text for message in messages) and not any(
        isinstance(item, LISTS) or source.layouts.of(item)[1].text or "tool_calls" in item
        for item in value
    ):
        raise BadRecord(
            f"the turn {reprlib.repr(value[0])} has no content or text. "
            "Name its key with data.text_column."
        )
    return messages


def _usual_messages(items: Any, source: Source) -> list[Message] | None:
    """The short way through a list of roles and texts, which most of any heap is."""
    layout, messages = source.layouts.of_keys(tuple(items[0])), []
    role_key, text_key = layout.speaker, layout.text
    if source.layouts.paths or items[0].get(role_key) not in _ROLE_NAMES:
        return None
    for item in items:
        if type(item) is not dict:
            return None
        role, text = item.get(role_key), item.get(text_key)
        if len(item) == 2 and role in _ROLE_NAMES and type(text) is str:
            messages.append(message_of(role, text, source))
        else:
            messages += _from_item(item, items, source)
    return messages if any(message.text for message in messages) else None


def _name_by_one_key(messages: list[Message], source: Source) -> None:
    """The key under which one message has a role names the other speakers too."""
    if not messages or messages[0].role or all(message.name for message in messages):
        return
    for message in messages:
        for key, value in (message.fields or {}).items():
            if message.name in ROLES and isinstance(value, str) and value.lower() == message.name:
                for each in messages:
                    each.name = _speaker((each.fields or {}).get(key), source)
                return


def _from_mapping(value: Record, source: Source) -> list[Message]:
    value, layout = source.layouts.of(value)
    if layout.turns:
        return messages_of(value[layout.turns], source)
    if isinstance(texts := value.get(layout.text), LISTS) and not isinstance(
        value.get(layout.speaker), str
    ):
        columns = {k: v for k, v in value.items() if isinstance(v, LISTS) and len(v) == len(texts)}
        rows = zip(*columns.values(), strict=True)
        return messages_of([dict(zip(columns, row, strict=True)) for row in rows], source)
    if all(isinstance(node, Mapping) for node in value.values()) and not layout.text:
        return messages_of([{"id": key, **node} for key, node in value.items()], source)
    return messages_of([value], source)


def _from_item(item: Any, among: Iterable[Any], source: Source) -> Iterator[Message]:
    if not isinstance(item, LISTS) and isinstance(item, Mapping):
        record, layout = source.layouts.of(item)
        if not layout.is_pair or (layout.text and layout.speaker):
            yield from thread_of(record, layout, source)
            return
        others = fields.others_of(record, layout, "system history context response", source)
        keys = (layout.system, layout.context or layout.history, layout.response)
        for role, key in zip(("system", "user", "assistant"), keys, strict=True):
            if key:
                message = message_of(role, record[key], source)
                if role == "assistant":
                    message.fields = others
                    bad = not source.config.old_rules and marked_bad(record, layout, source)
                    message.masked = bool(bad)
                yield message
    elif isinstance(item, LISTS) and len(item) == 2 and _are_exchanges(among, source):
        yield message_of("user", item[0], source)
        yield message_of("assistant", item[1], source)
    elif isinstance(item, LISTS) and len(item) > 1 and _is_speaker(item[0], source):
        if len(item) > 2 and "items after a turn's text" not in source.audit.unused:
            source.audit.unused["items after a turn's text"] = source.place
        yield message_of(fields.name_of(item[0], source).lower(), item[1], source)
    else:
        raise BadRecord(f"expected a turn with a role and content, but found {reprlib.repr(item)}.")


def _is_speaker(value: Any, source: Source) -> bool:
    return "speaker" in source.layouts.named or bool(_SPEAKER.fullmatch(str(value).strip()))


def _are_exchanges(rows: Iterable[Any], source: Source) -> bool:
    """Whether the file's lists of two are a turn and its response, or a speaker and a text."""
    if "exchanges" not in source.habits:
        held = (_turns_held(record, source) for record in source.sample)
        firsts = _firsts(row for each in held if isinstance(each, LISTS) for row in each)
        firsts = firsts or _firsts(rows)
        names = set(firsts)
        is_cast = 3 * len(names) <= 2 * len(firsts) or all(
            name.istitle() or name.isupper() or name in ROLES or re.search(r"^.$|\d$", name)
            for name in names
        )
        are_names = is_cast and all(_is_speaker(name, source) for name in names)
        source.habits["exchanges"] = not (are_names or "speaker" in source.layouts.named)
        if source.habits["exchanges"]:
            source.audit.note(
                "A list of two texts is read as a turn and its response. "
                "If the first is a speaker, set data.speaker_column=1."
            )
    return source.habits["exchanges"]


def _firsts(rows: Iterable[Any]) -> list[str]:
    return [str(row[0]) for row in rows if isinstance(row, LISTS) and len(row)]


def has_transcripts(source: Source) -> bool:
    """Whether most of the first records hold a text, or a list of texts, with speakers' labels."""
    if source.config.old_rules:
        return False
    if "transcripts" not in source.habits:
        casts = []
        for record in source.sample:
            with suppress(BadRecord):
                if isinstance(held := _turns_held(record, source), str):
                    above, *said = split_at_labels(held.strip())
                    casts.append([] if above else said[::2])
                elif isinstance(held, LISTS) and all(isinstance(each, str) for each in held):
                    labels = labels_of(list(held[:1])) and labels_of(list(held))
                    casts.append([each["name"] for each in labels if len(labels) == len(held)])
        are_most = 2 * sum(len(set(names)) > 1 for names in casts) > len(source.sample)
        is_sure = "text" in source.layouts.named or any(map(are_speakers, casts))
        source.habits["transcripts"] = are_most and is_sure
    return source.habits["transcripts"]


def talk_of(value: Any, source: Source) -> list[Message]:
    """The messages of a whole dialogue, in which each text may open with its speaker."""
    messages = messages_of(value, source)
    if messages and not messages[0].role and has_transcripts(source):
        labels = labels_of([each.written or each.text for each in messages if each.fields is None])
        return labelled(labels, source) if len(labels) == len(messages) else messages
    return messages


def _turns_held(record: Any, source: Source) -> Any:
    if not isinstance(record, Mapping):
        return record
    record, layout = source.layouts.of(record)
    return parsed(record.get(layout.turns or layout.history or layout.text))


def thread_of(item: Record, layout: Layout, source: Source, is_row: bool = False) -> list[Message]:
    """A message, and then the replies that are nested in it."""
    while isinstance(inner := item.get(layout.text), dict) and not _is_result(item, layout):
        outer = {key: value for key, value in item.items() if key != layout.text}
        item, layout = source.layouts.of({**inner, **outer})
    role = _speaker(item.get(layout.speaker), source)
    message = _content(role, item, layout, source)
    if bad := marked_bad(item, layout, source):
        source.drop(f"turns that {bad!r} marks, as responses", bool(message.text))
    has_order = layout.order and (is_row or "order" in source.layouts.named)
    time = fields.time_of(item[layout.time]) if layout.time else None
    if layout.time and time is None and isinstance(item[layout.time], str | float):
        source.audit.note(f"{layout.time!r} orders no turn where it is no ISO date or Unix time.")
    name_key = None if role else _role_key(item, layout) or layout.name
    used = (name_key, layout.time if time else None, layout.id and layout.parent)
    places = (layout.speaker, layout.dialogue, layout.order, layout.id)
    message.fields = fields.others_of(item, layout, _OF_A_TURN, source, *used, *places)
    message.numbers, message.masked = fields.numbers_of(item, layout, source), bool(bad)
    message.record, message.time = source.number if is_row else 0, time
    message.name = _speaker(item[name_key], source) if name_key else ""
    message.order = fields.order_of(item, layout.order) if layout.order and has_order else None
    message.id = fields.id_of(item[layout.id]) if layout.id else ""
    message.parent = fields.id_of(item[layout.parent]) if layout.parent else ""
    if layout.rater and (role or "worker" not in layout.names[layout.rater]):  # or a speaker
        message.rater = fields.id_of(item[layout.rater])
    if not layout.replies or not isinstance(replies := item[layout.replies], LISTS):
        return [message]
    message.id = message.id or f"{source.number} {id(replies)}"
    thread = [message]
    for reply in (each for each in replies if isinstance(each, dict)):
        below = thread_of(*source.layouts.of(reply), source, is_row)
        below[0].parent = message.id
        thread += below
    return thread


def _is_result(item: Record, layout: Layout) -> bool:
    return bool(is_tool(str(item.get(layout.speaker)).lower()))


def _content(role: str, item: Record, layout: Layout, source: Source) -> Message:
    content = item.get(layout.text)
    if role not in ROLES and is_tool(role):
        return tool_message(role, content)
    if item.get("content_type") == "code":  # what ChatGPT sends to its tools
        return Message(role, "", aside=Aside(calls=[content]))
    message = message_of(role, content, source)
    if layout.calls and fields.is_given(calls := item[layout.calls]):
        aside_of(message).calls += list(calls) if isinstance(calls, LISTS) else [calls]
    if layout.reasoning and isinstance(item[layout.reasoning], str):
        aside_of(message).reasoning += item[layout.reasoning]
    if layout.media and fields.is_given(item[layout.media]):
        aside_of(message).media, source.habits["media"] = layout.media, True
    return message


def is_message(item: Any, source: Source) -> bool:
    """Whether it is a whole message, and no mere part of one's content."""
    if not isinstance(item, Mapping):
        return False
    item, layout = source.layouts.of(item)
    return bool(layout.speaker) or item.get(_role_key(item, layout)) in ROLES


def _speaker(value: Any, source: Source) -> str:
    if not isinstance(value, dict):
        return fields.name_of(value, source).lower()
    value, layout = source.layouts.of(value)
    key = layout.speaker or layout.name or layout.id
    return _speaker(value[key], source) if key else str(value)


def _role_key(item: Record, layout: Layout) -> str | None:
    """Any key that holds a role, such as LangChain's `type`."""
    words = ((key, value.lower()) for key, value in item.items() if isinstance(value, str))
    return next((k for k, w in words if k != layout.text and (w in ROLES or is_tool(w))), None)

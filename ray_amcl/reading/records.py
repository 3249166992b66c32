"""Records to dialogues, whatever held them. A record is a list of turns, a pair, or one turn."""

import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from itertools import chain, islice
from typing import Any

from ray_amcl.reading import fields
from ray_amcl.reading.dialogue import (
    ASSISTANTS,
    SYSTEM,
    SYSTEMS,
    USERS,
    BadRecord,
    Dialogue,
    Message,
    NoDialogues,
    Turn,
    single_pair,
    turns_of,
)
from ray_amcl.reading.fields import LISTS, text_of
from ray_amcl.reading.layout import IS_REPLY, SPLIT_NAMES, Layout, Record, split_named, unreadable
from ray_amcl.reading.nesting import holders, is_turn, unwrapped
from ray_amcl.reading.serialised import END_OF_UTTERANCE, parsed, transcript, without_marks
from ray_amcl.reading.source import Source
from ray_amcl.reading.threads import branches, in_order
from ray_amcl.reading.turns import is_message, messages_of, thread_of

SAMPLE = 100  # records, by which a file's habits are known
MAX_EMPTY = 100_000  # records, beyond ten for each other one

Rows = dict[tuple[str, str | None], list[Message]]  # under their dialogue's id and split


def dialogues_from(
    records: Iterable[Any], source: Source, copy: bool = False
) -> Iterator[Dialogue]:
    """Rows of turns are gathered until the records end. A user's records need a `copy`."""
    numbered = ((source.number, record) for record in records)
    # A generator may change its lists after it has yielded them.
    first = [deepcopy(each) if copy else each for each in islice(numbered, SAMPLE)]
    source.sample = [record for _, record in first]
    rows: Rows = defaultdict(list)
    empty = 0
    for seen, (source.number, record) in enumerate(chain(first, numbered), 1):
        try:
            found = list(_read(record, rows, source))
        except NoDialogues as error:
            # Only its first record can show that a file is something other than a corpus.
            raise error if seen == 1 else BadRecord(str(error)) from None
        yield from [each for each in found if isinstance(each, Dialogue)]
        empty += bool(found) and all(map(_is_empty, found))
        if empty > MAX_EMPTY + 10 * (seen - empty):
            raise BadRecord(f"over {MAX_EMPTY:,} records are empty, the limit.")

    for (name, split), messages in rows.items():
        source.number = messages[0].record
        if not name and not any(message.parent for message in messages):
            source.audit.note("The rows are one dialogue, unless data.dialogue_column names them.")
        for dialogue in _branches(messages, "", source, is_forest=not name):
            dialogue.split = split
            yield dialogue


def _is_empty(found: Dialogue | Message) -> bool:
    if isinstance(found, Message):
        return not found.text
    return len([turn for turn in found.turns if turn.text]) < 2


def _read(record: Any, rows: Rows, source: Source) -> Iterator[Dialogue | Message]:
    """The record's dialogues, or else the messages that it has added to `rows`."""
    if isinstance(record, Dialogue):
        yield record
        return
    if not isinstance(record, Mapping):
        if not isinstance(record, LISTS):
            found = reprlib.repr(record)
            raise NoDialogues(f"expected a list of turns or an object, but found {found}.")
        yield from _branches(messages_of(record, source), "", source)
        return

    record, layout = source.layouts.of(record)
    part, messages = _listed(record, layout, source)
    if source.layouts.named:
        source.layouts.check_named(record, nested=bool(part) or layout.is_pair)
    if part:
        dialogues = _whole(messages, part, record, layout, source)
    elif layout.is_pair:
        dialogues = _pair(record, layout, source)
    elif layout.is_turn:
        name = fields.name_of(record.get(layout.dialogue), source)
        if layout.dialogue and not name:
            raise BadRecord(f"{layout.dialogue!r} is empty, so the turn belongs to no dialogue.")
        messages = thread_of(record, layout, source, is_row=True)
        rows[name, _split(record, layout)] += messages
        yield from messages
        return
    else:
        for inner in _inside(record, layout, source):
            yield from _read(inner, rows, source)
        return

    is_binary = not part and _has_binary_labels(layout, source)
    if bad := fields.marked_bad(record, layout, zero=layout.label if is_binary else None):
        source.drop(f"records that {bad!r} marks as bad")
        return
    system = text_of(parsed(record[layout.system], True), source) if layout.system else ""
    for dialogue in dialogues:
        if system:
            dialogue.turns.insert(0, Turn(system, SYSTEM, False))
        dialogue.split = _split(record, layout)
        dialogue.numbers = fields.numbers_of(record, layout, source)
        yield dialogue


def _listed(record: Record, layout: Layout, source: Source) -> tuple[str, list[Message]]:
    """The part of the record that holds a whole dialogue, if any does, and its messages."""
    for part in layout.may_hold_turns:
        held = record[getattr(layout, part)]
        # Beside a speaker, a list under `text` is the parts of one message.
        if part == "text" and layout.speaker and not isinstance(record[layout.speaker], LISTS):
            continue
        held = parsed(held, messages_only=layout.is_pair or (layout.is_turn and part == "text"))
        if isinstance(held, str) and END_OF_UTTERANCE not in held:
            any_names = part == "turns" and not layout.is_turn
            if not layout.is_pair and (messages := transcript(text_of(held, source), any_names)):
                return part, messages
        elif isinstance(held, (str, *LISTS)) or (isinstance(held, Mapping) and part == "turns"):
            messages = messages_of(held, source)
            _name_speakers(messages, parsed(record.get(layout.speaker)), source)
            # Beside messages, a `source` and an `answer` are notes on them, and no pair.
            is_note = not IS_REPLY(layout.response or "")
            if not layout.is_pair or (len(messages) > 1 and (messages[0].role or is_note)):
                return part, messages
    return "", []


def _name_speakers(messages: list[Message], speakers: Any, source: Source) -> None:
    """From a list beside that of the texts."""
    if isinstance(speakers, LISTS) and len(speakers) == len(messages):
        for message, speaker in zip(messages, speakers, strict=True):
            message.role = message.role or fields.name_of(speaker, source).lower()


def _inside(record: Record, layout: Layout, source: Source) -> list[Any]:
    """What a record of no known shape holds under other names."""
    keys = holders(record, source)
    if len(keys) == 1 and isinstance(held := record[keys[0]], list):
        first = held[0]
        # A context's response must be under a name that we do not know.
        texts = (each for each in record.values() if isinstance(each, str) and " " in each)
        if keys[0] == layout.context or (keys[0] == layout.history and any(texts)):
            raise unreadable(record)
        if isinstance(first, list) or is_turn(first, source) or source.layouts.of(first)[1].is_pair:
            return [{"messages" if key == keys[0] else key: each for key, each in record.items()}]
    if keys and (inner := list(unwrapped(record, source)))[0] is not record:
        return inner
    if layout.turns and not record[layout.turns]:
        return [[]]
    if layout.turns:
        found = reprlib.repr(record[layout.turns])
        raise NoDialogues(f"expected a list of turns in {layout.turns!r}, but found {found}.")
    raise unreadable(record)


def _whole(
    messages: list[Message], part: str, record: Record, layout: Layout, source: Source
) -> Iterator[Dialogue]:
    used = f"{part} speaker dialogue current system split weight label mask"
    if layout.response and part != "response" and messages:
        last = messages[-1].role
        if last in USERS or (IS_REPLY(layout.response) and last not in ASSISTANTS | SYSTEMS):
            answer = _answer(record[layout.response], source)
            if answer and answer[-1].text != messages[-1].text:
                messages = _continued(messages, answer, ASSISTANTS, "assistant")
            used += " response"
    fields.name_unused(layout, used, source)
    return _branches(messages, fields.id_of(record.get(layout.current)), source)


def _branches(
    messages: list[Message], current: str, source: Source, is_forest: bool = False
) -> Iterator[Dialogue]:
    start = source.number
    lines = list(branches(messages, current, source, is_forest))
    for tree, line in lines:
        name = f"{source.path} {start} {tree}" if len(lines) > 1 else None
        yield Dialogue(turns_of(line, source.config, source.drop), name=name)


def _pair(record: Record, layout: Layout, source: Source) -> Iterator[Dialogue]:
    used = "history context attachment response dialogue system split weight label mask"
    fields.name_unused(layout, used, source)
    context = context_of(record, layout, source)
    answer = _answer(record[layout.response], source)
    # Preference sets may give the whole conversation again, with the response at its end.
    again = transcript(answer[0].text) if len(answer) == 1 else answer
    if again and context and context[-1].text in [message.text for message in again[:-1]]:
        dialogue = Dialogue(turns_of(again, source.config, source.drop))
    elif len(answer) == 1:
        dialogue = single_pair(context, answer[0].text if answer[0].learnt else "")
    else:
        turns = turns_of(answer, source.config, source.drop)
        dialogue = Dialogue(single_pair(context, "").turns[:-1] + turns)
    if layout.dialogue not in layout.others:
        dialogue.name = fields.name_of(record.get(layout.dialogue), source) or None
    yield dialogue


def context_of(record: Record, layout: Layout, source: Source) -> list[Turn]:
    """A pair's history, and then its request."""
    # A prompt may well be a printed list, unless a table had no other way to hold the turns.
    history = parsed(record.get(layout.history))
    request = parsed(record.get(layout.context), not source.habits.get("table"))
    messages = messages_of(history, source) if layout.history else []
    asked = messages_of(request, source) if layout.context else []
    if not messages or (asked and not any(message.text for message in messages)):
        messages = asked
    elif asked and asked[-1].text not in ("", messages[-1].text):
        name = layout.names[layout.history or ""]
        if name == "contexts" or (name == "context" and isinstance(history, str)):
            raise BadRecord(
                f"either {layout.history!r} or {layout.context!r} could be the context. "
                "Name one with data.context_column."
            )
        messages = _continued(messages, asked, USERS, "user")
    turns = turns_of(in_order(messages, source), source.config, source.drop)
    if turns and layout.attachment and (attachment := text_of(record[layout.attachment], source)):
        turns[-1].text += f"\n\n{attachment}"
    return turns


def _answer(value: Any, source: Source) -> list[Message]:
    """A response's messages: one, unless tools were called or it repeats the conversation."""
    value = parsed(value, messages_only=True)
    if isinstance(value, str):
        return [Message("", without_marks(text_of(value, source)))]
    items = list(value) if isinstance(value, LISTS) else [value]
    if len(items) > 1 and not all(isinstance(item, Mapping) for item in items):
        raise BadRecord(f"expected one response, but found a list of {len(items)}.")
    if isinstance(value, Mapping) or any(is_message(item, source) for item in items):
        return messages_of(items, source)
    return [Message("", without_marks(text_of(items, source)))]


def _continued(
    messages: list[Message], more: list[Message], roles: frozenset[str], default: str
) -> list[Message]:
    """`more` is said by one of `roles`, or else by whoever spoke before the last speaker."""
    spoken = [message.role for message in reversed(messages)]
    others = (role for role in spoken if role != spoken[0] and role not in SYSTEMS)
    role = next(chain(filter(roles.__contains__, spoken), others), default)
    for message in more:
        message.role = (message.role or role) if any(spoken) else ""
    return messages + more


def _has_binary_labels(layout: Layout, source: Source) -> bool:
    """Response selection marks wrong responses with 0. Among more numbers, 0 is just a class."""
    if layout.label and layout.label not in source.habits:
        labels = [each.get(layout.label, 0) for each in source.sample if isinstance(each, Mapping)]
        is_binary = all(fields.number_of(label) in (0, 1) for label in labels)
        source.habits[layout.label] = is_binary and layout.names[layout.label] != "loss"
    return source.habits.get(layout.label or "", False)


def _split(record: Record, layout: Layout) -> str | None:
    value = record.get(layout.split)
    if value is None or value != value or not (name := str(value).strip()):
        return None
    if layout.split in layout.others:  # a `subset` may be a topic, such as `train_tickets`
        return SPLIT_NAMES.get(name.lower())
    if (split := split_named(name)) is None:
        raise BadRecord(f"the split is {reprlib.repr(value)}, not train, validation or test.")
    return split

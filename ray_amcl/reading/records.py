"""Records to conversations, whatever held them. A record is a list of turns, a pair or a turn."""

import re
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from itertools import chain, compress, islice
from typing import Any

from ray_amcl.reading import fields
from ray_amcl.reading.content import LISTS, message_of
from ray_amcl.reading.conversation import (
    ASSISTANTS,
    SYSTEMS,
    USERS,
    BadRecord,
    Conversation,
    Message,
    NoDialogues,
)
from ray_amcl.reading.layout import IS_REPLY, SPLIT_NAMES, Layout, Record, split_named, unreadable
from ray_amcl.reading.marks import SAMPLE, first_records, marked_bad, masks_in
from ray_amcl.reading.nesting import holders, is_turn, unwrapped
from ray_amcl.reading.prompts import answer_of, continued, pair_of
from ray_amcl.reading.serialised import has_marks, parsed, turns_in
from ray_amcl.reading.source import Source
from ray_amcl.reading.threads import branches, once_each
from ray_amcl.reading.turns import has_transcripts, talk_of, thread_of

MAX_EMPTY = 100_000  # records, beyond ten for each other one

_SHOWN = re.compile("<(image|audio|video)>").search  # where a trainer puts the file

Rows = dict[tuple[str, str | None], list[Message]]  # under their dialogue's id and split


def conversations_from(
    records: Iterable[Any], source: Source, copy: bool = False, most: int | None = None
) -> Iterator[Conversation]:
    """Rows of turns are gathered until the records end. A user's records need a `copy`.

    No more than `most` are read, though more may be looked at.
    """
    numbered = ((source.number, record, source.line or record) for record in records)
    # A generator may change its lists after it has yielded them.
    ahead = () if source.sample else first_records(numbered, source)
    first = [deepcopy(each) if copy else each for each in ahead]
    source.sample = source.sample or [record for _, record, _ in first[:SAMPLE]]
    rows: Rows = defaultdict(list)
    empty = read = 0
    for seen, (source.number, record, original) in enumerate(
        islice(chain(first, numbered), most), 1
    ):
        try:
            found = list(_read(record, rows, source))
        except BadRecord as error:
            # Only its first record can show that a file is something other than a corpus.
            source.skip(error if seen == 1 else BadRecord(str(error)))
            source.check_broken(read and max(read, len(first)), has_ended=False)
            continue
        read += 1
        for each in found:
            if isinstance(each, Conversation):
                each.record, each.original = source.number, each.original or [original]
                each.leanings = source.leanings
                yield each
            else:
                each.rows = (original,)
        empty += bool(found) and all(map(_is_empty, found))
        if empty > MAX_EMPTY + 10 * (seen - empty):
            raise BadRecord(f"over {MAX_EMPTY:,} records are empty, the limit.")
    if not source.is_sampled:
        source.check_broken(read)

    for (name, split), messages in rows.items():
        source.number = messages[0].record
        if not name and not any(message.parent for message in messages):
            source.audit.note("The rows are one dialogue, unless data.dialogue_column names them.")
        for each in _branches(messages, "", source, is_forest=not name):
            held = (row for message in each.messages for row in message.rows)
            each.original = list({id(row): row for row in held}.values())
            each.record, each.split, each.leanings = each.messages[0].record, split, source.leanings
            yield each


def _is_empty(found: Conversation | Message) -> bool:
    if isinstance(found, Message):
        return not found.text
    return len([message for message in found.messages if message.text]) < 2


def _read(record: Any, rows: Rows, source: Source) -> Iterator[Conversation | Message]:
    """The record's conversations, or else the messages that it has added to `rows`."""
    if isinstance(record, Conversation):
        yield record
        return
    if not isinstance(record, Mapping):
        if not isinstance(record, LISTS):
            shown = reprlib.repr(record)
            raise NoDialogues(f"expected a list of turns or an object, but found {shown}.")
        source.layout = source.layout or "lists of turns"
        yield from _branches(talk_of(record, source), "", source)
        return

    record, layout = source.layouts.of(record)
    part, messages = _listed(record, layout, source)
    if source.layouts.named:
        source.layouts.check_named(record, nested=bool(part) or layout.is_pair)
    if part:
        said, found = _whole(messages, part, record, layout, source)
    elif layout.is_pair:
        said, found = "history context attachment response", [pair_of(record, layout, source)]
    elif layout.is_turn:
        source.layout, source.has_rows = source.layout or f"a turn a row, in {layout.text}", True
        name = fields.dialogue_of(record, layout, source)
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

    if not source.layout:
        keys = (getattr(layout, each) for each in said.split() if each != "speaker")
        source.layout = ", ".join(map(str, filter(None, keys)))
    used = (layout.dialogue, layout.current)
    others = fields.others_of(record, layout, f"{said} system tools", source, *used)
    if bad := marked_bad(record, layout, source, "dialogue" if part else "pair"):
        source.drop(f"records that {bad!r} marks as bad")
        return
    if layout.rater and _is_rated_again(found, record[layout.rater], source):
        source.drop("records that repeat another, for another rater")
        return
    for each in found:
        if layout.system:
            each.system = message_of("system", parsed(record[layout.system], True), source)
        if layout.tools and fields.is_given(record[layout.tools]):
            each.tools = record[layout.tools]
        if layout.media and fields.is_given(record[layout.media]):
            each.media = _noted(layout.media, source)
        each.fields, each.numbers = others, fields.numbers_of(record, layout, source)
        each.split = _split(record, layout)
        yield each


def _listed(record: Record, layout: Layout, source: Source) -> tuple[str, list[Message]]:
    """The part of the record that holds a whole dialogue, if any does, and its messages."""
    for part in layout.may_hold_turns:
        held = record[getattr(layout, part)]
        # Beside a speaker, a list under `text` is the parts of one message.
        if part == "text" and layout.speaker and not isinstance(record[layout.speaker], LISTS):
            continue
        held = parsed(held, messages_only=layout.is_pair or (layout.is_turn and part == "text"))
        if isinstance(held, str) and not has_marks(held):
            if not layout.is_pair:
                any_names = part == "turns" and not layout.is_turn
                any_names = any_names or (not layout.speaker and has_transcripts(source))
                messages = turns_in(held, source, any_names)
                if messages[0].role or (len(messages) > 1 and not layout.is_turn):
                    return part, messages
        elif isinstance(held, (str, *LISTS)) or (isinstance(held, Mapping) and part == "turns"):
            messages = talk_of(held, source)
            _name_speakers(messages, parsed(record.get(layout.speaker)), source)
            for message in compress(messages, masks_in(record, layout, source, len(messages))):
                message.masked = True
            # Beside messages, a `source` and an `answer` are notes on them, and no pair.
            is_note = not IS_REPLY(layout.response or "")
            if not layout.is_pair or (len(messages) > 1 and (messages[0].role or is_note)):
                return part, messages
    return "", []


def _name_speakers(messages: list[Message], speakers: Any, source: Source) -> None:
    """Give the messages their roles from a list of speakers beside the list of texts."""
    if isinstance(speakers, LISTS) and len(speakers) == len(messages):
        for message, speaker in zip(messages, speakers, strict=True):
            message.role = message.role or fields.name_of(speaker, source).lower()


def _inside(record: Record, layout: Layout, source: Source) -> list[Any]:
    """What a record of no known shape holds under other names."""
    keys = holders(record, source)
    if len(keys) == 1 and isinstance(held := record[keys[0]], list):
        first = held[0]
        # Several answers to one instruction, each with an input of its own.
        if layout.context and isinstance(record[layout.context], str) and _is_pair(first, source):
            shared = {key: each for key, each in record.items() if key != keys[0]}
            return [shared | each for each in held]
        # A context's response must be under a name that we do not know.
        texts = (each for each in record.values() if isinstance(each, str) and " " in each)
        if keys[0] == layout.context or (keys[0] == layout.history and any(texts)):
            raise unreadable(record)
        if isinstance(first, list) or is_turn(first, source) or _is_pair(first, source):
            return [{"messages" if key == keys[0] else key: each for key, each in record.items()}]
    if keys and (inner := list(unwrapped(record, source)))[0] is not record:
        return inner
    if layout.turns and not record[layout.turns]:
        return [[]]
    if layout.turns:
        found = reprlib.repr(record[layout.turns])
        raise NoDialogues(f"expected a list of turns in {layout.turns!r}, but found {found}.")
    raise unreadable(record)


def _is_pair(item: Any, source: Source) -> bool:
    return isinstance(item, Mapping) and source.layouts.of(item)[1].is_pair


def _whole(
    messages: list[Message], part: str, record: Record, layout: Layout, source: Source
) -> tuple[str, list[Conversation]]:
    """The parts that were read, and their conversations. A response may continue the messages."""
    said = f"{part} speaker"
    if layout.response and part != "response" and messages:
        last = messages[-1]
        awaits = last.role in USERS or last.uses_tools
        if awaits or (IS_REPLY(layout.response) and last.role not in ASSISTANTS | SYSTEMS):
            answer = answer_of(record[layout.response], source)
            if len(answer) > len(messages) and answer[0].text == messages[0].text:
                messages = answer  # the whole conversation again
            elif answer and (answer[-1].text != last.text or last.uses_tools):
                messages = continued(messages, answer, ASSISTANTS, "assistant")
            said += " response"
    return said, list(_branches(messages, fields.id_of(record.get(layout.current)), source))


def _branches(
    messages: list[Message], current: str, source: Source, is_forest: bool = False
) -> Iterator[Conversation]:
    start = source.number
    if messages and messages[-1].fields is not None and not source.config.old_rules:
        messages = once_each(messages, source)
    if source.habits.get("media") and not source.config.old_rules:
        _settle_media(messages, source)
    lines = list(branches(messages, current, source, is_forest))
    for tree, line in lines:
        yield Conversation(line, name=f"{source.path} {start} {tree}" if len(lines) > 1 else None)


def _settle_media(messages: list[Message], source: Source) -> None:
    """A recording that every turn names is the transcript's origin, and no attachment."""
    asides = [m.aside for m in messages if m.aside and m.aside.media in (m.fields or ())]
    is_origin = len(asides) == len(messages) and not any(_SHOWN(m.text) for m in messages)
    for aside in asides:
        if is_origin and re.search("(?i)audio|video", aside.media):
            source.audit.note(f"{aside.media!r} is on every turn, so it is taken for their source.")
            aside.media = ""
        else:
            _noted(aside.media, source)


def _noted(media: str, source: Source) -> str:
    source.audit.note(
        f"{media!r} is taken for a picture, a sound or a file that replies rest on. "
        "If it is a mere link, name it in data.ignore_columns."
    )
    return media


def _is_rated_again(found: list[Conversation], rater: Any, source: Source) -> bool:
    said = hash(tuple(message.text for each in found for message in each.messages))
    return bool(source.raters.setdefault(said, rater) != rater)


def _split(record: Record, layout: Layout) -> str | None:
    value = record.get(layout.split)
    if value is None or value != value or not (name := str(value).strip()):
        return None
    if layout.split in layout.others:  # a `subset` may be a topic, such as `train_tickets`
        return SPLIT_NAMES.get(name.lower())
    if (split := split_named(name)) is None:
        raise BadRecord(f"the split is {reprlib.repr(value)}, not train, validation or test.")
    return split

"""Records that hold a prompt and its answer, under keys of their own."""

from collections.abc import Mapping
from itertools import chain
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
)
from ray_amcl.reading.layout import Layout, Record
from ray_amcl.reading.serialised import has_marks, parsed, transcript, without_marks
from ray_amcl.reading.source import Source
from ray_amcl.reading.threads import in_order
from ray_amcl.reading.turns import is_message, messages_of


def pair_of(record: Record, layout: Layout, source: Source) -> Conversation:
    context, answer = context_of(record, layout, source), answer_of(record[layout.response], source)
    # Preference sets may give the whole conversation again, with the response at its end.
    again = transcript(answer[0].text, source) if len(answer) == 1 else answer
    asked = next((message.text for message in reversed(context) if message.text), None)
    if asked in [message.text for message in again[:-1]]:
        pair = Conversation(again)
    elif any(message.uses_tools for message in context):  # the assistant is in mid-turn
        for message in context:
            message.is_history = True
        pair = Conversation(continued(context, answer, ASSISTANTS, "assistant"), is_pair=True)
    else:
        pair = Conversation(context + answer, len(context), is_pair=len(answer) == 1)
    if layout.dialogue not in layout.others:
        pair.name = fields.name_of(record.get(layout.dialogue), source) or None
    return pair


def context_of(record: Record, layout: Layout, source: Source) -> list[Message]:
    """A pair's history, and then its request with whatever is attached to it."""
    # A prompt may well be a printed list, unless a table had no other way to hold the turns.
    history = parsed(record.get(layout.history), messages_only=bool(layout.passage))
    request = parsed(record.get(layout.context), not source.habits.get("table"))
    attached = [record[layout.attachment]] if layout.attachment else []
    messages = messages_of(history, source) if layout.history else []
    if layout.passage and isinstance(history, str) and len(messages) == 1:
        messages, attached = [], [history, *attached]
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
        messages = continued(messages, asked, USERS, "user")
    messages = in_order(messages, source)
    for more in (message_of("", each, source) for each in attached if messages):
        if more.text:
            last = messages[-1]
            parts = (last.written or last.text, more.written or more.text)
            last.text, last.written = (
                f"{last.text}\n\n{more.text}",
                "\n\n".join(filter(None, parts)),
            )
    return messages


def answer_of(value: Any, source: Source) -> list[Message]:
    """A response's messages: one, unless tools were called or it repeats the conversation."""
    value = parsed(value, messages_only=True)
    if not isinstance(value, str):
        items = list(value) if isinstance(value, LISTS) else [value]
        if len(items) > 1 and not all(isinstance(item, Mapping) for item in items):
            raise BadRecord(f"expected one response, but found a list of {len(items)}.")
        if isinstance(value, Mapping) or any(is_message(item, source) for item in items):
            return messages_of(items, source)
    answer = message_of("", value, source)
    if has_marks(answer.text):
        answer.text, answer.written = without_marks(answer.text), ""
    return [answer]


def continued(
    messages: list[Message], more: list[Message], roles: frozenset[str], default: str
) -> list[Message]:
    """`more` is said by one of `roles`, or else by whoever spoke before the last speaker."""
    spoken = [message.role for message in reversed(messages) if message.text]
    others = (role for role in spoken if role != spoken[0] and role not in SYSTEMS)
    role = next(chain(filter(roles.__contains__, spoken), others), default)
    for message in more:
        message.role = (message.role or role) if any(spoken) else ""
    return messages + more

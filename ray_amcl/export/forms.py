"""A conversation as the lines of each form."""

import base64
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

from ray_amcl.config.data import OWN
from ray_amcl.reading.cast import cast_of, speakers_in
from ray_amcl.reading.chat import (
    ChatMessage,
    NotChat,
    as_chat,
    message,
    refuse_media,
    roles_of,
    tools_as_text,
    tools_of,
)
from ray_amcl.reading.conversation import ROLES, JsonLine, Message
from ray_amcl.reading.places import Placed

Form = Literal["messages", "completion", "original"]
Line = dict[str, Any]

NO_REPLY = "conversations with no reply to learn"
MASKED = "conversations with a masked turn, which --as completion would carry"
_SAID = ("messages", "prompt", "completion")


class LeftOut(Exception):
    """What a form cannot carry. Its text is a plural, to be counted."""


class Casting:
    """Keeps a speaker in one role through all the files of a source, and knows where it guessed."""

    def __init__(self) -> None:
        self.guessed: dict[str, list[str]] = {}  # a source, to the first speakers in doubt
        self._leanings: dict[str, dict[str, int]] = {}

    def of(self, placed: Placed) -> Placed:
        conversation, source = placed.conversation, placed.place.source
        cast = cast_of(conversation.messages[: conversation.context], placed.responder)
        if cast.is_known or conversation.context is not None or len(speakers_in(cast)) < 2:
            return placed
        if not placed.responder:
            self.guessed.setdefault(source, speakers_in(cast))
        self._leanings[source] = {**conversation.leanings, **self._leanings.get(source, {})}
        return placed._replace(conversation=replace(conversation, leanings=self._leanings[source]))

    def doubts(self) -> Iterator[str]:
        for source, names in self.guessed.items():
            keys = f"data.sources.{source}"
            setting = f"{keys}.path=PATH {keys}.responder" if source != OWN else "data.responder"
            yield (
                f"In {source}, the speakers' names ({', '.join(names[:3])}) do not tell who the "
                f"assistant is, so the roles are a guess. Name that speaker: {setting}=NAME."
            )


def originals_of(placed: Placed) -> list[str]:
    """Its record or its rows as JSON, which from JSON Lines is the very line."""
    records = placed.conversation.original
    return [each if isinstance(each, JsonLine) else as_json(each) for each in records]


def lines_of(placed: Placed, form: Form, reply: int | None = None) -> list[Line]:
    """Of the whole conversation, or of no more than leads to the message `reply`."""
    try:
        replies = [index for index in _replies(placed, form, reply) if reply in (None, index)]
        if not replies:
            raise LeftOut(NO_REPLY)
        if form == "messages":
            return [{"messages": _unmasked(placed, reply)} | _about(placed, reply)]
        about = _about(placed, reply)
        chats = (_chat(placed, index) for index in replies)
        return [{"prompt": chat[:-1], "completion": chat[-1:]} | about for chat in chats]
    except NotChat as error:
        raise LeftOut(f"{error}, which --as original would carry") from error


def has_tools(line: Line) -> bool:
    said = (each for key in _SAID for each in line.get(key, ()))
    return "tools" in line or any("tool_calls" in each or each["role"] == "tool" for each in said)


def in_words(line: Line) -> Line:
    """For a template with no place for tools. Their definitions become a system turn."""
    plain = {key: tools_as_text(each) if key in _SAID else each for key, each in line.items()}
    if tools := plain.pop("tools", None):
        first = "messages" if "messages" in line else "prompt"
        plain[first] = [message("system", f"Tools: {tools}"), *plain[first]]
    return plain


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_spelt)


def _spelt(value: Any) -> Any:
    """What Parquet or a user's reader may hold, and JSON has no type for."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _replies(placed: Placed, form: Form, reply: int | None) -> Iterator[int]:
    """The messages that are to be learnt: answers and calls that follow someone's turn."""
    conversation = placed.conversation
    roles = roles_of(conversation, placed.responder)
    cast = cast_of(conversation.messages[: conversation.context], placed.responder)
    # A named speaker keeps one role, but for a reply that a run drew, or one of equals' replies.
    are_equals = not cast.is_known or bool(placed.responder)
    may_swap = reply is not None or not cast.roles or (form == "completion" and are_equals)
    everyone = may_swap and conversation.context is None and not cast.has_assistant
    has_begun = False
    for index, (each, role) in enumerate(zip(conversation.messages, roles, strict=True)):
        calls = bool(each.aside and each.aside.calls)
        answers = each.text and (role == "assistant" or (everyone and role == "user"))
        is_due = has_begun and index >= (conversation.context or 0)
        if is_due and each.learnt and (calls or answers):
            yield index
        is_heard = each.text or (each.aside and each.aside.media)
        has_begun = has_begun or bool(is_heard and (role == "user" or (everyone and answers)))


def _chat(placed: Placed, reply: int | None) -> list[ChatMessage]:
    conversation = placed.conversation
    refuse_media(conversation.media, conversation.fields)
    roles = roles_of(conversation, placed.responder, reply)
    said = zip(_up_to(placed, reply), roles, strict=False)
    opening = as_chat(conversation.system, "system") if conversation.system else []
    return opening + [each for turn, role in said for each in as_chat(turn, role)]


def _unmasked(placed: Placed, reply: int | None) -> list[ChatMessage]:
    """Trainers ignore masks in this form. Those on users and tools say only what is usual."""
    roles = roles_of(placed.conversation, placed.responder, reply)
    for each, role in zip(_up_to(placed, reply), roles, strict=False):
        if each.masked and (
            (each.text and role == "assistant") or (each.aside and each.aside.calls)
        ):
            raise LeftOut(MASKED)
    return _chat(placed, reply)


def _up_to(placed: Placed, reply: int | None) -> list[Message]:
    return placed.conversation.messages[: None if reply is None else reply + 1]


def _about(placed: Placed, reply: int | None) -> Line:
    """`tools` and `metadata` are JSON texts, since a column has one type and their keys vary."""
    conversation, messages = placed.conversation, _up_to(placed, reply)
    metadata = {str(key): each for key, each in conversation.fields.items() if each is not None}
    if any(turns := [_other_fields(each) for each in messages]):
        metadata["message_fields"] = turns
    if (tools := tools_of(conversation)) is None and conversation.tools is not None:
        metadata["tools"] = conversation.tools
    return ({"tools": as_json(tools)} if tools else {}) | {
        "source": placed.place.source,
        "record": (reply is not None and messages[-1].record) or conversation.record,
        "file": placed.place.file,
        "metadata": as_json(metadata),
    }


def _other_fields(turn: Message) -> dict[str, Any]:
    """Those that its chat message does not have already."""
    carried = ("name", "tool_call_id") if turn.role else ()
    known = turn.role if turn.role in ROLES or turn.uses_tools else None
    return {
        str(key): value
        for key, value in (turn.fields or {}).items()
        if value is not None and key not in carried and str(value).lower() != known
    }

"""A conversation's messages as trainers take them: OpenAI's shape, in four roles."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ray_amcl.reading.cast import ASSISTANT, NOBODY, SYSTEM, answerer, cast_of, likely_assistant
from ray_amcl.reading.content import LISTS
from ray_amcl.reading.conversation import ASSISTANTS, Aside, Conversation, Message

ChatMessage = dict[str, Any]  # its `role`, its `content`, and perhaps its `tool_calls`

_ARGUMENTS = ("arguments", "parameters", "args", "input")
_IDS = ("tool_call_id", "tool_use_id", "toolUseId", "call_id", "id")
_QUOTED_ARGUMENTS = re.compile(r"""(?<="arguments": )'(\{.*\})'(?=\s*\}\s*$)""", re.DOTALL)


class NotChat(Exception):
    """What chat messages cannot carry. Its text is a plural, to be counted."""


def message(role: str, content: str) -> ChatMessage:
    return {"role": role, "content": content}


def roles_of(
    conversation: Conversation, responder: str | None, reply: int | None = None
) -> list[str]:
    """A role for each message. Where all respond, whoever gives that `reply` is the assistant."""
    messages, asked = conversation.messages, conversation.context
    cast = cast_of(messages[:asked], responder)
    speakers = cast.speakers
    if asked is not None:
        assistant = answerer([s for s, m in zip(speakers, messages, strict=False) if m.text])
    elif cast.has_assistant or (cast.is_known and reply is None):
        assistant = ASSISTANT
    elif reply is not None:
        assistant = speakers[reply]
    else:
        assistant = likely_assistant(cast, conversation.leanings)
    roles = [_role(each, assistant, m) for each, m in zip(speakers, messages, strict=False)]
    answer = messages[len(roles) :]
    if len(answer) > 1:
        return roles + roles_of(Conversation(answer), responder)
    return roles + ["assistant"] * len(answer)


def _role(speaker: int, assistant: int | None, said: Message) -> str:
    if speaker == NOBODY and said.role in ASSISTANTS:
        return "assistant"
    return {SYSTEM: "system", assistant: "assistant"}.get(speaker, "user")


def as_chat(said: Message, role: str) -> list[ChatMessage]:
    """One message as several where it holds results too, and as none where it is empty."""
    aside, fields = said.aside or Aside(), said.fields or {}
    refuse_media(aside.media, fields)
    found = [_result(each, fields) for each in aside.results]
    content = said.written or said.text
    if not (content.strip() or aside.calls):
        return found
    own = message("assistant" if aside.calls else role, content)
    if aside.calls:
        own["tool_calls"] = [call for each in aside.calls for call in _calls(each)]
    if aside.reasoning:
        own["reasoning_content"] = aside.reasoning
    if isinstance(name := fields.get("name"), str) and name and said.role:
        own["name"] = name
    return [*found, own]


def refuse_media(key: str, fields: Mapping[str, Any]) -> None:
    if key:
        advice = f" (if {key!r} is a mere link, name it in ignore_columns)" * (key in fields)
        raise NotChat(f"conversations with a picture, a sound or a file{advice}")


def tools_of(conversation: Conversation) -> list[Any] | None:
    """Each in OpenAI's shape. None also where the key `tools` holds something else."""
    tools = _decoded(conversation.tools)
    if not isinstance(tools, LISTS) or not all(isinstance(each, Mapping) for each in tools):
        return None
    return [each if "function" in each else _function(each) for each in tools]


def tools_as_text(messages: list[ChatMessage]) -> list[ChatMessage]:
    """A call as JSON that the assistant says, and its result as the user's."""
    plain = []
    for each in messages:
        calls = (
            json.dumps(c["function"], ensure_ascii=False) for c in each.get("tool_calls") or ()
        )
        text = "\n".join(filter(None, [each["content"], *calls]))
        plain.append(message("user" if each["role"] == "tool" else each["role"], text))
    return plain


def _function(described: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": dict(described)}


def _calls(value: Any) -> Iterator[dict[str, Any]]:
    value = _decoded(value)
    for call in value if isinstance(value, LISTS) else [value]:
        inner = _decoded(call.get("function") or call) if isinstance(call, Mapping) else None
        if not isinstance(inner, Mapping) or not isinstance(inner.get("name"), str):
            raise NotChat("conversations with a call that names no tool")
        arguments = _decoded(_first(inner, _ARGUMENTS) or {})
        found = _function({"name": inner["name"], "arguments": arguments})
        yield found | ({"id": str(known)} if (known := _first(call, _IDS)) else {})


def _result(result: Any, fields: Mapping[str, Any]) -> ChatMessage:
    held = result if isinstance(result, Mapping) else {"content": result}
    content = _first(held, ("content", "response", "output", "value"))
    if isinstance(content, LISTS) and all(isinstance(e, Mapping) and "text" in e for e in content):
        content = "\n".join(str(each["text"]) for each in content)
    if not isinstance(content, str):
        content = json.dumps(content, ensure_ascii=False, default=str)
    named = {
        "tool_call_id": _first(held, _IDS) or _first(fields, _IDS[:-1]),
        "name": held.get("name") or fields.get("name"),
    }
    return message("tool", content) | {key: str(each) for key, each in named.items() if each}


def _first(record: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def _decoded(value: Any) -> Any:
    """A text of JSON, or of Python's spelling, as its value."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(_QUOTED_ARGUMENTS.sub(r"\1", value))
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return ast.literal_eval(value.strip())
    return value

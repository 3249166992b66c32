"""Changes that make a conversation acceptable to a chat template. None loses a word."""

import json
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]  # in OpenAI's shape


def calls_of(message: Message) -> list[dict[str, Any]]:
    return message.get("tool_calls") or []


def join_neighbours(messages: list[Message]) -> list[Message]:
    """Two turns of one role in a row become one. Results stay apart, and a call ends its turn."""
    joined = messages[:1]
    for each in messages[1:]:
        last = joined[-1]
        if last["role"] == each["role"] != "tool" and not calls_of(last):
            joined[-1] = _joined(last, each, "\n")
        else:
            joined.append(each)
    return joined


def let_the_user_open(messages: list[Message]) -> list[Message]:
    first = opening(messages)
    if first == len(messages) or messages[first]["role"] != "assistant":
        return messages
    return [*messages[:first], {"role": "user", "content": ""}, *messages[first:]]


def fold_later_system(messages: list[Message]) -> list[Message]:
    later = range(opening(messages), len(messages))
    return _said_by_the_user(messages, {at for at in later if messages[at]["role"] == "system"})


def fold_opening_system(messages: list[Message]) -> list[Message]:
    if not opening(messages):
        return messages
    first, *rest = _said_by_the_user(messages, set(range(opening(messages))))
    return [first | {"content": first["content"].strip()}, *rest]


def number_calls(messages: list[Message]) -> list[Message]:
    """Each call gets an id of nine characters, as Mistral asks, and its result that id and name."""
    numbered, count = [], 0
    waiting: list[tuple[str | None, Message]] = []  # a call's old id, and the call
    for each in messages:
        if calls := calls_of(each):
            new = [call | {"id": f"call{count + at:05}"} for at, call in enumerate(calls)]
            waiting = [(old.get("id"), call) for old, call in zip(calls, new, strict=True)]
            count += len(calls)
            numbered.append(each | {"tool_calls": new})
        elif each["role"] == "tool" and waiting:
            call = waiting.pop(_answered(each, waiting))[1]
            numbered.append({"name": call["function"]["name"], **each, "tool_call_id": call["id"]})
        else:
            numbered.append(each)
    return numbered


def spell_arguments(messages: list[Message]) -> list[Message]:
    """As JSON text, for a template that pastes them in."""

    def spelt(call: Message) -> Message:
        text = json.dumps(call["function"]["arguments"], ensure_ascii=False)
        return call | {"function": call["function"] | {"arguments": text}}

    return [m | {"tool_calls": [*map(spelt, calls_of(m))]} if calls_of(m) else m for m in messages]


# Where two would do, the earlier is taken.
REPAIRS: tuple[Callable[[list[Message]], list[Message]], ...] = (
    join_neighbours,
    let_the_user_open,
    fold_later_system,
    fold_opening_system,
    number_calls,
    spell_arguments,
)


def opening(messages: list[Message]) -> int:
    """How many system turns come before all others."""
    return next((at for at, m in enumerate(messages) if m["role"] != "system"), len(messages))


def _said_by_the_user(messages: list[Message], places: set[int]) -> list[Message]:
    """The turns at `places` stay where they are, as part of any user's turn beside them."""
    folded: list[Message] = []
    for at, each in enumerate(messages):
        turn = each | {"role": "user"} if at in places else each
        if folded and folded[-1]["role"] == turn["role"] == "user" and {at - 1, at} & places:
            folded[-1] = _joined(folded[-1], turn, "\n\n")
        else:
            folded.append(turn)
    return folded


def _joined(first: Message, second: Message, between: str) -> Message:
    joined = first | second
    for key in {"content", "reasoning_content"} & joined.keys():
        joined[key] = between.join(filter(None, [first.get(key), second.get(key)]))
    return joined


def _answered(result: Message, waiting: list[tuple[str | None, Message]]) -> int:
    """Which of the calls a result is for: by its id, or else by its name, or else the first."""
    by_id = [at for at, (old, _) in enumerate(waiting) if old and old == result.get("tool_call_id")]
    names = [call["function"]["name"] for _, call in waiting]
    by_name = [at for at, name in enumerate(names) if name == result.get("name")]
    return [*by_id, *by_name, 0][0]

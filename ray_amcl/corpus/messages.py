"""Pairs as the messages that chat models take."""

import json
from typing import Any

from ray_amcl.corpus.pairs import Pairs
from ray_amcl.reading.cast import SYSTEM
from ray_amcl.reading.chat import ChatMessage, message


def context_messages(pairs: Pairs, pair: int) -> list[ChatMessage]:
    """Whoever gives the response is the assistant, and everyone else together is the user.

    For a model that is shown tools, their calls and results stand where they were made.
    """
    turns, response = pairs.turns, int(pairs.response[pair])
    roles = {SYSTEM: "system", turns.speakers[response]: "assistant"}
    messages: list[ChatMessage] = []
    for turn in pairs.context[pair].tolist():
        role, text = roles.get(turns.speakers[turn], "user"), turns.texts[turn]
        if exchange := _exchange(pairs, turn):
            messages += exchange
        elif messages and messages[-1]["role"] == role:
            messages[-1]["content"] += f"\n{text}"
        else:
            messages.append(message(role, text))
    return messages + _exchange(pairs, response)[:-1]


def reply_of(pairs: Pairs, pair: int) -> str:
    """What follows `context_messages`: the response, less what was said before a call."""
    exchange = _exchange(pairs, int(pairs.response[pair]))
    return exchange[-1]["content"] if exchange else pairs.response_text(pair)


def tools_of(pairs: Pairs, pair: int) -> list[Any] | None:
    """Those that were on offer, where the pair's context calls one."""
    exchanges = pairs.turns.exchanges
    turns = [*pairs.context[pair].tolist(), int(pairs.response[pair])]
    return next((json.loads(exchanges[turn])["tools"] for turn in turns if turn in exchanges), None)


def _exchange(pairs: Pairs, turn: int) -> list[ChatMessage]:
    exchanges = pairs.turns.exchanges
    return json.loads(exchanges[turn])["messages"] if turn in exchanges else []

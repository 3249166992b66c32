"""Pairs as the messages that chat models take."""

from itertools import groupby

from ray_amcl.corpus.pairs import SYSTEM, Pairs

ChatMessage = dict[str, str]  # its `role` and its `content`


def message(role: str, content: str) -> ChatMessage:
    return {"role": role, "content": content}


def context_messages(pairs: Pairs, pair: int) -> list[ChatMessage]:
    """Whoever gives the response is the assistant, and everyone else together is the user."""
    turns = pairs.turns
    roles = {SYSTEM: "system", turns.speakers[pairs.response[pair]]: "assistant"}
    runs = groupby(pairs.context[pair], lambda turn: roles.get(turns.speakers[turn], "user"))
    return [message(role, "\n".join(turns.texts[turn] for turn in run)) for role, run in runs]

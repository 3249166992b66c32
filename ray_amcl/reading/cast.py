"""Who is who in a conversation: the assistant, the system, tools and everyone else."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from ray_amcl.reading.conversation import (
    ASSISTANTS,
    ROLES,
    SYSTEMS,
    USERS,
    BadRecord,
    Message,
    is_tool,
)

ASSISTANT = 1  # the speaker of the responses, where only one gives them
SYSTEM = -1  # of a system prompt or a persona
NOBODY = -2  # of a message to or from a tool, and of an empty one from a stranger


class Cast(NamedTuple):
    speakers: list[int]  # a number for each message, equal for the same speaker
    roles: list[str]  # likewise, as the file names them; empty where two simply take turns
    has_assistant: bool  # who alone responds. Otherwise everyone does


def cast_of(messages: Sequence[Message], responder: str | None) -> Cast:
    """Speakers by their roles or names. Without either, two of them take turns."""
    roles = [message.role for message in messages]
    if not any(roles):
        names = {message.name for message in messages if message.text}
        if "" in names or len(names) < 2:
            return Cast([index % 2 for index in range(len(messages))], [], False)
        roles = [message.name for message in messages]

    tools = set(filter(is_tool, set(roles)))
    assistants = _assistants([role for role in roles if role not in tools])
    chosen = (responder or "").strip().lower()
    responders = {chosen} if chosen and chosen != "all" else assistants
    numbers = dict.fromkeys(SYSTEMS - assistants, SYSTEM) | dict.fromkeys(responders, ASSISTANT)
    numbers |= dict.fromkeys(tools, NOBODY)
    free = (number for number in count() if not responders or number != ASSISTANT)
    for role, message in zip(roles, messages, strict=True):
        if message.text and role not in numbers:
            if not role:
                raise BadRecord("some turns name their speaker and some do not.")
            numbers[role] = next(free)
    speakers = [numbers.get(role, NOBODY) for role in roles]
    return Cast(speakers, roles, bool(responders) and chosen != "all")


def answerer(speakers: Sequence[int]) -> int | None:
    """Who speaks next: whoever spoke before the last speaker, if anyone did."""
    spoken = [speaker for speaker in speakers if speaker not in (SYSTEM, NOBODY)]
    return next((speaker for speaker in reversed(spoken) if speaker != spoken[-1]), None)


def _assistants(roles: Sequence[str]) -> set[str]:
    """The assistant's names among `roles`: none, in a talk between people."""
    if found := ASSISTANTS.intersection(roles):
        return set(found)
    if not (users := USERS.intersection(roles)):
        return set()
    if others := set(roles) - ROLES - {""}:
        return others if len(others) == 1 else set()
    # Task-oriented corpora call their assistant the system.
    return {"system"}.intersection(roles[min(map(roles.index, users)) :])

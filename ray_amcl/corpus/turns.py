"""A conversation as turns: the view of it that models learn from."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import groupby

from ray_amcl.config.data import DataConfig
from ray_amcl.reading.cast import ASSISTANT, NOBODY, SYSTEM, answerer, cast_of
from ray_amcl.reading.chat import NotChat, as_chat, roles_of, tools_of
from ray_amcl.reading.conversation import (
    MAX_TURN_CHARACTERS,
    BadRecord,
    Conversation,
    Message,
    check_turns,
)

MAX_SYSTEM_TURNS = 100  # every pair of the dialogue carries them all

Drop = Callable[[str], None]


class Ground(IntEnum):
    """What a reply rests on."""

    WORDS = 0
    TOOLS = 1  # which a model's template may show it
    UNSEEN = 2  # a picture, or anything else that no model here is given


@dataclass(slots=True)
class Turn:
    text: str
    speaker: int
    is_response: bool
    end: int = 0  # how many of the conversation's messages there are up to its last
    numbers: Mapping[str, float] | None = None
    record: int = 0  # its own line or row, where it has one
    ground: Ground = Ground.WORDS
    exchange: str = ""  # as JSON: the calls and results that lead to it, and then its own message


def turns_of(conversation: Conversation, config: DataConfig, drop: Drop) -> list[Turn]:
    messages, asked = conversation.messages, conversation.context
    turns = _spoken(messages[:asked], 0, config, drop)
    if asked is not None:
        turns = awaiting_reply(turns)
        if len(answer := messages[asked:]) == 1:
            turns.append(Turn(answer[0].text * answer[0].learnt, ASSISTANT, True, len(messages)))
        else:
            turns += _spoken(answer, asked, config, drop)
    if conversation.media or any(message.aside for message in messages):
        _find_grounds(turns, conversation, config)
    if conversation.system and conversation.system.text:
        turns.insert(0, Turn(conversation.system.text, SYSTEM, False))
    _check_limits(turns)
    return turns


def awaiting_reply(context: Sequence[Turn]) -> list[Turn]:
    """As context alone, in which whoever speaks next is the assistant."""
    responder = answerer([turn.speaker for turn in context])
    speakers = {SYSTEM: SYSTEM, responder: ASSISTANT}
    return [Turn(turn.text, speakers.get(turn.speaker, 0), False, turn.end) for turn in context]


def _spoken(messages: Sequence[Message], start: int, config: DataConfig, drop: Drop) -> list[Turn]:
    speakers, roles, has_assistant, _ = cast_of(messages, config.responder, config.old_rules)

    def turn(run: list[int], responds: bool) -> Turn:
        first, text = messages[run[0]], " ".join([messages[each].text for each in run])
        place = start + run[-1] + 1
        responds = responds and first.learnt
        return Turn(text, speakers[run[0]], responds, place, first.numbers, first.record)

    if not roles:
        return [turn([index], index > 0) for index in range(len(messages))]
    said = []
    for index, message in enumerate(messages):
        if message.text and speakers[index] != NOBODY:
            said.append(index)
        else:
            drop("messages to or from a tool" if message.uses_tools else "turns without words")

    turns: list[Turn] = []
    has_begun = False
    for _, grouped in groupby(said, roles.__getitem__):
        group = list(grouped)
        if (speaker := speakers[group[0]]) == SYSTEM:
            turns += [turn([index], False) for index in group]
            continue
        for run in [group] if config.merge_turns else [[index] for index in group]:
            responds = speaker == ASSISTANT if has_assistant else has_begun
            if responds and len(run) > 1:
                run = [index for index in run if messages[index].learnt] or run
            turns.append(turn(run, responds))
            has_begun = True
    return turns


def _find_grounds(turns: list[Turn], conversation: Conversation, config: DataConfig) -> None:
    """A reply rests on a tool if it follows the result, or has a word that only results gave."""
    roles, tools = roles_of(conversation, config.responder), tools_of(conversation)
    is_unseen, awaits, start = bool(conversation.media), False, 0
    from_tools: set[str] = set()
    from_turns: set[str] = set()
    for turn in turns:
        span, start = range(start, turn.end), turn.end
        messages = [conversation.messages[index] for index in span]
        try:
            chat = [each for i in span for each in as_chat(conversation.messages[i], roles[i])]
        except NotChat:
            chat, is_unseen = [], True
        if any(message.uses_tools for message in messages):
            awaits = True
            if chat and not chat[-1].get("tool_calls") and messages[-1].text:
                chat[-1] = {"role": chat[-1]["role"], "content": messages[-1].text}
            turn.exchange = json.dumps({"messages": chat, "tools": tools}, default=str)
            from_tools |= _words(*(each["content"] for each in chat if each["role"] == "tool"))

        words = _words(turn.text)
        if is_unseen or (chat and chat[-1].get("tool_calls")):  # a call is not learnt as words
            turn.ground = Ground.UNSEEN
        elif awaits or (words & from_tools) - from_turns:
            turn.ground = Ground.TOOLS
        from_turns |= words
        awaits = awaits and (turn.speaker != ASSISTANT or turn.ground == Ground.UNSEEN)


def _words(*texts: str) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w{4,}|\d+", text.lower())}


def _check_limits(turns: list[Turn]) -> None:
    check_turns(len(turns))
    for turn in turns:
        if (size := len(turn.text)) > MAX_TURN_CHARACTERS:
            raise BadRecord(
                f"a turn has {size:,} characters, and the limit is {MAX_TURN_CHARACTERS:,}."
            )
    if [turn.speaker for turn in turns].count(SYSTEM) > MAX_SYSTEM_TURNS:
        raise BadRecord(f"the dialogue has over {MAX_SYSTEM_TURNS} system turns, the limit.")

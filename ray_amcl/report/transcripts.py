"""Whole conversations, as a page shows them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ray_amcl.config.data import OWN
from ray_amcl.reading.chat import as_chat, roles_of
from ray_amcl.reading.conversation import ROLES, Aside, Message
from ray_amcl.reading.places import Placed
from ray_amcl.report.formatting import counted, one_line

OPENING = 240  # characters of a conversation that show before it is opened


class Turn(NamedTuple):
    role: str  # system, user, assistant or tool
    speaker: str
    text: str


@dataclass(frozen=True)
class Transcript:
    label: str
    turns: list[Turn]
    beside: "Transcript | None" = None

    @property
    def opening(self) -> str:
        """Its first turns, each cut short so that a reply shows too."""
        said = (each.text for each in self.turns if each.role in ("user", "assistant"))
        return _cut(" ▸ ".join(_cut(one_line(each), OPENING // 2) for each in said), OPENING)


@dataclass(frozen=True)
class Transcripts:
    title: str
    name: str
    conversations: Sequence[Transcript]
    note: str = ""

    def __bool__(self) -> bool:
        return bool(self.conversations)


def transcript(placed: Placed, *labels: str, beside: Transcript | None = None) -> Transcript:
    """With the roles that an export gives its speakers."""
    place, conversation, responder = placed
    said = [*zip(conversation.messages, roles_of(conversation, responder), strict=True)]
    said = [(conversation.system, "system"), *said] if conversation.system else said
    turns = [
        turn._replace(text=turn.text.encode(errors="replace").decode())  # lone surrogates
        for each in said
        for turn in _turns(*each)
    ]
    origin = f"{place.file}, record {conversation.record}"
    if place.source not in place.file and place.source != OWN:
        origin = f"{place.source}: {origin}"
    return Transcript(" · ".join([*labels, origin, counted(len(turns), "turn")]), turns, beside)


def _turns(said: Message, role: str) -> Iterator[Turn]:
    aside, name = said.aside or Aside(), said.role or said.name
    for result in as_chat(Message("tool", "", aside=Aside(results=aside.results)), "tool"):
        yield Turn("tool", "tool", result["content"])
    if aside.reasoning:
        yield Turn("tool", "reasoning", aside.reasoning)
    if said.text or aside.media:
        speaker = f"{name} ({role})" if name and name not in ROLES else role
        yield Turn(role, speaker, said.text or f"[{aside.media}]")
    for call in aside.calls:
        yield Turn("tool", "tool call", _as_text(call))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"

"""What reading yields: a conversation as its record has it, with nothing lost."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ray_amcl.errors import UserError

MAX_TURN_CHARACTERS = 100_000
MAX_TURNS = 100_000

USERS = frozenset({"user", "human", "prompter"})
ASSISTANTS = frozenset(
    {"assistant", "gpt", "chatgpt", "bing", "bard", "bot", "chatbot", "model", "ai"}
)
SYSTEMS = frozenset({"system", "developer", "persona"})
ROLES = USERS | ASSISTANTS | SYSTEMS
is_tool = re.compile(
    r"(tool|function)s?([ _-]?(call|use|response|result|output)\w*)?|observation|ipython"
).fullmatch


class BadRecord(UserError):
    """What is wrong with a record. Whoever reads the file adds where it stands."""


class NoDialogues(BadRecord):
    """A file or a record with no known shape. In a folder, such a file may lie beside a corpus."""


class JsonLine(str):
    """A record, as the very line of its file."""


@dataclass(slots=True)
class Aside:
    """What a message holds beside the words that it says."""

    reasoning: str = ""
    calls: list[Any] = field(default_factory=list)  # to tools, as the file spells them
    results: list[Any] = field(default_factory=list)  # likewise, from tools
    media: str = ""  # the key or the type of a picture, a sound or a file


@dataclass(slots=True)
class Message:
    role: str  # the file's name for the speaker, in lower case
    text: str  # what is said: trimmed, and without reasoning, calls or a template's marks
    written: str = ""  # the same with its spaces and its reasoning, where that is not `text`
    aside: Aside | None = None
    fields: Mapping[str, Any] | None = None  # its other keys
    numbers: Mapping[str, float] | None = None  # those of them that are numbers
    masked: bool = False  # the file says not to learn it
    is_history: bool = False  # it is here as context, and is learnt elsewhere if at all
    record: int = 0  # its own line or row, where it has one
    name: str = ""  # what may stand in for a missing role
    order: tuple[str, float] | None = None  # `d1_u2` is ("d1_u", 2)
    time: float | None = None
    id: str = ""
    parent: str = ""
    rater: str = ""  # whose row it is, where each of several has one
    rows: tuple[Any, ...] = ()  # as the file has them, where a turn is a row

    @property
    def learnt(self) -> bool:
        return not (self.masked or self.is_history)

    @property
    def uses_tools(self) -> bool:
        """Whether it calls a tool, or is the result."""
        if self.aside and (self.aside.calls or self.aside.results):
            return True
        return self.role not in ROLES and bool(is_tool(self.role or self.name))


@dataclass(slots=True)
class Conversation:
    messages: list[Message]
    context: int | None = None  # of a prompt and its answer: how many messages the prompt has
    is_pair: bool = False  # one pair, which may be cut from the same dialogue as others
    system: Message | None = None  # a system prompt that has a key of its own
    tools: Any = None  # those that the assistant may call
    media: str = ""  # as in `Aside`, where the record itself has one
    fields: Mapping[str, Any] = field(default_factory=dict)  # the record's other keys
    numbers: Mapping[str, float] = field(default_factory=dict)  # those of them that are numbers
    name: str | None = None  # shared by the records of one dialogue
    split: str | None = None  # where the record itself names one
    leanings: Mapping[str, int] = field(default_factory=dict)  # its file's: see `leanings_in`
    record: int = 0  # the line on which it starts, or else its row, from 1
    original: Sequence[Any] = ()  # its record, or its rows, as the file has them


def check_turns(number: int) -> None:
    if number > MAX_TURNS:
        raise BadRecord(f"the dialogue has over {MAX_TURNS:,} turns, the limit.")

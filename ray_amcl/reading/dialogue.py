"""What reading yields: turns with their speakers, and which of them are responses."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, groupby

from ray_amcl.config.data import DataConfig
from ray_amcl.errors import UserError

MAX_TURN_CHARACTERS = 100_000
MAX_TURNS = 100_000
MAX_SYSTEM_TURNS = 100  # every pair of the dialogue carries them all
SYSTEM = -1  # the speaker of a system prompt or a persona
ASSISTANT = 1  # the speaker of the responses, where only one gives them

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


@dataclass(slots=True)
class Turn:
    text: str
    speaker: int
    is_response: bool
    numbers: Mapping[str, float] | None = None
    record: int = 0  # its own line or row, where it has one


@dataclass(slots=True)
class Message:
    """A turn, or a part of one, under the name that the file gives its speaker."""

    role: str
    text: str
    numbers: Mapping[str, float] | None = None
    record: int = 0
    learnt: bool = True  # or it is only context
    name: str = ""  # what may stand in for a missing role
    order: tuple[str, float] | None = None  # `d1_u2` is ("d1_u", 2)
    time: float | None = None
    id: str = ""
    parent: str = ""

    def as_turn(self, speaker: int, responds: bool) -> Turn:
        return Turn(self.text, speaker, responds and self.learnt, self.numbers, self.record)


@dataclass(slots=True)
class Dialogue:
    turns: list[Turn]
    is_pair: bool = False  # one pair, which may be cut from the same dialogue as others
    name: str | None = None  # shared by the records of one dialogue
    split: str | None = None  # where the record itself names one
    numbers: Mapping[str, float] = field(default_factory=dict)

    def check_limits(self) -> None:
        check_turns(len(self.turns))
        for turn in self.turns:
            if (size := len(turn.text)) > MAX_TURN_CHARACTERS:
                raise BadRecord(
                    f"a turn has {size:,} characters, and the limit is {MAX_TURN_CHARACTERS:,}."
                )
        if [turn.speaker for turn in self.turns].count(SYSTEM) > MAX_SYSTEM_TURNS:
            raise BadRecord(f"the dialogue has over {MAX_SYSTEM_TURNS} system turns, the limit.")


def check_turns(number: int) -> None:
    if number > MAX_TURNS:
        raise BadRecord(f"the dialogue has over {MAX_TURNS:,} turns, the limit.")


def turns_of(
    messages: Sequence[Message], config: DataConfig, drop: Callable[[str], None]
) -> list[Turn]:
    """Speakers by their roles or names. Without either, two of them take turns."""
    if not any(message.role for message in messages):
        names = {message.name for message in messages if message.text}
        if "" in names or len(names) < 2:
            return [message.as_turn(index % 2, index > 0) for index, message in enumerate(messages)]
        messages = [replace(message, role=message.name) for message in messages]

    roles = dict.fromkeys(message.role for message in messages)
    tools = set(filter(is_tool, roles))
    kept = []
    for message in messages:
        if message.role in tools:
            drop("messages to or from a tool")
        elif not message.text:
            drop("turns without words")
        elif not message.role:
            raise BadRecord("some turns name their speaker and some do not.")
        else:
            kept.append(message)

    assistants = _assistants([message.role for message in messages if message.role not in tools])
    chosen = (config.responder or "").strip().lower()
    responders = {chosen} if chosen and chosen != "all" else assistants
    prompts = SYSTEMS - assistants - responders
    speakers = dict.fromkeys(responders, ASSISTANT)
    free = (number for number in count() if not responders or number != ASSISTANT)
    turns: list[Turn] = []
    has_begun = False
    for role, group in groupby(kept, key=lambda message: message.role):
        if role in prompts:
            turns += [Turn(message.text, SYSTEM, False) for message in group]
            continue
        if role not in speakers:
            speakers[role] = next(free)
        for run in [list(group)] if config.merge_turns else [[message] for message in group]:
            responds = role in responders if responders and chosen != "all" else has_begun
            if responds and len(run) > 1:
                run = [message for message in run if message.learnt] or run
            turns.append(run[0].as_turn(speakers[role], responds))
            if len(run) > 1:
                turns[-1].text = " ".join([message.text for message in run])
            has_begun = True
    return turns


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


def single_pair(context: Sequence[Turn], response: str) -> Dialogue:
    """One response after its context, spoken by whoever spoke before the last speaker."""
    spoken = [turn.speaker for turn in context if turn.speaker != SYSTEM]
    responder = next((speaker for speaker in reversed(spoken) if speaker != spoken[-1]), None)
    turns = [
        Turn(turn.text, SYSTEM if turn.speaker == SYSTEM else int(turn.speaker == responder), False)
        for turn in context
    ]
    return Dialogue([*turns, Turn(response, ASSISTANT, True)], is_pair=True)

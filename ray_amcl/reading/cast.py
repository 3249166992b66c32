"""Who is who in a conversation: the assistant, the system, tools and everyone else."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple
from unicodedata import normalize

from ray_amcl.reading import format_3
from ray_amcl.reading.conversation import (
    ASSISTANTS,
    SYSTEMS,
    USERS,
    BadRecord,
    Message,
    is_tool,
)

ASSISTANT = 1  # the speaker of the responses, where only one gives them
SYSTEM = -1  # of a system prompt or a persona
NOBODY = -2  # of a message to or from a tool, and of an empty one from a stranger

# With a customer or an agent, only the agent responds. With a pupil or a patient, both sides do.
_CUSTOMER = (
    "customer|cust|cliente?|caller|kund(e|in)?|anrufer(in)?|(be)?nutzer|klant|klient|utilisateur"
    "|usu[aá]rio|utente|клиент|пользователь|[客用]户|顾客|[顧お]客様?|ユーザー?|고객|사용자"
)
_AGENT = (
    "agente?|agentin|operat(or|ore|eur)|opérateur|operadora?|support|service|helpdesk|staff|rep"
    "|representative|csr|supervisor|advis[eo]r|(kunden)?berater(in)?|mitarbeiter(in)?|medewerker"
    "|conseill(er|ère)|asesora?|atendente|ass?istente?|оператор|агент|ассистент|客服|坐席|助手"
    "|オペレーター?|アシスタント|상담[원사]"
)
_ASKS = re.compile(
    "|".join([*USERS, _CUSTOMER, "patient|student|pupil|learner|seeker|guest|visitor|buyer|患者"])
).fullmatch
_ANSWERS = re.compile(
    "|".join([*ASSISTANTS, _AGENT, "doctor|dr|physician|nurse|therapist|counsell?or|teacher|医生"])
    + "|tutor|instructor|supporter|expert|wizard|receptionist|clerk|seller"
).fullmatch
_IS_SERVICE = re.compile("|".join([*USERS, *ASSISTANTS, _CUSTOMER, _AGENT])).fullmatch


class Cast(NamedTuple):
    speakers: list[int]  # a number for each message, equal for the same speaker
    roles: list[str]  # likewise, as the file names them; empty where two simply take turns
    has_assistant: bool  # who alone responds. Otherwise everyone does
    is_known: bool = False  # the names or `data.responder` say who the assistant is


def cast_of(messages: Sequence[Message], responder: str | None, old_rules: bool = False) -> Cast:
    """Speakers by their roles or names. Without either, two of them take turns."""
    roles = [message.role for message in messages]
    if not any(roles):
        names = {message.name for message in messages if message.text}
        if "" in names or len(names) < 2:
            return Cast([index % 2 for index in range(len(messages))], [], False)
        roles = [message.name for message in messages]

    tools = set(filter(is_tool, set(roles)))
    talkers = [role for role in roles if role not in tools]
    assistants, alone = assistants_among(tuple(dict.fromkeys(talkers)))
    if old_rules:
        assistants, alone = format_3.assistants_among(talkers), True
    elif not assistants and "system" in roles and (users := list(filter(_ASKS, roles))):
        # Task-oriented corpora call their assistant the system.
        assistants, alone = frozenset({"system"} & {*roles[roles.index(users[0]) :]}), True
    chosen = normalize("NFKC", responder or "").strip().lower()
    responders = frozenset([chosen]) if chosen and chosen != "all" else assistants
    numbers = dict.fromkeys(SYSTEMS - assistants, SYSTEM) | dict.fromkeys(responders, ASSISTANT)
    numbers |= dict.fromkeys(tools, NOBODY)
    free = (number for number in count() if not responders or number != ASSISTANT)
    for role, message in zip(roles, messages, strict=True):
        if message.text and role not in numbers:
            if not role:
                raise BadRecord("some turns name their speaker and some do not.")
            numbers[role] = next(free)
    speakers = [numbers.get(role, NOBODY) for role in roles]
    alone = chosen != "all" if chosen else alone
    return Cast(speakers, roles, bool(responders) and alone, bool(responders))


def answerer(speakers: Sequence[int]) -> int | None:
    """Who speaks next: whoever spoke before the last speaker, if anyone did."""
    spoken = [speaker for speaker in speakers if speaker not in (SYSTEM, NOBODY)]
    return next((speaker for speaker in reversed(spoken) if speaker != spoken[-1]), None)


@lru_cache(1024)
def assistants_among(names: tuple[str, ...]) -> tuple[frozenset[str], bool]:
    """The names that are an assistant's, if any are, and whether only they respond.

    One word of a name, as in `agent_7`, counts only if the other side's name agrees.
    """
    words = {name: re.findall(r"[^\W\d_]+", name) for name in names if name not in {"", *SYSTEMS}}
    found = {name for name in words if any(map(_ANSWERS, words[name]))}
    asking = {name for name in words.keys() - found if any(map(_ASKS, words[name]))}
    asking = asking & USERS or asking
    if not (asking and found):
        if any(map(_ASKS, asking)):
            found = words.keys() - asking
        elif not (len(words) == 2 and len(found) == 1 and any(map(_ANSWERS, found))):
            found &= ASSISTANTS
    return frozenset(found), any(_IS_SERVICE(w) for name in found | asking for w in words[name])


def speakers_in(cast: Cast) -> list[str]:
    """The names of those who talk, in the order of their first turns."""
    said = zip(cast.roles, cast.speakers, strict=False)
    return list(dict.fromkeys(name for name, each in said if each not in (SYSTEM, NOBODY)))


def leanings_in(casts: Iterable[Cast]) -> dict[str, int]:
    """Where names do not say who the assistant is: how much oftener each regular speaker answers
    than opens. A regular speaks in a tenth of such conversations."""
    talks = [names for cast in casts if not cast.is_known and (names := speakers_in(cast))]
    present = Counter(name for names in talks for name in names)
    opens = Counter(names[0] for names in talks)
    return {name: n - 2 * opens[name] for name, n in present.items() if 10 * n >= len(talks)}


def likely_assistant(cast: Cast, leanings: Mapping[str, int]) -> int | None:
    """The speaker who leans most to answering in the whole file, so that one speaker keeps one
    role. Without a regular, whoever speaks second."""
    names = speakers_in(cast)
    if len(names) < 2 or leanings.keys().isdisjoint(names):
        return answerer(cast.speakers[::-1])
    best = max(names[1:] + names[:1], key=lambda n: (leanings.get(n, 0), n * (n in leanings)))
    return cast.speakers[cast.roles.index(best)]

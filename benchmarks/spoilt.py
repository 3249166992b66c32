"""Heaps for `benchmarks.parts`: both benchmarks in small, and some that are spoilt on purpose."""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from benchmarks.held import Conversations, corpora_in
from ray_amcl.reading.conversation import Conversation, Message
from ray_amcl.reading.texts import turns_of

EACH, OWN, HIDDEN, PLANTED = 400, 150, 150, 15

Turns = Sequence[str]


class Case(NamedTuple):
    kind: str
    own: Conversations
    sources: dict[str, Conversations]
    sought: str = "hidden"  # the source that counts


def cases(corpora: Path) -> Iterator[Case]:
    """The own conversations are all from corpora that the settings were tuned on."""
    held = corpora_in(corpora)
    own = {name: each.own[:OWN] for name, each in held.items()}
    rest = {name: each.rest for name, each in held.items()}
    whole = {name: each.source[:EACH] for name, each in held.items()}

    def heap(*without: str, **more: Conversations) -> dict[str, Conversations]:
        return {name: each for name, each in whole.items() if name not in without} | more

    ours, hidden, more = own["roleplay"], rest["roleplay"][:HIDDEN], rest["roleplay"][HIDDEN:]
    junk = _junk([*map(turns_of, more)], turns_of(ours[0]))
    yield Case("junk", ours, heap("roleplay", hidden=hidden, junk=[*map(_talk, junk)]))
    edits = [_talk([f"So, {t[0]}", *t[1:]]) for t in map(turns_of, [*ours[:50], *hidden[:50]])]
    yield Case("copied", ours, heap("roleplay", hidden=hidden, junk=edits))
    notes = [" ".join(turns_of(each)[1].split()[:25]) for each in own["longform"][:8]]
    yield Case("wrapped", _wrapped(ours, notes[:1]), heap("roleplay", hidden=hidden))
    yield Case("wrapped", _wrapped(ours, notes), heap("roleplay", hidden=hidden))
    yield Case("wrapped", ours, heap("roleplay", hidden=_wrapped(hidden, notes[:2])))
    yield Case("wrapped", _wrapped(ours, ["Speaker:"]), heap("roleplay", hidden=hidden))

    openings = [_talk(turns_of(each)[:6]) for each in own["support"]]
    yield Case("longer", openings, heap("support", hidden=rest["support"][:HIDDEN]))

    mixed = [*own["tutor"][:130], *ours[:20]]
    yield Case("rare", mixed, heap("tutor", "roleplay", common=rest["tutor"], hidden=hidden[:100]))
    scraps = [[" ".join(t.split()[:3]) for t in turns_of(each)[2:4]] for each in rest["support"]]
    yield Case("scraps", own["support"], heap("support", hidden=[*map(_talk, scraps)]))

    for name in ("self_dialogue", "tutor"):
        yield Case("same", own[name], heap(name, hidden=rest[name][:HIDDEN]))
    yield Case("across", own["tutor"], heap("tutor"), "gsm8k")


def _junk(talks: list[list[str]], copied: Turns) -> Iterator[Turns]:
    """PLANTED of each kind, from conversations of one exchange."""
    rng = random.Random(0)
    for at in range(PLANTED):
        swapped, other, cut, shuffled, looped, echoed, garbled = talks[7 * at : 7 * at + 7]
        yield swapped[0], other[1]
        yield cut[0], " ".join(cut[1].split()[: len(cut[1].split()) * 2 // 3])
        yield shuffled[0], " ".join(rng.sample(words := shuffled[1].split(), len(words)))
        yield looped[0], looped[1][:60] * 10
        yield echoed[0], echoed[0]
        yield garbled[0], garbled[1].replace("a", "Ã©", 6)
        yield copied[0], f"{copied[1]} Ticket {at}."


def _wrapped(conversations: Conversations, wrappers: list[str]) -> Conversations:
    pairs = zip(conversations, cycle(wrappers))
    return [_talk([f"{wrapper}\n{turn}" for turn in turns_of(each)]) for each, wrapper in pairs]


def _talk(turns: Turns) -> Conversation:
    return Conversation([*map(Message, cycle(["user", "assistant"]), turns)])

"""Junk: what makes a conversation unfit to learn from, however like the user's it is."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from ray_amcl.copies.shingles import letters, plain
from ray_amcl.reading.texts import Exchanges

# These are judgements, checked for false alarms on the 16 corpora of `benchmarks.finding`.
USUAL = 0.05  # where this share of the user's conversations has a mark of junk, it is their style
CANNED = 5  # a reply is canned if it follows this many unrelated prompts

_PLACEHOLDERS = "n/?a|null|nan|undefined|todo|deleted|removed|object object"
_BLANK = re.compile(rf"[\W_]*+({_PLACEHOLDERS})?\W*+", re.IGNORECASE)
_GARBLED = re.compile(r"\ufffd|[\x00-\x08\x0e-\x1a]|Ã[\x80-\xbf]|â€")


def _is_blank(exchanges: Exchanges) -> bool:
    """Half of the replies must be blank, since small talk has a ":)" or a "..." now and then."""
    blanks = sum(bool(_BLANK.fullmatch(reply)) for _, reply in exchanges)
    return blanks >= max(len(exchanges) / 2, 1)


def _is_garbled(exchanges: Exchanges) -> bool:
    return any(len(_GARBLED.findall(reply)) > max(1, len(reply) / 200) for _, reply in exchanges)


def _echoes(exchanges: Exchanges) -> bool:
    return any(len(reply) > 20 and reply.lower() == turn.lower() for turn, reply in exchanges)


def _loops(exchanges: Exchanges) -> bool:
    """By compression: zlib packs prose to about half its size, and a loop to far less."""
    replies = [reply for _, reply in exchanges]
    if len(replies) > 2 and len(set(replies)) == 1:
        return True
    texts = (" ".join(reply.split()).encode(errors="replace") for reply in replies)
    return any(
        len(text) > 40 and len(zlib.compress(text, 1)) < 20 + len(text) / 7 for text in texts
    )


MARKS: dict[str, Callable[[Exchanges], bool]] = {
    "conversations with blank replies": _is_blank,
    "conversations with garbled text": _is_garbled,
    "conversations with a reply that only repeats its prompt": _echoes,
    "conversations with a reply that goes round in circles": _loops,
}


def junk(own: Sequence[Exchanges], candidates: Sequence[Exchanges]) -> dict[str, np.ndarray]:
    """For each mark of junk that the user's conversations lack, which candidates have it."""
    marks = {name: has for name, has in MARKS.items() if np.mean([*map(has, own)]) < USUAL}
    found = {name: np.array([*map(has, candidates)], bool) for name, has in marks.items()}
    if _is_canned(own).mean() < USUAL:
        found["conversations with the same reply as many others"] = _is_canned(candidates)
    return found


def _is_canned(conversations: Sequence[Exchanges]) -> np.ndarray:
    """[conversations] The same reply follows unrelated prompts, as a refusal or an error does."""
    replies = [letters(plain(" ".join(reply for _, reply in each))) for each in conversations]
    prompts = [frozenset(plain(each[0][0]).split() if each else ()) for each in conversations]
    first: dict[bytes, frozenset[bytes]] = {}
    others: Counter[bytes] = Counter()
    for reply, prompt in zip(replies, prompts, strict=True):
        known = first.setdefault(reply, prompt)
        others[reply] += 2 * len(known & prompt) < len(known | prompt)
    return np.array([len(reply) > 0 and others[reply] >= CANNED - 1 for reply in replies], bool)

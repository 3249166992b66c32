"""What makes a conversation unfit to learn from, however like the user's it is."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.selection.runs import letters, plain
from ray_amcl.selection.space import Space
from ray_amcl.selection.texts import Exchange

Exchanges = Sequence[Exchange]

USUAL = 0.05  # where this share of the user's conversations has a mark of junk, it is their style
CANNED = 5  # conversations that have the same replies and no others

_PLACEHOLDERS = "n/?a|null|nan|undefined|todo|deleted|removed|object object"
_BLANK = re.compile(rf"[\W_]*+({_PLACEHOLDERS})?\W*+", re.IGNORECASE)
_GARBLED = re.compile(r"\ufffd|[\x00-\x08\x0e-\x1a]|Ã[\x80-\xbf]|â€")


def _is_blank(exchanges: Exchanges) -> bool:
    """Small talk has a ":)" or a "..." now and then."""
    blanks = sum(bool(_BLANK.fullmatch(reply)) for _, reply in exchanges)
    return blanks >= max(len(exchanges) / 2, 1)


def _is_garbled(exchanges: Exchanges) -> bool:
    return any(len(_GARBLED.findall(reply)) > max(1, len(reply) / 200) for _, reply in exchanges)


def _echoes(exchanges: Exchanges) -> bool:
    return any(len(reply) > 20 and reply.lower() == turn.lower() for turn, reply in exchanges)


def _loops(exchanges: Exchanges) -> bool:
    """Prose packs to about half its size, and a loop to next to nothing."""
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
    """Each mark of junk that the user's conversations lack, to the candidates [bool] with it."""
    marks = {name: has for name, has in MARKS.items() if np.mean([*map(has, own)]) < USUAL}
    found = {name: np.array([*map(has, candidates)], bool) for name, has in marks.items()}
    if _is_canned(own).mean() < USUAL:
        found["conversations with the same reply as many others"] = _is_canned(candidates)
    return found


def _is_canned(conversations: Sequence[Exchanges]) -> np.ndarray:
    """As a refusal, an error or an advertisement is: the same after prompts that differ."""
    replies = [letters(plain(" ".join(reply for _, reply in each))) for each in conversations]
    prompts = [frozenset(plain(each[0][0]).split() if each else ()) for each in conversations]
    first: dict[bytes, frozenset[bytes]] = {}
    others: Counter[bytes] = Counter()
    for reply, prompt in zip(replies, prompts, strict=True):
        known = first.setdefault(reply, prompt)
        others[reply] += 2 * len(known & prompt) < len(known | prompt)
    return np.array([len(reply) > 0 and others[reply] >= CANNED - 1 for reply in replies], bool)


def sides(space: Space, conversations: Sequence[Exchanges]) -> tuple[csr_array, csr_array]:
    """[conversations, COLUMNS] What each one's prompts are about, and what its replies are."""
    prompts, replies = (
        space.directions(["\n".join(exchange[side] for exchange in each) for each in conversations])
        for side in (0, 1)
    )
    return prompts, replies


def coherence(prompts: csr_array, replies: csr_array) -> np.ndarray:
    """[conversations] The cosine of the two `sides`. It is infinite where one has no words."""
    is_whole = (np.diff(prompts.indptr) > 0) & (np.diff(replies.indptr) > 0)
    return np.where(is_whole, (prompts * replies).sum(1), np.inf)


def mismatched(prompts: csr_array, replies: csr_array, found: np.ndarray) -> np.ndarray:
    """[found] Which `coherence` is that of a reply to some other prompt.

    The `sides` are of own conversations of one kind. They show what real replies share with their
    prompts, and, once swapped, what false ones do. The bar is where the most more candidates fall
    under it than real ones would, so a clean heap loses next to nothing, and nor does small talk,
    whose real replies share as little as false ones.
    """
    real, count = np.sort(coherence(prompts, replies)), prompts.shape[0]
    turns = (np.roll(np.arange(count), step) for step in range(1, min(count, 6)))
    false = np.concatenate([coherence(prompts, replies[each]) for each in turns])
    bars = np.sort(found[found <= np.quantile(false, 0.98, method="lower")])
    share_of_real = (np.searchsorted(real, bars, "right") + 0.1) / count
    gains = np.searchsorted(bars, bars, "right") - 3 * share_of_real * len(found)
    gains[(share_of_real > 0.15) | np.isinf(bars)] = 0
    return found <= (bars[gains.argmax()] if gains.max(initial=0) > 0 else -np.inf)

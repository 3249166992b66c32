"""Replies that answer some other prompt, known by how few of their words are about this one."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.selection.space import Space, unit
from ray_amcl.selection.terms import COLUMNS, counts_of
from ray_amcl.selection.texts import Exchanges

STEM = 5  # letters, so that "detect" answers "detective"
BANDS = 2, 4, 8  # exchanges, at which a band of lengths begins
LOSS = 2  # the cost of dropping a real conversation, in false ones kept
ENOUGH = 50  # real ones, to know the least that they share
MOST_LOST = 0.1  # of the real ones

# From the coherence of the doubtful and of the real, and the count of all candidates, to the false.
Test = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


class Mismatches:
    """The user's conversations show what real replies share with their prompts, and, once their
    replies are swapped, what false ones do."""

    def __init__(self, own: Sequence[Exchanges], space: Space) -> None:
        self._space = space
        prompts, replies = self._stems(own)
        holders = np.bincount((prompts + replies).indices, minlength=COLUMNS)
        self._rarity = np.log((2 + len(own)) / (1 + holders.clip(1))).astype(np.float32)

    def coherence(self, conversations: Sequence[Exchanges]) -> np.ndarray:
        """[conversations] The cosine of its prompts with its replies, or infinity without both."""
        return _cosines(*map(self._directions, self._stems(conversations)))

    def among(self, own: Sequence[Exchanges], candidates: Sequence[Exchanges]) -> np.ndarray:
        """[candidates] Which have false replies, where they are of the same kind as `own`."""
        return self._judged(own, candidates, (_too_many, _unheard_of))

    def plain(self, own: Sequence[Exchanges], candidates: Sequence[Exchanges]) -> np.ndarray:
        """[candidates] Which have false replies by the measure of every kind in `own`."""
        return self._judged(own, candidates, (_unheard_of,))

    def _judged(
        self, own: Sequence[Exchanges], candidates: Sequence[Exchanges], tests: Sequence[Test]
    ) -> np.ndarray:
        """More turns share more words, so each is compared with as many turns of the user's."""
        found, is_false = self.coherence(candidates), np.zeros(len(candidates), bool)
        lengths = np.array([*map(len, candidates)], int)
        bands = np.digitize(lengths, BANDS)
        for band in np.unique(bands):
            turns = int(np.median(lengths[bands == band]))
            real, highest_false = self._yardsticks([each[:turns] for each in own])
            doubtful = np.flatnonzero((bands == band) & (found <= highest_false) & (found < np.inf))
            for test in tests:
                is_false[doubtful] |= test(found[doubtful], real, int((bands == band).sum()))
        return is_false

    def _yardsticks(self, own: Sequence[Exchanges]) -> tuple[np.ndarray, float]:
        """[own] Their `coherence`, in order; and about the most that swapped replies have."""
        (prompts, replies), count = map(self._directions, self._stems(own)), len(own)
        turns = (np.roll(np.arange(count), step) for step in range(1, min(count, 6)))
        false = np.concatenate([_cosines(prompts, replies[each]) for each in turns])
        return np.sort(_cosines(prompts, replies)), float(np.quantile(false, 0.99, method="lower"))

    def _stems(self, conversations: Sequence[Exchanges]) -> list[csr_array]:
        """[conversations, COLUMNS] Of the prompts, and of the replies."""
        sides = (["\n".join(e[side] for e in each) for each in conversations] for side in (0, 1))
        return [counts_of(self._space.words(texts, STEM)) for texts in sides]

    def _directions(self, counts: csr_array) -> csr_array:
        counts.data = np.sqrt(counts.data) * self._rarity[counts.indices]
        return unit(counts)


def _too_many(found: np.ndarray, real: np.ndarray, candidates: int) -> np.ndarray:
    """Those under a bar, which is where many more fall under it than real ones would.

    So a clean heap loses next to nothing, and nor does small talk, whose real replies share as
    little as false ones.
    """
    bars = np.sort(found)
    share_lost = (np.searchsorted(real, bars, "right") + 0.5) / len(real)
    lost = share_lost * candidates
    gains = np.searchsorted(bars, bars, "right") - LOSS * lost
    is_luck = gains < 3 + 2 * np.sqrt(lost)
    gains[is_luck | (share_lost > MOST_LOST)] = 0
    return found <= (bars[gains.argmax()] if gains.any() else -np.inf)


def _unheard_of(found: np.ndarray, real: np.ndarray, candidates: int) -> np.ndarray:
    """However few they are, those that share far less than any real one does."""
    return (found < min(real[0] / 2, 1)) & (len(real) >= ENOUGH)


def _cosines(prompts: csr_array, replies: csr_array) -> np.ndarray:
    is_whole = (np.diff(prompts.indptr) > 0) & (np.diff(replies.indptr) > 0)
    return np.where(is_whole, (prompts * replies).sum(1), np.inf)

"""Replies that answer some other prompt, known by how few of their words are about this one."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.selection.space import Space, unit
from ray_amcl.selection.terms import COLUMNS, counts_of
from ray_amcl.selection.texts import Exchanges

STEM = 5  # letters, so that "detect" answers "detective"
LOSS = 2  # the cost of dropping a real conversation, in false ones kept
MOST_LOST = 0.1  # of the real ones


class Mismatches:
    """The user's conversations show what real replies share with their prompts, and, once their
    replies are swapped, what false ones do."""

    def __init__(self, own: Sequence[Exchanges], space: Space) -> None:
        self._space = space
        sides = self._stems(own)
        holders = np.bincount((sides[0] + sides[1]).indices, minlength=COLUMNS)
        self._rarity = np.log((2 + len(own)) / (1 + holders)).astype(np.float32)
        self._prompts, self._replies = map(self._directions, sides)

    def coherence(self, conversations: Sequence[Exchanges]) -> np.ndarray:
        """[conversations] The cosine of its prompts with its replies, or infinity without both."""
        return _cosines(*map(self._directions, self._stems(conversations)))

    def among(self, found: np.ndarray, kind: np.ndarray) -> np.ndarray:
        """[found] Which `coherence` is a false one, of conversations like these [own] of the user.

        The bar is where many more fall under it than real ones would. So a clean heap loses next
        to nothing, and nor does small talk, whose real replies share as little as false ones.
        """
        prompts, replies, count = self._prompts[kind], self._replies[kind], int(kind.sum())
        real = np.sort(_cosines(prompts, replies))
        turns = (np.roll(np.arange(count), step) for step in range(1, min(count, 6)))
        false = np.concatenate([_cosines(prompts, replies[each]) for each in turns])
        bars = np.sort(found[found <= np.quantile(false, 0.99, method="lower")])
        share_lost = (np.searchsorted(real, bars, "right") + 0.5) / count
        lost = share_lost * len(found)
        gains = np.searchsorted(bars, bars, "right") - LOSS * lost
        # The first two leave what luck could explain, and what real replies do too often.
        gains[(gains < 2 * np.sqrt(lost)) | (share_lost > MOST_LOST) | np.isinf(bars)] = 0
        return found <= (bars[gains.argmax()] if gains.any() else -np.inf)

    def _stems(self, conversations: Sequence[Exchanges]) -> list[csr_array]:
        """[conversations, COLUMNS] Of the prompts, and of the replies."""
        sides = (["\n".join(e[side] for e in each) for each in conversations] for side in (0, 1))
        return [counts_of(self._space.words(texts, STEM)) for texts in sides]

    def _directions(self, counts: csr_array) -> csr_array:
        counts.data = np.sqrt(counts.data) * self._rarity[counts.indices]
        return unit(counts)


def _cosines(prompts: csr_array, replies: csr_array) -> np.ndarray:
    is_whole = (np.diff(prompts.indptr) > 0) & (np.diff(replies.indptr) > 0)
    return np.where(is_whole, (prompts * replies).sum(1), np.inf)

"""Which of the user's conversations have a match among some others, by TF-IDF cosines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.words.terms import COLUMNS, counts_of, inner_products, phrases_of, unit, words_of

# Chosen on public corpora with a subject taken out of the heap, as in this file's tests. With more
# neighbours a small subject goes unnoticed, and with a higher bar a thin heap seems full of gaps.
NEIGHBOURS = 3
NEAR_ENOUGH = 0.7
BATCH = 2000  # texts whose cosines are held at once


class Nearest(NamedTuple):
    own: np.ndarray  # [texts] the nearest of the user's to each text
    text: np.ndarray  # [own] the nearest text to each of the user's
    cosine: np.ndarray  # [own] with that text


class Matches:
    """The IDF is of the user's texts alone, so a further text never takes a match away."""

    def __init__(self, own: Sequence[str]) -> None:
        holders = np.bincount(_counts(own).indices, minlength=COLUMNS)
        self._idf = np.log((1 + len(own)) / (1 + holders)).astype(np.float32)
        self._own = self._vectors(own)

    def nearest(self, texts: Sequence[str]) -> Nearest:
        count = self._own.shape[0]
        found = Nearest(np.zeros(len(texts), int), np.zeros(count, int), np.zeros(count))
        for at in range(0, len(texts), BATCH):
            cosines = inner_products(self._vectors(texts[at : at + BATCH]), self._own)
            found.own[at : at + BATCH] = cosines.argmax(1)
            is_nearer = cosines.max(0) > found.cosine
            found.text[is_nearer] = at + cosines.argmax(0)[is_nearer]
            found.cosine[is_nearer] = cosines.max(0)[is_nearer]
        return found

    def unmatched(self, nearest: Nearest) -> np.ndarray:
        """Those that are much farther from every text than from others of the user's, worst first.

        One cosine is noisy, so each conversation is judged together with its nearest neighbours.
        """
        among = inner_products(self._own, self._own)
        np.fill_diagonal(among, -1)
        # More conversations lie closer together, which must not raise the bar.
        neighbours = np.argsort(-among, 1)[:, : max(NEIGHBOURS, len(among) // 100)]
        usual = np.take_along_axis(among, neighbours, 1).mean(1)
        alone = (nearest.cosine / usual.clip(1e-6)).clip(max=1)
        together = (alone + alone[neighbours[:, :NEIGHBOURS]].sum(1)) / (1 + NEIGHBOURS)
        order = np.argsort(together, kind="stable")
        return order[(together[order] < NEAR_ENOUGH) & (alone[order] < 1)]

    def _vectors(self, texts: Sequence[str]) -> csr_array:
        counts = _counts(texts)
        counts.data = np.sqrt(counts.data * self._idf[counts.indices])
        return unit(counts)


def _counts(texts: Sequence[str]) -> csr_array:
    words = words_of(texts)
    return counts_of(words, phrases_of(words, 2))

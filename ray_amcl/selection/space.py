"""Texts as vectors in which neither a template nor a length counts."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.ragged import Ragged
from ray_amcl.selection.method import Conversations
from ray_amcl.selection.templates import templates_of, without
from ray_amcl.selection.terms import COLUMNS, counts_of, phrases_of, words_of
from ray_amcl.selection.texts import text_of, turns_of

WINDOW = 128  # words. A text is the mean of its windows, so a long one scores as its parts do
# Against the length of the user's long texts, how much of any is read; against that of their short
# ones, down to where a text is made up for having fewer words to score with.
LONGEST, SHORTEST = 1.5, 0.25


class Space:
    """TF-IDF of words and pairs of words, with the square root of both factors."""

    def __init__(
        self,
        own: Conversations,
        sample: Conversations,
        best: Conversations = (),
        wrappers: bool = True,
    ) -> None:
        """`best` is the top of the shortlist, which may have a template of its own."""
        turns = [[*map(turns_of, each)] for each in (own, sample, best)]
        self.templates = templates_of(turns[0], turns[1], turns[2], wrappers)
        words = self.words([*map(text_of, (*own, *sample))])
        lengths = words.lengths[: len(own)]
        self._short = float(np.clip(np.quantile(lengths, 0.1), 1, WINDOW))
        self._longest = int(LONGEST * np.quantile(lengths, 0.9)) + 1
        holders = np.bincount(counts_of(words, phrases_of(words, 2)).indices, minlength=COLUMNS)
        self.rarity = (1 + np.log((1 + len(words)) / (1 + holders))).astype(np.float32)

    def words(self, texts: Sequence[str], stem: int | None = None) -> Ragged:
        """[texts] Less the words of the templates."""
        words = words_of(texts, stem)
        if not self.templates:
            return words
        return without(words_of(texts) if stem else words, self.templates, words)

    def vectors(self, texts: Sequence[str]) -> csr_array:
        """[texts, COLUMNS]"""
        windows, means = self._windows(texts)
        windows.data *= np.sqrt(self.rarity[windows.indices])
        return means @ windows

    def products(self, texts: Sequence[str], weights: np.ndarray) -> np.ndarray:
        """[texts] `vectors(texts) @ w`, faster, where `weights` is `w * sqrt(rarity)`."""
        windows, means = self._windows(texts)
        return means @ (windows @ weights)

    def topics(self, texts: Sequence[str]) -> csr_array:
        """[texts, COLUMNS] Whole, of length 1 and heavier on rare terms: to compare two."""
        words = self.words(texts)
        counts = counts_of(words, phrases_of(words, 2))
        counts.data = np.sqrt(counts.data) * self.rarity[counts.indices]
        return unit(counts)

    def is_known(self, holders: int) -> np.ndarray:
        """[COLUMNS] Whether at least so many of the own texts and the sample have the term."""
        return self.rarity < self.rarity.max() - np.log(holders + 0.5)

    def _windows(self, texts: Sequence[str]) -> tuple[csr_array, csr_array]:
        """Roots of counts [windows, COLUMNS], and their weights in texts [texts, windows]."""
        words = self.words(texts)
        if words.lengths.max(initial=0) > self._longest:
            words = words.head(self._longest)
        parts = np.maximum(1, (words.lengths + WINDOW // 2) // WINDOW)
        each = Ragged.from_lengths(np.arange(parts.sum()), parts)
        text = each.rows
        starts = words.offsets[text] + words.lengths[text] * each.positions // parts[text]
        words = Ragged(words.values, np.append(starts, len(words.values)))
        counts = counts_of(words, phrases_of(words, 2))
        norms = np.sqrt(np.maximum(counts @ self.rarity, 1))
        norms *= np.sqrt(np.clip(words.lengths / self._short, SHORTEST, 1))
        np.sqrt(counts.data, out=counts.data)
        shares = (1 / (norms * parts[text])).astype(np.float32)
        return counts, csr_array((shares, each.values, each.offsets), (len(texts), len(text)))


def unit(rows: csr_array) -> csr_array:
    """Each row at length 1, unless it is empty."""
    norms = np.sqrt((rows * rows).sum(1)).clip(1e-9)
    scaled = rows.data / np.repeat(norms, np.diff(rows.indptr))
    return csr_array((scaled, rows.indices, rows.indptr), rows.shape)


def inner_products(rows: csr_array, others: csr_array) -> np.ndarray:
    """[rows, others] The few columns that most rows have are far quicker as dense arrays."""
    holders = [np.bincount(each.indices, minlength=COLUMNS) for each in (rows, others)]
    work = holders[0] * holders[1]
    is_common = work > rows.shape[0] * others.shape[0] / 1000
    common, rare = np.flatnonzero(is_common), np.flatnonzero(~is_common & (work > 0))
    dense = rows[:, common].toarray() @ others[:, common].toarray().T
    return dense + (rows[:, rare] @ others[:, rare].T).toarray()

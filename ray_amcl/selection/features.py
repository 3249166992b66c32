"""TF-IDF features, made so that neither a template nor a text's length changes a score."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.ragged import Ragged
from ray_amcl.selection.method import Conversations
from ray_amcl.selection.templates import templates_of, without
from ray_amcl.selection.terms import COLUMNS, counts_of, phrases_of, words_of
from ray_amcl.selection.texts import text_of, turns_of

# These were tuned with the rest of the method, as `likeness.py` says.
WINDOW = 128  # words. A text is the mean of its windows, so a long one scores as its parts do
LONGEST = 1.5  # a text is read up to this many times the 90th percentile of the user's lengths
# A text below their 10th percentile has fewer terms to score with, so its vector is scaled up by
# the square root of the ratio of lengths. That ratio counts as no less than this.
SHORTEST = 0.25


class Features:
    """Hashed words and bigrams, weighted by the square roots of their counts and of their IDF."""

    def __init__(
        self,
        own: Conversations,
        sample: Conversations,
        best: Conversations = (),
        wrappers: bool = True,
    ) -> None:
        """`best` is the top of the shortlist. Without `wrappers`, only the commonest templates are
        cut, so that what mass duplicates share stays in."""
        turns = [[*map(turns_of, each)] for each in (own, sample, best)]
        self.templates = templates_of(turns[0], turns[1], turns[2], wrappers)
        words = self.words([*map(text_of, (*own, *sample))])
        lengths = words.lengths[: len(own)]
        self._short = float(np.clip(np.quantile(lengths, 0.1), 1, WINDOW))
        self._longest = int(LONGEST * np.quantile(lengths, 0.9)) + 1
        holders = np.bincount(counts_of(words, phrases_of(words, 2)).indices, minlength=COLUMNS)
        self.idf = (1 + np.log((1 + len(words)) / (1 + holders))).astype(np.float32)

    def words(self, texts: Sequence[str], stem: int | None = None) -> Ragged:
        """[texts] Their words, without those of the templates."""
        words = words_of(texts, stem)
        if not self.templates:
            return words
        return without(words_of(texts) if stem else words, self.templates, words)

    def vectors(self, texts: Sequence[str]) -> csr_array:
        """[texts, COLUMNS]"""
        windows, means = self._windows(texts)
        windows.data *= np.sqrt(self.idf[windows.indices])
        return means @ windows

    def products(self, texts: Sequence[str], weights: np.ndarray) -> np.ndarray:
        """[texts] `vectors(texts) @ w`, faster, where `weights` is `w * sqrt(idf)`."""
        windows, means = self._windows(texts)
        return means @ (windows @ weights)

    def topics(self, texts: Sequence[str]) -> csr_array:
        """[texts, COLUMNS] Unit vectors of whole texts with the full IDF, for cosines."""
        words = self.words(texts)
        counts = counts_of(words, phrases_of(words, 2))
        counts.data = np.sqrt(counts.data) * self.idf[counts.indices]
        return unit(counts)

    def is_known(self, holders: int) -> np.ndarray:
        """[COLUMNS] Whether at least so many of the own texts and the sample have the term."""
        return self.idf < self.idf.max() - np.log(holders + 0.5)

    def _windows(self, texts: Sequence[str]) -> tuple[csr_array, csr_array]:
        """Square roots of counts [windows, COLUMNS], and what averages them [texts, windows]."""
        words = self.words(texts)
        if words.lengths.max(initial=0) > self._longest:
            words = words.head(self._longest)
        parts = np.maximum(1, (words.lengths + WINDOW // 2) // WINDOW)
        each = Ragged.from_lengths(np.arange(parts.sum()), parts)
        text = each.rows
        starts = words.offsets[text] + words.lengths[text] * each.positions // parts[text]
        words = Ragged(words.values, np.append(starts, len(words.values)))
        counts = counts_of(words, phrases_of(words, 2))
        norms = np.sqrt(np.maximum(counts @ self.idf, 1))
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

"""What n-grams say of replies alone: how varied they are, and how surprising."""

import numpy as np

from ray_amcl.ragged import Ragged

ID_BITS = 31  # ids are non-negative int32, so two fit in one int64


def number_ngrams(sentences: Ragged, orders: int) -> list[Ragged]:
    """For n = 1 to `orders`, each sentence's n-grams as ids that are equal where they are."""
    numbered = [sentences]
    while len(numbered) < orders:
        # An n-gram is the same thing as two neighbouring (n - 1)-grams.
        keys = _neighbours(numbered[-1])
        numbered.append(keys.with_values(np.unique(keys.values, return_inverse=True)[1]))
    return numbered


def distinct_share(ngrams: Ragged) -> float:
    """Dist-n (Li et al. 2016): distinct n-grams over all n-grams, of all rows together."""
    return int(np.count_nonzero(np.bincount(ngrams.values))) / max(len(ngrams.values), 1)


def distinct_shares(ngrams: Ragged) -> np.ndarray:
    """[rows that have an n-gram] The same ratio within each row.

    Cai et al.'s code scores the other rows 1, so that one word earns a perfect `intra_2`.
    """
    keys = np.sort(ngrams.rows << ID_BITS | ngrams.values)
    first = np.diff(keys, prepend=-1) != 0
    return _per_ngram(np.bincount(keys[first] >> ID_BITS, minlength=len(ngrams)), ngrams)


class Surprisal:
    """The information in unigrams and bigrams, under their frequencies in training text."""

    def __init__(self, training: Ragged) -> None:
        self._tables = {n: _frequencies(_keys(training, n).values) for n in (1, 2)}

    def ceiling(self, n: int) -> float:
        """The bits of an n-gram that was seen once, which no entropy exceeds."""
        return float(self._tables[n][1][-1])

    def entropies(self, sentences: Ragged, n: int) -> np.ndarray:
        """[sentences that have an n-gram] Mean -log2 p (Serban et al. 2017)."""
        seen, bits = self._tables[n]
        ngrams = _keys(sentences, n)
        # Looking up each distinct key once, in order, keeps the search in the cache.
        wanted, which = np.unique(ngrams.values, return_inverse=True)
        place = np.searchsorted(seen, wanted)
        found = np.where(seen[place] == wanted, bits[place], self.ceiling(n))
        return _per_ngram(np.bincount(ngrams.rows, found[which], len(ngrams)), ngrams)


def _frequencies(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distinct keys in order, and their bits. A last entry stands for every unseen key.

    That counts as seen once: at Cai et al.'s 0 bits, the most surprising would score lowest.
    """
    seen, counts = np.unique(keys, return_counts=True)
    bits = np.log2(max(len(keys), 1) / np.append(counts, 1))
    return np.append(seen, np.iinfo(np.int64).max), bits


def _keys(sentences: Ragged, n: int) -> Ragged:
    """Unigrams or bigrams as integers that mean the same from one call to the next."""
    return sentences if n == 1 else _neighbours(sentences)


def _neighbours(ids: Ragged) -> Ragged:
    """Each id packed with the next one in its row."""
    keys = ids.values.astype(np.int64) << ID_BITS
    keys[:-1] |= ids.values[1:]
    has_next = np.ones(len(keys), bool)
    has_next[ids.offsets[1:][ids.lengths > 0] - 1] = False
    return Ragged.from_lengths(keys[has_next], np.maximum(ids.lengths - 1, 0))


def _per_ngram(sums: np.ndarray, ngrams: Ragged) -> np.ndarray:
    lengths = ngrams.lengths
    return sums[lengths > 0] / lengths[lengths > 0]

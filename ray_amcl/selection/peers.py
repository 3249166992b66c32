"""The usual ways of choosing, to compare ours with. None of them can tell how much to keep."""

from hashlib import blake2b

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.cache import digest
from ray_amcl.reading.texts import text_of
from ray_amcl.selection.method import Conversations, Review, SelectionMethod
from ray_amcl.words.bm25 import K1, term_weights
from ray_amcl.words.terms import COLUMNS, counts_of, phrases_of, words_of


class Random(SelectionMethod):
    def __init__(self, own: Conversations, sample: Conversations, seed: int) -> None:
        self.key = digest("random", str(seed))

    def score(self, conversations: Conversations) -> np.ndarray:
        """By a hash, so that the order of the files changes nothing."""
        salted = (f"{self.key}{text_of(each)}".encode(errors="replace") for each in conversations)
        hashes = b"".join(blake2b(each, digest_size=8).digest() for each in salted)
        return np.frombuffer(hashes, "<u8") / 2.0**64


class DSIR(SelectionMethod):
    """Xie et al. (2023): the log ratio of two bags of hashed words and pairs, taking the top."""

    BUCKETS = 10_000

    def __init__(self, own: Conversations, sample: Conversations, seed: int) -> None:
        self._ratios = self._log_shares(own) - self._log_shares(sample)  # [BUCKETS]
        self.key = digest("dsir", self._ratios)

    def score(self, conversations: Conversations) -> np.ndarray:
        return self._counts(conversations) @ self._ratios

    def _log_shares(self, conversations: Conversations) -> np.ndarray:
        counts = self._counts(conversations).sum(0, dtype=float)
        return np.log(counts / max(counts.sum(), 1) + 1e-8)

    def _counts(self, conversations: Conversations) -> csr_array:
        words = words_of([*map(text_of, conversations)])
        counts = counts_of(words, phrases_of(words, 2))
        buckets = counts.indices % self.BUCKETS
        return csr_array((counts.data, buckets, counts.indptr), (len(words), self.BUCKETS))


class BM25(SelectionMethod):
    """Each of the user's conversations is a query, and in turn takes its best remaining match.

    The IDF is Lucene's, which is never negative, and comes from the sample of the heap.
    """

    def __init__(self, own: Conversations, sample: Conversations, seed: int) -> None:
        heap, queries = self._counts(sample), self._counts(own)
        holders = np.bincount(heap.indices, minlength=COLUMNS)[queries.indices]
        queries.data *= np.log1p((len(sample) - holders + 0.5) / (holders + 0.5))
        self._usual_length = max(float(heap.sum()) / len(sample), 1)
        self._queries = queries.T.tocsr()  # [COLUMNS, own]
        # A long query scores higher with every text, so the scan divides by its 99th percentile.
        self._usual_best = np.quantile(self._matches(sample), 0.99, axis=0).clip(K1 + 1)
        self.key = digest("bm25", queries.data, queries.indices, self._usual_best)

    def score(self, conversations: Conversations) -> np.ndarray:
        return (self._matches(conversations) / self._usual_best).max(1)

    def review(self, own: Conversations, sample: Conversations, shortlist: Conversations) -> Review:
        return Review(in_turns(self._matches(shortlist)))

    def _matches(self, conversations: Conversations) -> np.ndarray:
        """[conversations, own]"""
        weights = term_weights(self._counts(conversations), self._usual_length)
        return (weights @ self._queries).toarray()

    @staticmethod
    def _counts(conversations: Conversations) -> csr_array:
        return counts_of(words_of([*map(text_of, conversations)]))


def in_turns(matches: np.ndarray, picks: int | None = None) -> np.ndarray:
    """[candidates] Scores from a round-robin draft over `matches` [candidates, own].

    Each of the own in turn takes its best remaining candidate, and earlier picks score higher.
    """
    left, scores = matches.T.astype(np.float32, order="C"), np.full(len(matches), -np.inf)
    for turn in range(picks or len(matches)):
        best = left[turn % len(left)].argmax()
        scores[best], left[:, best] = -turn, -np.inf
    return scores

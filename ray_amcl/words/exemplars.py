"""Lei et al.'s exemplars: the training pairs whose last turns best match a pair's own, by BM25.

`BM25Okapi.get_scores` walks the whole corpus in Python for each word of each query. Here a block
of queries is scored roughly, in float32, against every document. The few documents that could
be among the best are then scored exactly as `get_scores` would, so ties fall the same way.
"""

import numpy as np
from rank_bm25 import BM25Okapi
from scipy.linalg.blas import sgemm
from scipy.sparse import csr_array

from ray_amcl.corpus.copies import copy_ids
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.ragged import Ragged
from ray_amcl.words.bm25 import K1, B, term_weights
from ray_amcl.words.tokeniser import is_punctuation

NO_EXEMPLAR = -1
LEAST_IDF = 0.01
NEAR_COPY = 0.6

BLOCK_CELLS = 2**22  # queries × documents scored at once; a block also has a fixed cost
DENSE_WORDS = 12  # the commonest words, for which a dense product beats walking the postings
FOLD = 64  # documents that share one maximum in the search for the best


def find_exemplars(corpus: Corpus, count: int, *, near_copies: bool = True) -> np.ndarray:
    """[training pairs, count] int32 indices of training pairs, best first, then NO_EXEMPLAR.

    A match has a positive score, and of equal scores the lower index wins. A pair's own dialogue
    and its copies are left out, since they would hand the model its answer. Without `near_copies`,
    so are the pairs whose response is nearly its own.
    """
    exemplars = np.full((len(corpus.train), count), NO_EXEMPLAR, np.int32)
    if count == 0 or len((documents := search_terms(corpus)).values) == 0:
        return exemplars
    index = _Index(_weights(documents, len(corpus.words)))
    groups = [_group(labels) for labels in (corpus.train.dialogue, copy_ids(corpus.train))]

    def search(pairs: np.ndarray, depth: int) -> np.ndarray:
        kin = [(group_of[pairs], members) for group_of, members in groups]
        return index.best(documents.take(pairs), depth, kin)

    wanting = np.arange(len(exemplars))
    if near_copies:
        return search(wanting, count)

    depth = 2 * count
    while len(wanting):
        found = search(wanting, depth)
        kept = (found != NO_EXEMPLAR) & ~_are_near_copies(corpus, wanting, found)
        best = Ragged.from_lengths(found[kept], kept.sum(axis=1)).head(count)
        exemplars[wanting[best.rows], best.positions] = best.values
        wanting = wanting[(best.lengths < count) & (found[:, -1] != NO_EXEMPLAR)]
        depth *= 4
    return exemplars


def near_copy_share(corpus: Corpus, exemplars: np.ndarray) -> float:
    """Of the `exemplars` that were found, those whose response is nearly their pair's own."""
    copies = _are_near_copies(corpus, np.arange(len(exemplars)), exemplars)
    return float(copies.sum() / max(np.count_nonzero(exemplars != NO_EXEMPLAR), 1))


def _are_near_copies(corpus: Corpus, pairs: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    """[pairs, count] Whether two responses share NEAR_COPY of the distinct words in either."""
    responses = _without_punctuation(corpus.train.response_words, corpus)
    has = _word_counts(responses, len(corpus.words)).minimum(1)  # [training pairs, words]
    own, sizes = has[pairs], np.diff(has.indptr)
    shared = np.stack([own.multiply(has[others]).sum(axis=1) for others in exemplars.T], axis=1)
    either = sizes[pairs, None] + sizes[exemplars] - shared
    return (shared / np.maximum(either, 1) >= NEAR_COPY) & (exemplars != NO_EXEMPLAR)


def retrieve(corpus: Corpus, pairs: Pairs, count: int) -> np.ndarray:
    """[pairs, count] Likewise for held-out pairs, which have no kin in training."""
    documents = search_terms(corpus)
    if not len(documents.values):
        return np.full((len(pairs), count), NO_EXEMPLAR, np.int32)
    queries = _without_punctuation(pairs.last_turn_words, corpus)
    return _Index(_weights(documents, len(corpus.words))).best(queries, count, [])


def search_terms(corpus: Corpus) -> Ragged:
    """[training pairs] Each last turn as BM25 reads it, both as a query and as a document.

    Punctuation is dropped: rank-bm25's floor on the idf would make "." outweigh "you".
    """
    return _without_punctuation(corpus.train.last_turn_words, corpus)


def _without_punctuation(turns: Ragged, corpus: Corpus) -> Ragged:
    is_term = np.array([not is_punctuation(word) for word in corpus.words])
    return turns.where(is_term[turns.values])


class _Index:
    """What each word adds to each document's score, laid out for rough and for exact scoring."""

    def __init__(self, weights: csr_array) -> None:
        self._weights = weights  # [documents, words]
        documents, words = weights.shape
        # Empty documents fill the last fold. They score 0, so they never match.
        self._width = -(-documents // FOLD) * FOLD
        postings = self._weights.T.tocsr().astype(np.float32)
        postings.resize(words, self._width)
        self._largest = abs(postings).max(axis=1).toarray().ravel()  # [words]

        frequent = np.argsort(-np.diff(postings.indptr))[:DENSE_WORDS]
        self._dense_row = np.full(words, -1)
        self._dense_row[frequent] = np.arange(len(frequent))
        self._dense = postings[frequent].toarray()  # [frequent words, width]
        self._postings = postings  # [words, width]

    def best(self, queries: Ragged, count: int, kin: list[tuple[np.ndarray, Ragged]]) -> np.ndarray:
        """[queries, count] `kin` has each query's group, and each group's barred documents."""
        found = np.full((len(queries), count), NO_EXEMPLAR, np.int32)
        size = max(BLOCK_CELLS // self._width, 1)
        for start in range(0, len(queries), size):
            rows = np.arange(start, min(start + size, len(queries)))
            rough = self.rough_scores(block := queries.take(rows))
            for group_of, members in kin:
                barred = members.take(group_of[rows])
                rough[barred.rows, barred.values] = 0
            query, document = _contenders(rough, count, self.rough_error(block))

            order = np.lexsort((document, -self.exact_scores(block.take(query), document), query))
            ranked = Ragged.from_lengths(document[order], np.bincount(query)).head(count)
            found[start + ranked.rows, ranked.positions] = ranked.values
        return found

    def rough_scores(self, queries: Ragged) -> np.ndarray:
        """[queries, documents rounded up to whole folds] float32."""
        dense_row = self._dense_row[queries.values]
        is_dense = dense_row >= 0

        # A query's row is its words' postings end to end: `toarray` sums what falls together.
        rare = queries.where(~is_dense)
        hits = self._postings[rare.values]
        rows = (hits.data, hits.indices, hits.indptr[rare.offsets])
        scores = csr_array(rows, shape=(len(queries), self._width)).toarray()

        counts = np.zeros((len(queries), len(self._dense)), np.float32)
        np.add.at(counts, (queries.rows[is_dense], dense_row[is_dense]), 1)
        # scores += counts @ dense, in place. BLAS is column-major, hence the transposes.
        return sgemm(1.0, self._dense.T, counts.T, beta=1.0, c=scores.T, overwrite_c=True).T

    def rough_error(self, queries: Ragged) -> np.ndarray:
        """[queries] The most by which rounding can move a rough score."""
        ceiling = np.bincount(queries.rows, self._largest[queries.values], len(queries))
        return ceiling * (queries.lengths + 1) * np.finfo(np.float32).eps

    def exact_scores(self, queries: Ragged, documents: np.ndarray) -> np.ndarray:
        """[queries] Each against one of `documents`. Summing in word order keeps every bit."""
        if len(documents) == 0:
            return np.zeros(0)
        rows = queries.rows
        return np.bincount(rows, self._weights[documents[rows], queries.values], len(queries))


def _weights(documents: Ragged, words: int) -> csr_array:
    """[documents, words] The terms of `get_scores`, by the same operations in the same order."""
    bm25 = BM25Okapi([document.tolist() for document in documents], k1=K1, b=B)
    idf = np.zeros(words)
    idf[list(bm25.idf)] = list(bm25.idf.values())
    # rank-bm25 leaves a word in half of the documents worth nothing, and in a tiny corpus less.
    idf[idf <= 0] = LEAST_IDF

    weights = term_weights(_word_counts(documents, words), bm25.avgdl)
    weights.data *= idf[weights.indices]
    return weights


def _word_counts(texts: Ragged, words: int) -> csr_array:
    """[texts, words]"""
    places = (texts.rows.astype(np.int32), texts.values)
    return csr_array((np.ones(len(texts.values)), places), shape=(len(texts), words))


def _group(labels: np.ndarray) -> tuple[np.ndarray, Ragged]:
    """Each pair's group [pairs], and each group's pairs."""
    _, group_of, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return group_of, Ragged.from_lengths(np.argsort(group_of), sizes)


def _contenders(rough: np.ndarray, count: int, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The query and document of every match that could be among its query's best `count`.

    At least `count` documents reach the `count`th highest of the folds' maxima. So one pass for
    the maxima gives a bar, and only the few folds that reach it need a closer look.
    """
    folds = rough.reshape(len(rough), FOLD, -1)
    maxima = folds.max(axis=1)  # [queries, folds]
    stride = maxima.shape[1]
    reached = np.partition(maxima, -count, axis=1)[:, -count] if count <= stride else 0
    bar = np.maximum(reached - 2 * error, np.finfo(np.float32).tiny)[:, None]
    query, fold = np.nonzero(maxima >= bar)
    hit, place = np.nonzero(folds[query, :, fold] >= bar[query])
    return query[hit], place * stride + fold[hit]

"""BM25 for a large corpus: each query against a bounded number of documents.

A query's best matches nearly always share one of its rarer words. So the queries that are looked
up under a word are scored together, in full, against the documents that have that word.
"""

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.ragged import Ragged

NO_EXEMPLAR = -1
BUDGET = 30_000  # documents, after which a query is looked up under no further word
MOST_UNDER_A_WORD = 25_000  # of a commoner word's documents, those in which it weighs most
BLOCK_CELLS = 2**19


def word_counts(texts: Ragged, words: int) -> csr_array:
    """[texts, words]"""
    places = (texts.rows.astype(np.int32), texts.values)
    return csr_array((np.ones(len(texts.values)), places), shape=(len(texts), words))


def search_by_rare_words(
    documents: Ragged, weights: csr_array, kinships: list[np.ndarray], pairs: np.ndarray, count: int
) -> np.ndarray:
    """[pairs, count] The best documents found for each of `pairs`, but for its kin.

    `weights` is [documents, words]. Kin have the same label in one of `kinships` [documents].
    """
    weights = weights.astype(np.float32)
    postings = weights.T.tocsr()  # [words, documents]
    queries = word_counts(documents.take(pairs), weights.shape[1]).astype(np.float32)
    best = np.full((len(pairs), count), NO_EXEMPLAR, np.int32)
    best_scores = np.zeros(best.shape, np.float32)
    for word, askers in enumerate(_look_ups(queries, np.diff(postings.indptr))):
        span = slice(*postings.indptr[word : word + 2])
        if len(askers) == 0 or span.stop - span.start < 2:
            continue
        heaviest = np.argsort(-postings.data[span], kind="stable")[:MOST_UNDER_A_WORD]
        found = postings.indices[span][np.sort(heaviest)]
        held = weights[found]
        for block in np.array_split(askers, 1 + len(askers) // max(BLOCK_CELLS // len(found), 64)):
            asked = queries[block]
            words = np.unique(asked.indices)
            scores = (held[:, words] @ asked[:, words].toarray().T).T.copy()  # [block, found]
            for labels in kinships:
                scores[labels[pairs[block], None] == labels[found]] = 0
            best[block], best_scores[block] = _merged(
                best[block], best_scores[block], found, scores
            )
    return best


def _look_ups(queries: csr_array, sizes: np.ndarray) -> Ragged:
    """[words] The queries that are looked up under each word, given its `sizes` [words]."""
    terms = Ragged(queries.indices, queries.indptr.astype(np.int64))
    terms = terms.with_values(terms.values[np.lexsort((sizes[terms.values], terms.rows))])
    spent = np.cumsum(sizes[terms.values], dtype=np.int64) - sizes[terms.values]
    terms = terms.where(spent - spent[terms.offsets[terms.rows]] < BUDGET)
    askers = terms.rows[np.argsort(terms.values, kind="stable")]
    return Ragged.from_lengths(askers, np.bincount(terms.values, minlength=len(sizes)))


def _merged(
    best: np.ndarray, best_scores: np.ndarray, found: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[queries, count] twice: `best`, with those of `found` that `scores` put above them."""
    rows, count = np.arange(len(best)), best.shape[1]
    places = np.searchsorted(found, best).clip(max=len(found) - 1)
    row, column = np.nonzero(found[places] == best)
    scores[row, places[row, column]] = 0  # met before, under another word

    documents, merits = [best], [best_scores]
    for _ in range(min(count, len(found))):
        top = scores.argmax(axis=1)
        merits.append(scores[rows, top])
        documents.append(np.where(merits[-1] > 0, found[top], NO_EXEMPLAR))
        scores[rows, top] = 0
    both = np.column_stack(documents), np.column_stack(merits)
    order = np.lexsort((both[0], -both[1]))[:, :count]
    return both[0][rows[:, None], order], both[1][rows[:, None], order]

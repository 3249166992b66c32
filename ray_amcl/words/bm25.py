"""BM25's weight for a word in a document, as `rank-bm25` defines it."""

import numpy as np
from scipy.sparse import csr_array

K1, B = 1.5, 0.75  # the defaults of `BM25Okapi`


def term_weights(counts: csr_array, mean_length: float) -> csr_array:
    """[documents, words] What each word adds to a document's score, before its IDF.

    The operations are those of `BM25Okapi.get_scores`, in the same order, so every bit agrees.
    """
    frequency, length = counts.data, np.repeat(counts.sum(1), np.diff(counts.indptr))
    weights = frequency * (K1 + 1) / (frequency + K1 * (1 - B + B * length / mean_length))
    return csr_array((weights, counts.indices, counts.indptr), counts.shape)

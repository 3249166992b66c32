"""How alike a response and another turn are, by their word vectors."""

import numpy as np

from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.pairs import NO_TURN
from ray_amcl.words.vectors import WordVectors, sif_embeddings

# Where less of an embedding's length than this is left, its direction is rounding error.
LEAST_RESIDUAL = 1e-5


def similarity_to_response(others: np.ndarray, corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """[pairs] The cosine of each training response with its turn of `others` [pairs]."""
    pairs = corpus.train
    defined = others != NO_TURN
    turns = np.union1d(np.union1d(pairs.last_turn, pairs.response), others[defined])
    directions = _directions(sif_embeddings(corpus.turns.words.take(turns), vectors, corpus.counts))
    scores = np.full(len(pairs), np.nan)
    scores[defined] = np.vecdot(
        directions[np.searchsorted(turns, pairs.response[defined])],
        directions[np.searchsorted(turns, others[defined])],
    )
    return scores


def _directions(embeddings: np.ndarray) -> np.ndarray:
    """[turns, width] Unit vectors without the first singular vector; NaN where nothing is left.

    All sentences share that direction (Arora et al. 2017). Left in, it makes long turns alike.
    """
    before = np.linalg.norm(embeddings, axis=1, keepdims=True)
    common = np.linalg.eigh(embeddings.T @ embeddings).eigenvectors[:, -1]
    residuals = embeddings - np.outer(embeddings @ common, common)
    after = np.linalg.norm(residuals, axis=1, keepdims=True)
    residuals /= np.where(after > LEAST_RESIDUAL * before, after, np.nan)
    return residuals

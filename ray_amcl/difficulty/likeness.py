"""How like the user's own pairs each other pair is, for a heap of data with no labels."""

import numpy as np
from scipy import sparse

from ray_amcl.corpus.pairs import Pairs

FEATURES = 2**18  # words and word pairs are hashed into these
BLOCK = 5000  # pairs that are hashed at once, which takes ten times the memory of the result
LOSS_WEIGHT = 2  # scikit-learn's C, for a loss in which an own pair weighs 1


def likeness(pairs: Pairs, own: np.ndarray) -> np.ndarray:
    """[pairs] The logit of a logistic regression that tells the pairs `own` from the rest."""
    # Slow to import, and few runs need it.
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import normalize

    features = normalize(_tf_idf(pairs), copy=False)
    is_own = np.isin(np.arange(len(pairs)), own)
    weights = np.where(is_own, 1, len(own) / (len(pairs) - len(own)))  # both sides weigh alike
    regression = LogisticRegression(C=LOSS_WEIGHT, tol=1e-6)
    return regression.fit(features, is_own, weights).decision_function(features)


def _tf_idf(pairs: Pairs) -> sparse.csr_array:
    """[pairs, FEATURES] Over the last turn and the response."""
    blocks = np.split(np.arange(len(pairs)), range(BLOCK, len(pairs), BLOCK))
    features = sparse.vstack([_present(pairs.take(block)) for block in blocks], "csr")
    having = np.bincount(features.indices, minlength=FEATURES)
    # What one pair alone has says nothing about any other.
    idf = np.where(having > 1, np.log(len(pairs) / np.maximum(having, 1)), 0)
    features.data = idf[features.indices]
    return features


def _present(pairs: Pairs) -> sparse.csr_array:
    """[pairs, FEATURES] Whether it has that word or word pair."""
    rows, keys = [], []
    for side in (pairs.last_turn_words, pairs.response_words):
        words, follows = side.values.astype(np.int64), np.flatnonzero(side.positions > 0)
        rows += [side.rows, side.rows[follows]]
        keys += [words, (words[follows - 1] + 1) * 2_654_435_761 + words[follows] * 40_503]
    places = np.array([np.concatenate(rows), np.concatenate(keys) % FEATURES], np.int32)
    return sparse.csr_array((np.ones(places.shape[1], bool), places), (len(pairs), FEATURES))

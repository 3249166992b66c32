"""How like the user's own pairs each other pair is, for a heap of data with no labels."""

import numpy as np
from scipy import sparse

from ray_amcl.corpus.pairs import Pairs

FEATURES = 2**18  # words and word pairs are hashed into these
LOSS_WEIGHT = 2  # scikit-learn's C, for a loss in which an own pair weighs 1


def likeness(pairs: Pairs, own: np.ndarray) -> np.ndarray:
    """[pairs] The logit of a logistic regression that tells the pairs `own` from the rest."""
    from sklearn.linear_model import LogisticRegression  # slow to import, and few runs need it

    features = _tf_idf(pairs)
    is_own = np.isin(np.arange(len(pairs)), own)
    weights = np.where(is_own, 1, len(own) / (len(pairs) - len(own)))  # both sides weigh alike
    regression = LogisticRegression(C=LOSS_WEIGHT, tol=1e-6)
    return regression.fit(features, is_own, weights).decision_function(features)


def _tf_idf(pairs: Pairs) -> sparse.csr_array:
    """[pairs, FEATURES] Rows of unit length, over the last turn and the response."""
    rows, keys = [], []
    for side in (pairs.last_turn_words, pairs.response_words):
        words, follows = side.values.astype(np.int64), np.flatnonzero(side.positions > 0)
        rows += [side.rows, side.rows[follows]]
        keys += [words, (words[follows - 1] + 1) * 2_654_435_761 + words[follows] * 40_503]
    places = np.concatenate(rows), np.concatenate(keys) % FEATURES
    present = sparse.csr_array((np.ones(len(places[0])), places), (len(pairs), FEATURES)).minimum(1)
    having = present.sum(0)
    # What one pair alone has says nothing about any other.
    weighted = present * np.where(having > 1, np.log(len(pairs) / np.maximum(having, 1)), 0)
    return sparse.csr_array(weighted / np.sqrt((weighted**2).sum(1) + 1e-12)[:, None])

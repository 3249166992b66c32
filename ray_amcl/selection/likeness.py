"""The default method: a classifier for what is like the user's, and Rocchio for what is related.

The classifier is positive-unlabelled learning. The user's conversations are the positives, and the
heap is mostly negatives, but also holds what is sought. Ridge regression gives every example's
leave-one-out score exactly, from one fit. So both sides are scored as if they were new, and the
user's scores can place the cut.

docs/findings/selection.md says what the settings were tuned on, and what each part earns.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ray_amcl.cache import digest
from ray_amcl.selection.clusters import clusters_of
from ray_amcl.selection.features import Features
from ray_amcl.selection.method import Conversations, Review, SelectionMethod
from ray_amcl.words.terms import inner_products

VERSION = "3"  # raise it when the same weights would give other scores
PENALTY = 1.5  # the L2 penalty, for features of length 1
COPY = 0.5  # from this cosine, an example is left out, or it would reveal its neighbour's label
BEST, SPREAD = 800, 600  # the second fit takes the shortlist's first BEST, and SPREAD of the rest
LIKEST = 300  # of the shortlist, in which wrappers are sought
FOLDS, ROUNDS = 10, 2  # of self-training
# An unlabelled example becomes a positive above this quantile of the positives' scores. At 0.2,
# general chat gave so many negatives the label that the cut kept hundreds of them.
PSEUDO_LABEL = 0.4
# A cluster of FEWEST or more gets its own classifier if its median score is below MISSED times the
# best cluster's. One that learns from fewer lets in more negatives than positives.
MISSED, FEWEST = 2 / 3, 12
NEGATIVE_COST = 0.75, 2  # where a positive gains 1: for the first classifier, and for the others
GAP = 5  # a range of scores is a gap if it has this many times fewer texts than lie on each side
# The least cut, where the heap's label is 0 and the user's 1. A cluster that cannot reach it has
# too little in common to learn: one of 13 in `ubuntu_irc` let in a third of the heap.
LEAST_CUT = 0.05
# A related text has this share of the user's median score for subject, and lies this many standard
# deviations above the heap. The second matters where they have no subject, as in general chat.
ON_SUBJECT, UNUSUAL = 0.4, 2


class Likeness(SelectionMethod):
    def __init__(self, own: Conversations, sample: Conversations, seed: int) -> None:
        """The scan adds the two scores, each in standard deviations of the heap."""
        self._features = features = Features(own, sample)
        style, subject = features.vectors([*own, *sample])
        self._clusters = clusters = clusters_of(style[: len(own)], style[len(own) :])
        ridge = Ridge(style, len(own))
        labels, held_out = _learn(ridge, clusters, rounds=0)
        # Each cluster's label is such that its median score is 1, or the largest would drown it.
        scales = 1 / np.maximum(_medians(held_out, clusters), LEAST_CUT)
        models = [(ridge.weights(labels @ scales), held_out @ scales), _rocchio(subject, len(own))]
        self._weights = [(w / _spread(s[len(own) :])).astype(np.float32) for w, s in models]
        fused = sum(s[: len(own)] / _spread(s[len(own) :]) for _, s in models)
        self.cut = float(np.quantile(fused, 0.1))
        known = (features.idf, features.heap_idf, *features.templates.values())
        self.key = digest(VERSION, *self._weights, *known)

    def score(self, conversations: Conversations) -> np.ndarray:
        style, subject = self._features.vectors(conversations)
        return style @ self._weights[0] + subject @ self._weights[1]

    def review(self, own: Conversations, sample: Conversations, shortlist: Conversations) -> Review:
        """Scores from 1 up are like the user's, and those from a half up are related."""
        first, last = len(own), len(own) + len(sample)
        features = Features(own, sample, shortlist[:LIKEST])
        style, subject = features.vectors([*own, *sample, *shortlist])
        like = _likeness(style, self._clusters, last)
        weights, near = _rocchio(subject[:last], first)
        near = np.r_[near, subject[last:] @ weights]
        # The heap's spread is taken below its median, where what is related cannot widen it.
        spread = np.ptp(np.quantile(near[first:last], [0.16, 0.5]))
        bar = max(ON_SUBJECT * np.median(near[:first]), UNUSUAL * spread, 1e-6)
        # Below the cut, style soon stops counting: only a near miss goes before the related ones.
        scores = np.maximum(like * like.clip(0, 1), near / (abs(near) + bar))
        return Review(scores[last:], 1.0, scores[:first], scores[first:last], related=0.5)


def _spread(scores: np.ndarray) -> float:
    """Their standard deviation, kept above 0 for a heap of one conversation or of copies."""
    return float(np.std(np.r_[scores, 0, 1e-6]))


def _rocchio(subject: csr_array, own: int) -> tuple[np.ndarray, np.ndarray]:
    """[COLUMNS] The centroid of the first `own` rows less the rest's, and [rows] their scores."""
    weights = subject[:own].mean(0) - subject[own:].mean(0)
    scores = subject @ weights
    scores[:own] -= (subject[:own] ** 2).sum(1) / own  # each one's own part in the centroid
    return weights, scores


def _likeness(style: csr_array, clusters: np.ndarray, listed: int) -> np.ndarray:
    """[rows] Scores over their cut, from a second fit with the shortlist as hard examples.

    The rows are the user's, the heap's sample, and from `listed` on the shortlist.
    """
    spread = np.geomspace(BEST, max(style.shape[0] - listed, BEST), SPREAD).astype(int)
    hard = listed + np.union1d(np.arange(BEST), spread)
    examples = np.r_[: len(clusters), hard[hard < style.shape[0]], len(clusters) : listed]
    ridge = Ridge(style[examples], len(clusters))
    labels, held_out = _learn(ridge, np.zeros_like(clusters), ROUNDS)
    usual = _medians(held_out.repeat(clusters.max() + 1, 1), clusters)
    is_large = np.bincount(clusters) >= FEWEST
    is_missed = is_large & (usual < MISSED * usual.max(initial=0, where=is_large))
    is_missed &= _medians(_learn(ridge, clusters, rounds=0)[1], clusters) >= LEAST_CUT
    is_missed[0] = False
    clusters = (np.cumsum(is_missed) * is_missed)[clusters]  # the rest share the first classifier
    if is_missed.any():
        labels, held_out = _learn(ridge, clusters, ROUNDS)
    scores = style @ ridge.weights(labels)
    scores[examples[ridge.rows]] = held_out
    cuts = [
        _cut(ours, scores[listed:, at], NEGATIVE_COST[at > 0])
        for at, ours in enumerate(_by_cluster(scores, clusters))
    ]
    return (scores / cuts).max(1)


class Ridge:
    """Kernel ridge regression on fixed examples, for any labels. The first `own` are positives.

    It has no intercept, so a text with nothing in it scores 0. scikit-learn's `RidgeCV` gives the
    same scores, but would factorise the kernel again for each round's labels.
    """

    def __init__(self, vectors: csr_array, own: int) -> None:
        kernel = inner_products(vectors, vectors)
        is_copy = np.tril(kernel >= COPY, -1).any(1) & (np.arange(len(kernel)) >= own)
        self.rows = np.flatnonzero(~is_copy)  # the examples that it learns from
        self._vectors, kernel = vectors[self.rows], kernel[np.ix_(self.rows, self.rows)]
        kernel[np.diag_indices_from(kernel)] += PENALTY
        # With L Lᵀ the kernel, this is L⁻¹: a third of the work of the whole inverse.
        self._root = lapack.strtri(np.linalg.cholesky(kernel), lower=True)[0]
        self._diagonal = np.square(self._root).sum(0)

    def held_out(self, labels: np.ndarray) -> np.ndarray:
        """[rows, clusters] Leave-one-out scores: each from a fit to all the other examples."""
        return labels - self._solved(labels) / self._diagonal[:, None]

    def weights(self, labels: np.ndarray) -> np.ndarray:
        """[COLUMNS, ...] For `labels` [rows, ...]."""
        return self._vectors.T @ self._solved(labels)

    def _solved(self, labels: np.ndarray) -> np.ndarray:
        return self._root.T @ (self._root @ labels.astype(np.float32))


def _learn(ridge: Ridge, clusters: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """Self-training. Gives the labels and the leave-one-out scores, both [rows, clusters].

    Labelled as negatives, the heap's like conversations would teach the classifier to tell like
    from like. So in each round, those that score as the positives do get a positive pseudo-label.

    Each positive is scored in a fold in which it is unlabelled itself. Otherwise it would earn its
    neighbours their pseudo-labels, and those would raise its score and with it the cut.
    """
    own, folds = np.arange(len(clusters)), np.argsort(np.argsort(clusters, kind="stable")) % FOLDS
    known = np.zeros((len(ridge.rows), clusters.max() + 1, FOLDS), bool)
    known[own, clusters] = folds[:, None] != np.arange(FOLDS)
    labels, most = known, len(known) - len(own)
    for left in range(rounds, -1, -1):
        scores = ridge.held_out(labels.reshape(len(labels), -1)).reshape(labels.shape)
        held_out = np.r_[scores[own, :, folds], scores[len(own) :].mean(2)]
        if left:
            bars = [np.quantile(each, PSEUDO_LABEL) for each in _by_cluster(held_out, clusters)]
            # The heap holds no more positives than it did, so any growth would be false labels.
            most = np.minimum(most, (held_out[len(own) :] >= bars).sum(0))
            best = -np.sort(-np.r_[held_out[len(own) :], [bars]], 0)
            labels = known | (scores >= best[most, range(len(bars))].clip(0)[:, None])
    return labels.mean(2), held_out


def _by_cluster(scores: np.ndarray, clusters: np.ndarray) -> list[np.ndarray]:
    """For each cluster, the scores that its classifier gives its own positives."""
    return [scores[np.flatnonzero(clusters == at), at] for at in range(scores.shape[1])]


def _medians(scores: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    return np.array([*map(np.median, _by_cluster(scores, clusters))])


def _cut(own: np.ndarray, heap: np.ndarray, negative_cost: float) -> float:
    """The score to cut at: the one with the most positives above it, less the negatives' cost.

    The heap's positives score as the user's do, and few negatives score high. So if 30 of the heap
    reach the best 30% of the user's, it holds about 100 positives. The least of three such
    estimates is taken, each plus its sampling error.
    """
    shares = np.array([0.3, 0.5, 0.7])
    counts = (heap >= np.quantile(own, 1 - shares)[:, None]).sum(1)
    error = np.sqrt((1 - shares) / shares / len(own)) + 1 / np.sqrt(counts + 1)
    like = (counts / shares * (1 + error)).min()

    below = np.linspace(0.5, 0.02, 40)  # the share of the user's that a cut would leave out
    cuts = np.quantile(own, below, method="weibull").clip(LEAST_CUT)
    kept = (heap >= cuts[:, None]).sum(1)
    # Negatives get rarer as the score rises. So if few texts score just below a cut, all above it
    # count as positives. There must be many further down, or the shortlist has merely ended.
    far_below = (heap < cuts[:, None] / 2).sum(1)
    is_gap = GAP * (len(heap) - kept - far_below) < np.minimum(kept, far_below)
    found = np.where(is_gap, kept, np.minimum(like * (1 - below), kept))
    return float(cuts[np.argmax(found - negative_cost * (kept - found))])

"""The default method: positive-unlabelled learning with a leave-one-out ridge regression.

The user's conversations are the positives. The heap is unlabelled: it is mostly negatives, but it
also holds what is sought. Ridge regression gives every example's leave-one-out score exactly, from
one fit. So both sides are scored as if they were new, and the user's scores can place the cut.
"""

from itertools import chain, repeat

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ray_amcl.cache import digest
from ray_amcl.selection.clusters import clusters_of
from ray_amcl.selection.features import Features, inner_products
from ray_amcl.selection.method import Conversations, Review, SelectionMethod
from ray_amcl.selection.texts import text_of

VERSION = "2"  # raise it when the same weights would give other scores
# These were tuned together, on the four corpora that `benchmarks.finding` names. None has a
# measurement of its own, so each comment says what it trades off.
PENALTY = 0.5  # the L2 penalty, for features of mean squared length 1. Less fits single examples
COPY = 0.5  # from this cosine, an example is left out, or it would reveal its neighbour's label
# The second fit takes the shortlist's first BEST, and SPREAD from the rest. Its time is cubic.
BEST, SPREAD = 800, 600
LIKEST = 300  # of the shortlist, in which wrappers are sought
FOLDS = 10  # of the positives, when the heap's examples are given pseudo-labels
ROUNDS = 2  # of self-training
# An unlabelled example becomes a positive above this quantile of the positives' scores. Lower, and
# more negatives do too.
PSEUDO_LABEL = 0.4
# A cluster of FEWEST or more gets its own classifier if its median score is below MISSED times the
# median of all. Each further classifier lets more negatives through.
MISSED, FEWEST = 0.35, 8
CUT_BETWEEN = 0.02, 0.5  # the least and the greatest share of the positives below the cut
# The cost of keeping a negative, where keeping a positive gains 1. The second is for a cluster with
# its own classifier, which has learnt from fewer examples.
NEGATIVE_COST = 0.75, 2
GAP = 5  # a range of scores is a gap if it has this many times fewer texts than lie on each side
LEAST_CUT = 0.1  # on the scale of the labels, where the heap's is 0 and the user's 1


class Likeness(SelectionMethod):
    def __init__(self, own: Conversations, sample: Conversations, seed: int) -> None:
        self._features = features = Features(own, sample)
        vectors = features.vectors([*map(text_of, (*own, *sample))])
        self._clusters = clusters = clusters_of(vectors[: len(own)], vectors[len(own) :])
        ridge = Ridge(vectors, len(own))
        labels, held_out = _learn(ridge, clusters, rounds=1)
        # The scan needs one linear model: the sum of the clusters', each scaled to a median of 1.
        usual = np.array([np.median(each) for each in _by_cluster(held_out, clusters)]).clip(
            LEAST_CUT
        )
        weights, self._bias = ridge.weights(labels @ (1 / usual))
        self._weights = (weights * np.sqrt(features.idf)).astype(np.float32)
        self.cut = float(np.quantile(held_out[: len(own)] @ (1 / usual), 0.1))
        known = (self._weights, features.idf, *features.templates.values())
        self.key = digest(VERSION, repr(self._bias), *known)

    def score(self, conversations: Conversations) -> np.ndarray:
        return self._features.products([*map(text_of, conversations)], self._weights) + self._bias

    def review(self, own: Conversations, sample: Conversations, shortlist: Conversations) -> Review:
        """Fit again with the shortlist as hard examples, and scale the scores so the cut is 1."""
        texts = [*map(text_of, (*own, *shortlist, *sample))]
        first, last = len(own), len(own) + len(shortlist)
        vectors = Features(own, sample, shortlist[:LIKEST]).vectors(texts)
        spread = np.geomspace(BEST, max(len(shortlist), BEST), SPREAD).astype(int)
        listed = first + np.union1d(np.arange(BEST), spread)
        examples = np.r_[:first, listed[listed < last], last : vectors.shape[0]]
        ridge = Ridge(vectors[examples], first)
        clusters = _own_classifiers(ridge, self._clusters)
        labels, held_out = _learn(ridge, clusters, ROUNDS)
        scores = np.stack([vectors @ w + bias for w, bias in map(ridge.weights, labels.T)], 1)
        scores[examples[ridge.rows]] = held_out
        costs = chain(NEGATIVE_COST[:1], repeat(NEGATIVE_COST[1]))
        cuts = map(_cut, _by_cluster(scores, clusters), scores[first:last].T, costs)
        best = (scores / np.fromiter(cuts, float)).max(1)
        return Review(best[first:last], 1.0, best[:first], best[last:])


class Ridge:
    """Kernel ridge regression on fixed examples, for any labels. The first `own` are positives."""

    def __init__(self, vectors: csr_array, own: int) -> None:
        kernel = inner_products(vectors, vectors)
        lengths = np.sqrt(kernel.diagonal())
        is_copy = np.tril(kernel >= COPY * np.outer(lengths, lengths).clip(1e-9), -1).any(1)
        is_copy[:own] = False
        self.rows = np.flatnonzero(~is_copy)  # the examples that it learns from
        self._vectors, self._scale = vectors[self.rows], max(np.mean(lengths[:own] ** 2), 1e-3)
        kernel = kernel[np.ix_(self.rows, self.rows)] / self._scale + 1  # the 1 is the bias
        kernel[np.diag_indices_from(kernel)] += PENALTY
        # With L Lᵀ the kernel, this is L⁻¹: a third of the work of the whole inverse.
        self._root = lapack.strtri(np.linalg.cholesky(kernel), lower=True)[0]
        self._diagonal = np.square(self._root).sum(0)

    def held_out(self, labels: np.ndarray) -> np.ndarray:
        """[rows, clusters] Leave-one-out scores: each from a fit to all the other examples."""
        return labels - self._solved(labels) / self._diagonal[:, None]

    def weights(self, labels: np.ndarray) -> tuple[np.ndarray, float]:
        """[COLUMNS] and the bias, for one label a row."""
        solved = self._solved(labels)
        return self._vectors.T @ solved / self._scale, float(solved.sum())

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
    labels = known
    for left in range(rounds, -1, -1):
        scores = ridge.held_out(labels.reshape(len(labels), -1)).reshape(labels.shape)
        held_out = np.r_[scores[own, :, folds], scores[len(own) :].mean(2)]
        if left:
            bars = [np.quantile(each, PSEUDO_LABEL) for each in _by_cluster(held_out, clusters)]
            labels = known | (scores >= np.maximum(bars, 0)[:, None])
    return labels.mean(2), held_out


def _own_classifiers(ridge: Ridge, clusters: np.ndarray) -> np.ndarray:
    """[own] Each one's classifier: 0 for the shared one, or another for a cluster it misses."""
    scores = _learn(ridge, np.zeros_like(clusters), rounds=0)[1][: len(clusters), 0]
    usual = np.array(
        [np.median(scores[clusters == cluster]) for cluster in range(clusters.max() + 1)]
    )
    is_missed = (usual < MISSED * np.median(scores)) & (np.bincount(clusters) >= FEWEST)
    is_missed[usual.argmax()] = False
    return (np.cumsum(is_missed) * is_missed)[clusters]


def _by_cluster(scores: np.ndarray, clusters: np.ndarray) -> list[np.ndarray]:
    """For each cluster, the scores that its classifier gives its own positives."""
    return [
        scores[np.flatnonzero(clusters == cluster), cluster] for cluster in range(scores.shape[1])
    ]


def _cut(own: np.ndarray, heap: np.ndarray, negative_cost: float) -> float:
    """The score to cut at: the one with the most positives above it, less the negatives' cost.

    The heap's positives are counted as in positive-unlabelled learning: they score as the user's
    do, and few negatives score high. If 30 of the heap reach the best 30% of the user's, it holds
    about 100 positives. The least of three such estimates is taken, each plus its sampling error.
    """
    shares = np.array([0.3, 0.5, 0.7])
    counts = (heap >= np.quantile(own, 1 - shares)[:, None]).sum(1)
    error = np.sqrt((1 - shares) / shares / len(own)) + 1 / np.sqrt(counts + 1)
    like = (counts / shares * (1 + error)).min()

    below = np.linspace(*CUT_BETWEEN[::-1], 40)
    cuts = np.quantile(own, below, method="weibull").clip(LEAST_CUT)
    kept = (heap >= cuts[:, None]).sum(1)
    # Negatives get rarer as the score rises. So if few texts score just below a cut, all above it
    # count as positives. There must be many further down, or the shortlist has merely ended.
    far_below = (heap < cuts[:, None] / 2).sum(1)
    just_below = len(heap) - kept - far_below
    is_gap = GAP * just_below < np.minimum(kept, far_below)
    found = np.where(is_gap, kept, np.minimum(like * (1 - below), kept))
    return float(cuts[np.argmax(found - negative_cost * (kept - found))])

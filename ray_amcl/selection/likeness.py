"""The default method: a classifier that tells the user's conversations from the heap.

It is a ridge regression, since that gives each conversation's score as if it had been left out,
exactly and from one fit. So the user's conversations and the heap's are scored on equal terms, and
the user's say where to cut.
"""

from itertools import chain, repeat

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ray_amcl.cache import digest
from ray_amcl.selection.kinds import kinds_of
from ray_amcl.selection.method import Conversations, Review, SelectionMethod
from ray_amcl.selection.space import Space, inner_products
from ray_amcl.selection.texts import text_of

VERSION = "2"  # raise it when the same weights would give other scores
PENALTY = 0.5  # against a mean squared length of 1
COPY = 0.5  # the cosine from which one example of the heap would give another's label away
BEST, SPREAD = 800, 600  # the shortlist's examples: its first, and some from all the rest
LIKEST = 300  # of the shortlist, in which a template is sought
FOLDS = 10
ROUNDS = 2  # of taking the heap's likest for the user's own
TAKEN_FOR_OWN = 0.4  # the share of the own conversations that one of those outscores
MISSED, FEWEST = 0.35, 8  # a kind that scores so low beside the rest, and has so many, is set apart
CUT_BETWEEN = 0.02, 0.5  # the share of the own conversations that fall below the cut
# The cost of keeping an unlike conversation, where a like one gains 1. It is higher for a kind that
# is set apart, whose few examples tell less.
STRANGER = 0.75, 2
GAP = 5  # times as many above a stretch of scores, and below it, as within
LEAST_CUT = 0.1  # where the heap's label is 0, and the user's 1


class Likeness(SelectionMethod):
    def __init__(self, own: Conversations, sample: Conversations, seed: int) -> None:
        self._space = space = Space(own, sample)
        vectors = space.vectors([*map(text_of, (*own, *sample))])
        self._kinds = kinds = kinds_of(vectors[: len(own)], vectors[len(own) :])
        ridge = Ridge(vectors, len(own))
        labels, held_out = _learn(ridge, kinds, rounds=1)
        # One weight for each term, under which the usual conversation of every kind scores 1.
        usual = np.array([np.median(each) for each in _by_kind(held_out, kinds)]).clip(LEAST_CUT)
        weights, self._bias = ridge.weights(labels @ (1 / usual))
        self._weights = (weights * np.sqrt(space.rarity)).astype(np.float32)
        self.cut = float(np.quantile(held_out[: len(own)] @ (1 / usual), 0.1))
        known = (self._weights, space.rarity, *space.templates.values())
        self.key = digest(VERSION, repr(self._bias), *known)

    def score(self, conversations: Conversations) -> np.ndarray:
        return self._space.products([*map(text_of, conversations)], self._weights) + self._bias

    def review(self, own: Conversations, sample: Conversations, shortlist: Conversations) -> Review:
        """Learn again with the shortlist as examples, and put the cut at 1."""
        texts = [*map(text_of, (*own, *shortlist, *sample))]
        first, last = len(own), len(own) + len(shortlist)
        vectors = Space(own, sample, shortlist[:LIKEST]).vectors(texts)
        spread = np.geomspace(BEST, max(len(shortlist), BEST), SPREAD).astype(int)
        listed = first + np.union1d(np.arange(BEST), spread)
        examples = np.r_[:first, listed[listed < last], last : vectors.shape[0]]
        ridge = Ridge(vectors[examples], first)
        kinds = _set_apart(ridge, self._kinds)
        labels, held_out = _learn(ridge, kinds, ROUNDS)
        scores = np.stack([vectors @ w + bias for w, bias in map(ridge.weights, labels.T)], 1)
        scores[examples[ridge.rows]] = held_out
        costs = chain(STRANGER[:1], repeat(STRANGER[1]))
        cuts = map(_cut, _by_kind(scores, kinds), scores[first:last].T, costs)
        best = (scores / np.fromiter(cuts, float)).max(1)
        return Review(best[first:last], 1.0, best[:first], best[last:])


class Ridge:
    """Of any labels on fixed examples, of which the first `own` are the user's."""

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
        """[rows, kinds] Each example's scores under a fit to the labels of all the others."""
        return labels - self._solved(labels) / self._diagonal[:, None]

    def weights(self, labels: np.ndarray) -> tuple[np.ndarray, float]:
        """[COLUMNS] and the bias, for one label a row."""
        solved = self._solved(labels)
        return self._vectors.T @ solved / self._scale, float(solved.sum())

    def _solved(self, labels: np.ndarray) -> np.ndarray:
        return self._root.T @ (self._root @ labels.astype(np.float32))


def _learn(ridge: Ridge, kinds: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels and held-out scores, both [rows, kinds].

    The heap's examples hold what is sought. As examples of the opposite they would teach the
    classifier to tell like from like, so those that score as the user's do change sides. Each own
    conversation is scored in a fold in which it is one of the heap, or it would turn its
    neighbours, and they would vouch for it.
    """
    own, folds = np.arange(len(kinds)), np.argsort(np.argsort(kinds, kind="stable")) % FOLDS
    known = np.zeros((len(ridge.rows), kinds.max() + 1, FOLDS), bool)
    known[own, kinds] = folds[:, None] != np.arange(FOLDS)
    labels = known
    for left in range(rounds, -1, -1):
        scores = ridge.held_out(labels.reshape(len(labels), -1)).reshape(labels.shape)
        held_out = np.r_[scores[own, :, folds], scores[len(own) :].mean(2)]
        if left:
            bars = [np.quantile(each, TAKEN_FOR_OWN) for each in _by_kind(held_out, kinds)]
            labels = known | (scores >= np.maximum(bars, 0)[:, None])
    return labels.mean(2), held_out


def _set_apart(ridge: Ridge, kinds: np.ndarray) -> np.ndarray:
    """[own] 0 for all that one classifier serves, and a number for each kind that it misses.

    A classifier for every kind would let more strangers through.
    """
    scores = _learn(ridge, np.zeros_like(kinds), rounds=0)[1][: len(kinds), 0]
    usual = np.array([np.median(scores[kinds == kind]) for kind in range(kinds.max() + 1)])
    is_missed = (usual < MISSED * np.median(scores)) & (np.bincount(kinds) >= FEWEST)
    is_missed[usual.argmax()] = False
    return (np.cumsum(is_missed) * is_missed)[kinds]


def _by_kind(scores: np.ndarray, kinds: np.ndarray) -> list[np.ndarray]:
    """For each kind, what its classifier gives the own conversations of that kind."""
    return [scores[np.flatnonzero(kinds == kind), kind] for kind in range(scores.shape[1])]


def _cut(own: np.ndarray, heap: np.ndarray, stranger: float) -> float:
    """As low among the own scores as the heap's are still mostly of like conversations.

    Like ones score as the own do, and few strangers score high. So if 30 of the heap are among the
    best three tenths of the own, it holds about 100 like ones. The rest are strangers.
    """
    shares = np.array([0.3, 0.5, 0.7])
    counts = (heap >= np.quantile(own, 1 - shares)[:, None]).sum(1)
    luck = np.sqrt((1 - shares) / shares / len(own)) + 1 / np.sqrt(counts + 1)
    like = (counts / shares * (1 + luck)).min()

    below = np.linspace(*CUT_BETWEEN[::-1], 40)
    cuts = np.quantile(own, below, method="weibull").clip(LEAST_CUT)
    kept = (heap >= cuts[:, None]).sum(1)
    # Strangers thin out upwards, so none is above a gap. Where the shortlist ends, there is no gap.
    far_below = (heap < cuts[:, None] / 2).sum(1)
    just_below = len(heap) - kept - far_below
    is_gap = GAP * just_below < np.minimum(kept, far_below)
    found = np.where(is_gap, kept, np.minimum(like * (1 - below), kept))
    return float(cuts[np.argmax(found - stranger * (kept - found))])

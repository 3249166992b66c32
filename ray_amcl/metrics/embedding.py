"""How close two sentences are in the space of their word vectors (Liu et al. 2016).

Row `i` of one side is compared with row `i` of the other. Every word given has a vector, and a
pair with an empty side scores 0.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.ragged import Ragged

BLOCK_CELLS = 2**18  # the floats that one block works on: few enough to stay in the cache


def cosines(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """[rows] from two of [rows, width]; 0 where either is the zero vector."""
    norms = np.sqrt(np.vecdot(left, left)) * np.sqrt(np.vecdot(right, right))
    return np.divide(np.vecdot(left, right), norms, out=np.zeros(len(left)), where=norms > 0)


def vector_sums(sentences: Ragged, matrix: np.ndarray) -> np.ndarray:
    """[sentences, width] They point the way that the unweighted means do."""
    bags = (np.ones(len(sentences.values), matrix.dtype), sentences.values, sentences.offsets)
    return csr_array(bags, shape=(len(sentences), len(matrix))) @ matrix


class WordMatcher:
    """The two scores that look at each word's vector, not at their mean."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix = matrix  # [words, width]
        norms = np.linalg.norm(matrix, axis=1)
        self._inverse_norms = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)

    def extrema_and_greedy(self, left: Ragged, right: Ragged) -> tuple[np.ndarray, np.ndarray]:
        """[pairs], and [2, pairs]: the left words' mean best match, and the right words'."""
        extrema, greedy = np.zeros(len(left)), np.zeros((2, len(left)))
        left_lengths, right_lengths = left.lengths, right.lengths
        for pairs in _blocks(left_lengths, right_lengths, self._matrix.shape[1]):
            left_words, right_words = _padded(left, pairs), _padded(right, pairs)
            left_vectors = self._matrix.take(left_words, axis=0)  # [m, pairs, width]
            right_vectors = self._matrix.take(right_words, axis=0)  # [n, pairs, width]
            extrema[pairs] = cosines(_extreme(left_vectors), _extreme(right_vectors))

            products = left_vectors.transpose(1, 0, 2) @ right_vectors.transpose(1, 2, 0)
            # With the pairs last, [m, n, pairs], both maxima run over contiguous memory.
            similarity = np.ascontiguousarray(products.transpose(1, 2, 0))
            similarity *= self._inverse_norms[left_words][:, None]
            similarity *= self._inverse_norms[right_words]
            forward = _mean_over_words(similarity.max(axis=1), left_lengths[pairs])
            backward = _mean_over_words(similarity.max(axis=0), right_lengths[pairs])
            greedy[:, pairs] = forward, backward
        return extrema, greedy


def _blocks(left: np.ndarray, right: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """Pairs with words on both sides, in groups whose lengths [pairs] are within a factor of 2."""
    pairs = np.flatnonzero((left > 0) & (right > 0))
    shapes = np.ceil(np.log2(left[pairs])) * 64 + np.ceil(np.log2(right[pairs]))
    for shape in np.unique(shapes):
        group = pairs[shapes == shape]
        m, n = int(left[group].max()), int(right[group].max())
        size = max(BLOCK_CELLS // ((m + n) * width + m * n), 1)
        group = group[np.argsort(left[group], kind="stable")]
        for start in range(0, len(group), size):
            yield group[start : start + size]


def _padded(sentences: Ragged, rows: np.ndarray) -> np.ndarray:
    """[longest, rows] Padded with each row's last word, which changes no maximum or minimum."""
    starts, ends = sentences.offsets[rows], sentences.offsets[rows + 1]
    places = starts + np.arange((ends - starts).max())[:, None]
    return sentences.values[np.minimum(places, ends - 1)]


def _extreme(vectors: np.ndarray) -> np.ndarray:
    """[rows, width] from [words, rows, width]: in each dimension, the value farthest from 0."""
    highest, lowest = vectors.max(axis=0), vectors.min(axis=0)
    return np.copysign(np.maximum(highest, -lowest), highest + lowest)


def _mean_over_words(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """[rows] from [longest, rows], without the padding."""
    real = np.arange(len(values))[:, None] < lengths
    return (values * real).sum(axis=0, dtype=np.float64) / lengths

"""Which words of a turn call for which words in its response, learnt from the pairs themselves."""

import numpy as np
from scipy import sparse

from ray_amcl.corpus.copies import copy_ids
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.ragged import Ragged

COMMON_WORDS = 3000  # rarer ones meet too seldom to tell anything
EDGE_WORDS = 250  # these count once more where they open or close a turn: "why", "because", "?"
BLOCK = 1024  # pairs scored at once


class Association:
    """Smoothed pointwise mutual information, over the distinct pairs.

    A pair is scored without its own counts. With them, any two rare words would seem to belong
    together because they met in that very pair.
    """

    def __init__(self, pairs: Pairs, ranks: np.ndarray | None = None) -> None:
        """`ranks` [words] say which words are common, if not their ids, which are the corpus's."""
        self._asked, self._answered = (  # [pairs, features] each
            _features(turns if ranks is None else Ragged(ranks[turns.values], turns.offsets))
            for turns in (pairs.last_turn_words, pairs.response_words)
        )
        distinct = np.unique(copy_ids(pairs), return_index=True)[1]
        asked, answered = self._asked[distinct], self._answered[distinct]
        # In any other order, each block's product would first copy the whole table.
        self._together = (asked.T @ answered).toarray("C")  # [features, features]
        self._apart, self._pairs = (asked.sum(0), answered.sum(0)), len(distinct)

    def as_paired(self) -> np.ndarray:
        """[pairs] Each response with the turn that it answers."""
        return self._score(self._asked, left_out=1)

    def with_turns_of(self, others: np.ndarray) -> np.ndarray:
        """[pairs] Each response with the last turn of another pair, `others` [pairs]."""
        return self._score(self._asked[others], left_out=0)

    def _score(self, asked: sparse.csr_array, left_out: int) -> np.ndarray:
        together, *apart = (np.maximum(n - left_out, 0) for n in (self._together, *self._apart))
        expected = np.outer(*apart) / max(self._pairs - left_out, 1)
        information = np.log((together + 1) / (expected + 1))  # [features, features]
        answered, blocks = self._answered, range(0, asked.shape[0], BLOCK)
        sums = [
            answered[at : at + BLOCK].multiply(asked[at : at + BLOCK] @ information).sum(1)
            for at in blocks
        ]
        # By the root, so that chance spreads long and short pairs alike.
        return np.concatenate(sums) / np.sqrt(np.maximum(asked.sum(1) * answered.sum(1), 1))


def _features(turns: Ragged) -> sparse.csr_array:
    """[turns, features] 1 where a turn has it. Word ids are in order of frequency."""
    parts = [(turns, COMMON_WORDS), (turns.head(1), EDGE_WORDS), (turns.tail(1), EDGE_WORDS)]
    blocks = []
    for words, most in parts:
        kept = words.where(words.values < most)
        width = kept.values.max(initial=0) + 1
        ones = np.ones(len(kept.values), np.float32)
        blocks.append(sparse.csr_array((ones, (kept.rows, kept.values)), (len(turns), width)))
    return sparse.hstack(blocks, format="csr").minimum(1)

"""Exact repeats: turns, and pairs, with the same words. `selection.copies` finds near-copies."""

import numpy as np

from ray_amcl.corpus.pairs import Pairs, Turns


def wording_ids(turns: Turns, which: np.ndarray) -> np.ndarray:
    """[which] Equal for turns with the same words."""
    distinct, inverse = np.unique(which, return_inverse=True)
    values, offsets = turns.words.values, turns.words.offsets
    spans = zip(offsets[distinct].tolist(), offsets[distinct + 1].tolist(), strict=True)
    seen: dict[bytes, int] = {}
    ids = (seen.setdefault(values[start:end].tobytes(), len(seen)) for start, end in spans)
    return np.fromiter(ids, np.int64, len(distinct))[inverse]


def copy_ids(pairs: Pairs) -> np.ndarray:
    """[pairs] Equal for pairs with the same words in last turn and response. Dense, from 0."""
    ids = wording_ids(pairs.turns, np.concatenate([pairs.last_turn, pairs.response]))
    last, response = np.split(ids, 2)
    return np.unique(last * len(ids) + response, return_inverse=True)[1]

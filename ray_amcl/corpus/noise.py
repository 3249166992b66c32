"""Mismatched responses: a fault of known size, which a good curriculum should overcome."""

from dataclasses import replace

import numpy as np

from ray_amcl.corpus.pairs import Pairs, Turns
from ray_amcl.corpus.texts import Texts
from ray_amcl.ragged import Ragged
from ray_amcl.seeds import generator


def mismatch(pairs: Pairs, share: float, seed: int) -> Pairs:
    """Permute the responses of `share` of the pairs in one cycle, so that none keeps its own.

    The set of responses is unchanged, and the column `mismatched` says which pairs were hit.
    The result's table of turns extends the old one.
    """
    size = min(max(round(share * len(pairs)), 2), len(pairs))
    chosen = generator(seed, "noise").permutation(len(pairs))[:size]
    donors = pairs.response[np.roll(chosen, 1)]

    # Each gets a new turn under the old speaker, or the speakers would give the noise away.
    turns, words = pairs.turns, pairs.turns.words.take(donors)
    assert isinstance(turns.texts, Texts)
    extended = Turns(
        Ragged.from_lengths(
            np.concatenate([turns.words.values, words.values]),
            np.concatenate([turns.words.lengths, words.lengths]),
        ),
        turns.texts.take(np.concatenate([np.arange(len(turns.texts)), donors])),
        np.concatenate([turns.speakers, turns.speakers[pairs.response[chosen]]]),
        turns.exchanges,
    )
    response = pairs.response.copy()
    response[chosen] = len(turns.words) + np.arange(size)
    columns = pairs.columns | {"mismatched": (response != pairs.response).astype(float)}
    return replace(pairs, turns=extended, response=response, columns=columns)

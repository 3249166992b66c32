"""The selection's likeness, of a heap that is already held as pairs."""

import numpy as np

from ray_amcl.config.data import OWN
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.reading.conversation import Conversation, Message
from ray_amcl.seeds import generator
from ray_amcl.selection.choice import MOST_OWN, SAMPLE
from ray_amcl.selection.likeness import Likeness

AT_ONCE = 5000  # pairs that are held as text


def likeness(corpus: Corpus, heap: np.ndarray) -> np.ndarray:
    """[heap] How like the own pairs each of these is, by its last turn and its response."""
    texts, rng = corpus.turns.texts, generator(0, "likeness")

    def exchanges(pairs: np.ndarray) -> list[Conversation]:
        some = corpus.train.take(pairs)
        return [
            Conversation([Message("user", texts[turn]), Message("assistant", texts[response])])
            for turn, response in zip(some.last_turn.tolist(), some.response.tolist(), strict=True)
        ]

    own, sample = rng.permutation(corpus.sources[OWN])[:MOST_OWN], rng.permutation(heap)[:SAMPLE]
    method = Likeness(exchanges(own), exchanges(sample), 0)
    blocks = np.split(heap, range(AT_ONCE, len(heap), AT_ONCE))
    return np.concatenate([method.score(exchanges(block)) for block in blocks])

"""The selection's likeness, of a heap that is already held as pairs."""

import numpy as np

from ray_amcl.config.data import OWN
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.ragged import Ragged
from ray_amcl.reading.conversation import Conversation, Message
from ray_amcl.seeds import generator
from ray_amcl.selection.choice import FEWEST_OWN, MOST_OWN, SAMPLE
from ray_amcl.selection.likeness import Likeness

# A pair alone says too little, so it takes the score of its dialogue. One that runs on, as a film's
# subtitles do, is judged in stretches of so many pairs.
STRETCH = 24
AT_ONCE = 2000  # stretches that are held as text


def likeness(corpus: Corpus, heap: np.ndarray) -> np.ndarray:
    """[heap] How like the own conversations each of these training pairs is."""
    ours, theirs = corpus.train.take(corpus.sources[OWN]), corpus.train.take(heap)
    length = int(np.clip(len(ours) // (2 * FEWEST_OWN), 1, STRETCH))  # so that the own have enough
    own, others = _stretches(ours, length), _stretches(theirs, length)
    rng = generator(0, "likeness")
    examples = _conversations(ours, own.take(rng.permutation(len(own))[:MOST_OWN]))
    sample = _conversations(theirs, others.take(rng.permutation(len(others))[:SAMPLE]))
    method, scores = Likeness(examples, sample, 0), np.empty(len(heap))
    for block in np.split(np.arange(len(others)), range(AT_ONCE, len(others), AT_ONCE)):
        some = others.take(block)
        scores[some.values] = method.score(_conversations(theirs, some))[some.rows]
    return scores


def _stretches(pairs: Pairs, length: int) -> Ragged:
    """[stretches] Indices into `pairs`, each from one dialogue."""
    sizes = np.unique(pairs.dialogue, return_counts=True)[1]
    dialogues = Ragged.from_lengths(np.argsort(pairs.dialogue, kind="stable"), sizes)
    starts = np.flatnonzero(dialogues.positions % length == 0)
    return Ragged(dialogues.values, np.append(starts, len(pairs)))


def _conversations(pairs: Pairs, stretches: Ragged) -> list[Conversation]:
    turns, texts = np.stack([pairs.last_turn, pairs.response]), pairs.turns.texts
    return [
        Conversation([Message("", texts[turn]) for turn in np.unique(turns[:, each]).tolist()])
        for each in stretches
    ]

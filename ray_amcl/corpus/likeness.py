"""How like the user's own pairs each other pair is, for a heap that is already held as pairs.

It reads the selection's features. But the selection's ridge learns from a sample of the heap, and a
pair says so little that a classifier needs all of it.
"""

import numpy as np
from scipy.sparse import vstack

from ray_amcl.config.data import OWN
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.ragged import Ragged
from ray_amcl.reading.conversation import Conversation, Message
from ray_amcl.seeds import generator
from ray_amcl.selection.choice import SAMPLE
from ray_amcl.selection.features import Features

# A pair takes the mean score of its dialogue. One that runs on, as a film's subtitles do, is judged
# in stretches of so many pairs.
STRETCH = 24
AT_ONCE = 4000  # pairs that are held as text
LOSS_WEIGHT = 2  # scikit-learn's C, for a loss in which an own pair weighs 1


def likeness(corpus: Corpus, heap: np.ndarray) -> np.ndarray:
    """[heap] The logit of a logistic regression that tells the own training pairs from these."""
    from sklearn.linear_model import LogisticRegression  # slow to import, and few runs need it

    own, rng = corpus.sources[OWN], generator(0, "likeness")
    samples = (corpus.train.take(rng.permutation(each)[:SAMPLE]) for each in (own, heap))
    ours, theirs = map(_conversations, samples)
    features, every = Features(ours, theirs), np.r_[own, heap]
    blocks = map(corpus.train.take, np.split(every, range(AT_ONCE, len(every), AT_ONCE)))
    vectors = vstack([features.vectors(_conversations(each))[0] for each in blocks], "csr")
    # What one pair alone has says nothing about any other.
    vectors = vectors[:, np.flatnonzero(np.bincount(vectors.indices) > 1)]
    is_own = np.arange(len(every)) < len(own)
    weights = np.where(is_own, 1, len(own) / len(heap))  # both sides weigh alike
    regression = LogisticRegression(C=LOSS_WEIGHT, tol=1e-6).fit(vectors, is_own, weights)
    stretches = _stretches(corpus.train.take(heap))
    sums = np.bincount(stretches, regression.decision_function(vectors)[len(own) :])
    return (sums / np.bincount(stretches))[stretches]


def _stretches(pairs: Pairs) -> np.ndarray:
    """[pairs] The number of each one's stretch, which is all from one dialogue."""
    sizes = np.unique(pairs.dialogue, return_counts=True)[1]
    dialogues = Ragged.from_lengths(np.argsort(pairs.dialogue, kind="stable"), sizes)
    return (np.cumsum(dialogues.positions % STRETCH == 0) - 1)[np.argsort(dialogues.values)]


def _conversations(pairs: Pairs) -> list[Conversation]:
    turns = zip(pairs.last_turn.tolist(), pairs.response.tolist(), strict=True)
    return [Conversation([Message("", pairs.turns.texts[at]) for at in each]) for each in turns]

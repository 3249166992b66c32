import numpy as np
import pytest

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.corpus import corpus_from_dialogues, load_corpus
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.words.vectors import WordVectors, load_vectors
from tests.plain.metrics import PlainScorer

# "purr" has no vector, and "." has the zero vector.
COMPASS = {"cats": (1, 0), "dogs": (0, 2), "sleep": (-3, 4), "the": (1, 1), ".": (0, 0)}


@pytest.fixture(scope="session")
def tiny():
    """8 words in training: cats 2, sleep 2, the, dogs, purr and "." 1 each. 5 bigrams."""
    corpus = corpus_from_dialogues([["the cats sleep", "cats sleep .", "dogs purr"]], DataConfig())
    matrix = np.array([COMPASS.get(word, (0, 0)) for word in corpus.words], np.float32)
    known = np.array([word in COMPASS for word in corpus.words])
    return corpus, WordVectors(matrix, known, name="compass", fingerprint="0")


@pytest.fixture(scope="session")
def scorer(tiny):
    return Scorer(*tiny)


@pytest.fixture(scope="session")
def plain(tiny):
    return PlainScorer(*tiny)


@pytest.fixture(scope="session")
def dailydialog(shared):
    config = DataConfig(
        path=str(shared / "corpora/dailydialog"),
        vectors=str(shared / "vectors/glove.6B.100d.subset.txt.gz"),
        drop_overlap=False,
    )
    corpus = load_corpus(config)
    return corpus, load_vectors(corpus, config)

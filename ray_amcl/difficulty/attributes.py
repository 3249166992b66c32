"""One difficulty score a training pair, for each attribute of Cai et al. and for a user's own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from ray_amcl.data.corpus import Corpus
from ray_amcl.data.pairs import NO_TURN, Pairs
from ray_amcl.data.vectors import WordVectors, sif_embeddings
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.plugins import is_import_path, resolve
from ray_amcl.ragged import Ragged

End = Literal["low", "high"]

# Where less of an embedding's length than this is left, its direction is rounding error.
LEAST_RESIDUAL = 1e-5


def specificity(corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """Eq. 1: the mean over a response's words of their normalised inverse document frequency."""
    responses = corpus.train.response_words
    containing = np.bincount(_distinct_words(responses).values)  # [words] N_w
    idf = np.log(len(responses) / containing[responses.values])
    # Where all words are equally frequent, none is more specific than another.
    nidf = (idf - idf.min()) / (np.ptp(idf) or 1.0)
    return np.bincount(responses.rows, nidf) / responses.lengths


def repetitiveness(corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """Eq. 2: the share of a response's words that stand earlier in it."""
    responses = corpus.train.response_words
    return (responses.lengths - _distinct_words(responses).lengths) / responses.lengths


def relatedness(corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """The cosine between a response and the turn that it answers."""
    return _similarity_to_response(corpus.train.last_turn, corpus, vectors)


def continuity(corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """The cosine between a response and the turn after it, where there is one."""
    return _similarity_to_response(corpus.train.following, corpus, vectors)


def length(corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """A response's words. Not in the paper: it is the control that the others should beat."""
    return corpus.turns.words.lengths[corpus.train.response].astype(np.float64)


@dataclass(frozen=True)
class Attribute:
    easy_end: End
    score: Callable[[Corpus, WordVectors], np.ndarray] | None  # None where it takes a model


ATTRIBUTES = {
    "specificity": Attribute("low", specificity),
    "repetitiveness": Attribute("low", repetitiveness),
    "relatedness": Attribute("high", relatedness),
    "continuity": Attribute("high", continuity),
    "confidence": Attribute("high", None),
    "length": Attribute("low", length),
}


def easy_end(name: str) -> End:
    """Which scores are easy. A user's function or column is taken to measure difficulty."""
    return ATTRIBUTES[name].easy_end if name in ATTRIBUTES else "low"


def as_difficulty(name: str, scores: np.ndarray) -> np.ndarray:
    """[pairs] An attribute's scores, turned so that low is easy."""
    return scores if easy_end(name) == "low" else -scores


def score_attribute(name: str, corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """[training pairs] float64, NaN where undefined.

    `name` is a built-in attribute, `package.module:function`, or a numeric column of the corpus.
    """
    if name in ATTRIBUTES:
        score = ATTRIBUTES[name].score
        if score is None:
            raise ValueError(f"{name} is scored by a trained model, not from the text")
        return score(corpus, vectors)
    columns = corpus.train.columns
    if name in columns:
        return columns[name].astype(np.float64)
    if is_import_path(name):
        return score_by_function(name, resolve("attribute", name), corpus.train)
    raise UserError(f"Unknown attribute {name!r}. {did_you_mean(name, [*ATTRIBUTES, *columns])}")


def _distinct_words(sentences: Ragged) -> Ragged:
    keys = np.sort(sentences.rows << 32 | sentences.values)
    return sentences.with_values(keys & 0xFFFFFFFF).where(np.diff(keys, prepend=-1) != 0)


def _similarity_to_response(others: np.ndarray, corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """[pairs] The cosine of each training response with its turn of `others` [pairs]."""
    pairs = corpus.train
    defined = others != NO_TURN
    turns = np.union1d(np.union1d(pairs.last_turn, pairs.response), others[defined])
    directions = _directions(sif_embeddings(corpus.turns.words.take(turns), vectors, corpus.counts))
    scores = np.full(len(pairs), np.nan)
    scores[defined] = np.vecdot(
        directions[np.searchsorted(turns, pairs.response[defined])],
        directions[np.searchsorted(turns, others[defined])],
    )
    return scores


def _directions(embeddings: np.ndarray) -> np.ndarray:
    """[turns, width] Unit vectors without the first singular vector; NaN where nothing is left.

    All sentences share that direction (Arora et al. 2017). Left in, it makes long turns alike.
    """
    before = np.linalg.norm(embeddings, axis=1, keepdims=True)
    common = np.linalg.eigh(embeddings.T @ embeddings).eigenvectors[:, -1]
    residuals = embeddings - np.outer(embeddings @ common, common)
    after = np.linalg.norm(residuals, axis=1, keepdims=True)
    residuals /= np.where(after > LEAST_RESIDUAL * before, after, np.nan)
    return residuals


def score_by_function(name: str, function: object, pairs: Pairs) -> np.ndarray:
    """[pairs] What a user's `function` of (context, response) gives."""
    if not callable(function):
        raise UserError(f"The attribute {name} must be a function of (context, response).")
    scores = np.empty(len(pairs))
    for pair in range(len(pairs)):
        response = pairs.response_text(pair)
        try:
            score = function(pairs.context_text(pair), response)
        except Exception as error:
            raise UserError(
                f"The attribute {name}, called with (context, response), "
                f"raised {type(error).__name__} on the response {response!r}: {error}"
            ) from error
        if score is None:
            score = math.nan
        if not isinstance(score, Real | np.bool_) or math.isinf(score):
            raise UserError(
                f"The attribute {name} returned {score!r} for the response {response!r}. "
                "It must return a finite number, or None where it is undefined."
            )
        scores[pair] = score
    return scores

"""One difficulty score a training pair, for each built-in attribute and for a user's own."""

from collections.abc import Callable

import numpy as np

from ray_amcl.config.curriculum import BUILT_IN, COLUMN, easy_end
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.difficulty.relevance import relevance
from ray_amcl.difficulty.similarity import similarity_to_response
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.plugins import is_import_path, number_from, resolve
from ray_amcl.ragged import Ragged
from ray_amcl.selection.fit import fit
from ray_amcl.words.vectors import WordVectors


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
    return similarity_to_response(corpus.train.last_turn, corpus, vectors)


def continuity(corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """The cosine between a response and the turn after it, where there is one."""
    return similarity_to_response(corpus.train.following, corpus, vectors)


def length(corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """A response's words. Not in the paper: it is the control that the others should beat."""
    return corpus.turns.words.lengths[corpus.train.response].astype(np.float64)


def fit_of_pairs(corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """How surely a response belongs to the turn that it answers. Not in the paper."""
    sides = corpus.train.last_turn_words, corpus.train.response_words
    return fit(*([*map(" ".join, corpus.decode(each))] for each in sides))


ATTRIBUTES: dict[str, Callable[[Corpus, WordVectors], np.ndarray] | None] = {
    "specificity": specificity,
    "repetitiveness": repetitiveness,
    "relatedness": relatedness,
    "continuity": continuity,
    "confidence": None,  # it takes a model
    "length": length,
    "fit": fit_of_pairs,
    "relevance": relevance,
}


def as_difficulty(name: str, scores: np.ndarray) -> np.ndarray:
    """[pairs] An attribute's scores, turned so that low is easy."""
    return scores if easy_end(name) == "low" else -scores


def built_in(name: str, pairs: Pairs) -> str | None:
    """The built-in attribute that `name` means, if it means one."""
    if name in ATTRIBUTES and name in pairs.columns:
        raise UserError(
            f"{name} is both a built-in attribute and a column of the corpus. Among the "
            f"attributes, write {BUILT_IN}{name} for the first or {COLUMN}{name} for the second."
        )
    return bare if (bare := name.removeprefix(BUILT_IN)) in ATTRIBUTES else None


def score_attribute(name: str, corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """[training pairs] float64, NaN where undefined.

    `name` is a built-in attribute, `package.module:function`, or a numeric column of the corpus.
    """
    if ours := built_in(name, corpus.train):
        score = ATTRIBUTES[ours]
        if score is None:
            raise ValueError(f"{name} is scored by a trained model, not from the text")
        return score(corpus, vectors)
    columns = corpus.train.columns
    for column in (name, name.removeprefix(COLUMN)):
        if column in columns:
            return columns[column].astype(np.float64)
    if is_import_path(name):
        return score_by_function(name, resolve("attribute", name), corpus.train)
    raise UserError(f"Unknown attribute {name!r}. {did_you_mean(name, [*ATTRIBUTES, *columns])}")


def _distinct_words(sentences: Ragged) -> Ragged:
    keys = np.sort(sentences.rows << 32 | sentences.values)
    return sentences.with_values(keys & 0xFFFFFFFF).where(np.diff(keys, prepend=-1) != 0)


def score_by_function(name: str, function: object, pairs: Pairs) -> np.ndarray:
    """[pairs] What a user's `function` of (context, response) gives."""
    if not callable(function):
        raise UserError(f"The attribute {name} must be a function of (context, response).")
    label, scores = f"The attribute {name}, called with (context, response),", np.empty(len(pairs))
    for pair in range(len(pairs)):
        texts = pairs.context_text(pair), pairs.response_text(pair)
        scores[pair] = number_from(label, function, texts, f"the response {texts[1]!r}")
    return scores

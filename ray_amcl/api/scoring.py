"""Dialogues in memory to pairs, and a score for each pair on each attribute."""

import logging
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ray_amcl.config.curriculum import BUILT_IN, TEXT_ATTRIBUTES
from ray_amcl.config.data import DataConfig
from ray_amcl.config.validation import validate
from ray_amcl.corpus.corpus import corpus_from_dialogues
from ray_amcl.corpus.messages import context_messages, reply_of
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.difficulty.attributes import score_attribute, score_by_function
from ray_amcl.errors import UserError
from ray_amcl.reading.chat import message
from ray_amcl.words.vectors import load_vectors

Attribute = Callable[[list[str], str], float | None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pair:
    context: list[str]  # system turns, then the history, oldest first
    response: str
    messages: list[dict[str, str]]  # the same as `role` and `content`; the response is the last


class ScoredPairs:
    """A dataset of `Pair`s for a `DataLoader`, as `score_dialogues` makes it.

    `scores` has an array [pairs] for each attribute, NaN where a score is undefined. `dropped`
    counts what was left out, by reason.
    """

    def __init__(
        self, pairs: Pairs, scores: dict[str, np.ndarray], dropped: dict[str, int]
    ) -> None:
        self._pairs, self.scores, self.dropped = pairs, scores, dropped

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: int) -> Pair:
        pair = range(len(self))[operator.index(index)]
        response = self._pairs.response_text(pair)
        messages = [
            *context_messages(self._pairs, pair),
            message("assistant", reply_of(self._pairs, pair)),
        ]
        return Pair(self._pairs.context_text(pair), response, messages)

    def __iter__(self) -> Iterator[Pair]:
        return map(self.__getitem__, range(len(self)))


def score_dialogues(
    dialogues: Iterable[Any],
    attributes: Iterable[str] = TEXT_ATTRIBUTES,
    *,
    custom: Mapping[str, Attribute | ArrayLike] | None = None,
    history: int = 3,
    responder: str | None = None,
    vectors: str | Path | None = None,
) -> ScoredPairs:
    """Cut dialogues into pairs of a context and a response, in order, and score each pair.

    A dialogue is a list of strings, a list of {role, content}, or any record that a JSON corpus
    may hold. `attributes` are built-in names or numeric fields of the records. `custom` gives
    others by name: a function of (context, response), or a number for each pair. `history`,
    `responder` and `vectors` are the `data` keys of those names.

    >>> pairs = score_dialogues([["Tea?", "Yes, please.", "Milk?"]], ["length"])
    >>> pairs[1].context, pairs[1].response, pairs.scores["length"].tolist()
    (['Tea?', 'Yes, please.'], 'Milk?', [4.0, 2.0])
    """
    if isinstance(dialogues, str | Path | Mapping):
        raise UserError(f"Expected a list of dialogues, but got a {type(dialogues).__name__}.")
    names, custom = [attributes] if isinstance(attributes, str) else list(attributes), custom or {}
    if {"confidence", f"{BUILT_IN}confidence"} & ({*names} - {*custom}):
        raise UserError(
            "confidence takes a model. Give minus each pair's loss under yours, as "
            'custom={"confidence": scores}.'
        )
    settings = {"history": history, "responder": responder, "vectors": vectors and str(vectors)}
    config = validate(DataConfig, settings)
    corpus = corpus_from_dialogues(dialogues, config)
    for reason, count in corpus.audit["dropped"].items():
        log.warning("Dropped %s: %s.", reason, f"{count:,}")

    word_vectors = cache(lambda: load_vectors(corpus, config))
    scores = {
        name: score_attribute(name, corpus, word_vectors()) for name in names if name not in custom
    }
    for name, given in custom.items():
        if callable(given):
            scores[name] = score_by_function(name, given, corpus.train)
        else:
            scores[name] = as_scores(name, given, len(corpus.train))
    for name in [name for name, each in scores.items() if np.isnan(each).all()]:
        log.warning("No pair has a %s, so that attribute is dropped.", name)
        del scores[name]
    return ScoredPairs(corpus.train, scores, dict(corpus.audit["dropped"]))


def as_scores(name: str, values: ArrayLike, pairs: int | None) -> np.ndarray:
    """[pairs] float64, a copy. Without `pairs`, any number of them will do."""
    try:
        scores = np.asarray(values, np.float64).copy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"The scores of {name} are not an array of numbers: {error}") from error
    if scores.ndim != 1 or not len(scores) or pairs not in (None, len(scores)):
        wanted = "pair" if pairs is None else f"of the {pairs:,} pairs"
        raise UserError(f"{name} needs a score for each {wanted}, but has shape {scores.shape}.")
    if np.isinf(scores).any():
        raise UserError(f"A score of {name} is infinite. Where one is undefined, make it NaN.")
    return scores

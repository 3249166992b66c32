"""Does a reply answer its context? Two pretrained models say, and no reference is needed."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ray_amcl.config.metrics import RELEVANCE, RELEVANCE_MODELS, RELEVANCE_TURNS
from ray_amcl.errors import UserError
from ray_amcl.metrics.embedding import cosines
from ray_amcl.words.tokeniser import detokenise, is_punctuation, tokenise

# The mean of mismatched replies, and the deviation of true and mismatched ones together, on five
# English corpora. They are fixed, so that a score means the same in every run.
COSINE, GAIN = (0.15, 0.17), (0.2, 0.5)
EARLIER = 0.5  # the weight of a turn, against the one after it
# Shares of a reply's words between which its credit falls from all to none.
SAME_WORDS, SAME_PHRASES = (0.6, 0.9), (0.2, 0.6)
PHRASE = 3  # words

log = logging.getLogger(__name__)


def relevance(contexts: Sequence[Sequence[str]], replies: Sequence[str]) -> np.ndarray:
    """[replies] A context is its turns, oldest first. An empty reply gets the lowest score."""
    turns = [[*filter(None, map(_plain, each[-RELEVANCE_TURNS:]))] or [""] for each in contexts]
    said = [*map(_plain, replies)]
    lowest, highest = RELEVANCE.bounds
    scores = np.full(len(said), float(lowest))
    if rows := [row for row, reply in enumerate(said) if reply]:
        turns, said = [turns[row] for row in rows], [said[row] for row in rows]
        parts = (_cosines(turns, said), *COSINE), (_gains(turns, said), *GAIN)
        both = sum(np.clip((x - mean) / sd, lowest / 2, highest / 2) for x, mean, sd in parts)
        scores[rows] = np.minimum(both, both * np.array([*map(originality, turns, said)]))
    return scores


def originality(turns: Sequence[str], reply: str) -> float:
    """1 for a reply in its own words, and 0 for a copy, which both models would rank first."""
    said, heard = _words(reply), [*map(_words, turns)]
    known = {word for turn in heard for word in turn}
    phrases = {phrase for turn in heard for phrase in _phrases(turn)}
    starts = [start for start, phrase in enumerate(_phrases(said)) if phrase in phrases]
    copied = {
        SAME_WORDS: sum(word in known for word in said),
        SAME_PHRASES: len({start + word for start in starts for word in range(PHRASE)}),
    }
    return min(float(np.interp(n / max(len(said), 1), ends, (1, 0))) for ends, n in copied.items())


def _cosines(contexts: list[list[str]], replies: list[str]) -> np.ndarray:
    """[replies] With the weighted sum of the turns' vectors."""
    vectors = networks()[0].vectors([*replies, *(turn for each in contexts for turn in each)])
    said, *heard = np.split(vectors, np.cumsum([len(replies), *map(len, contexts[:-1])]))
    topics = np.stack([EARLIER ** np.arange(len(each)) @ each[::-1] for each in heard])
    return cosines(said, topics)


def _gains(contexts: list[list[str]], replies: list[str]) -> np.ndarray:
    """[replies] Nats a token by which the context makes it likelier, as dialogue in a story."""
    prompts = ["".join(f'"{turn}"\n\n' for turn in each) + '"' for each in contexts]
    likelihoods = networks()[1].log_likelihoods
    return likelihoods(prompts, replies) - likelihoods(['"'] * len(replies), replies)


@cache
def networks() -> tuple[Any, Any]:
    """The sentence encoder and the language model, downloaded if need be."""
    from ray_amcl.models.pretrained.files import locate
    from ray_amcl.models.pretrained.relevance import LanguageModel, SentenceEncoder

    log.info("Opening %s, for relevance.", " and ".join(RELEVANCE_MODELS))
    try:
        encoder, writer = (locate(*each, weights=True) for each in RELEVANCE_MODELS.items())
        return SentenceEncoder(encoder), LanguageModel(writer)
    except UserError as error:  # they name the keys of a model that is trained
        reason = str(error).removeprefix("model.path: ").replace("model.name=pretrained", "it")
        raise UserError(f"relevance: {reason}") from error


def _plain(text: str) -> str:
    """As a word model would write it, so that case and spacing favour no model."""
    return detokenise(tokenise(text))


def _words(text: str) -> list[str]:
    return [word for word in tokenise(text.replace("'", "")) if not is_punctuation(word)]


def _phrases(words: list[str]) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + PHRASE]) for start in range(len(words) - PHRASE + 1)]

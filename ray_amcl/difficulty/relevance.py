"""The metric `relevance` as an attribute: a response that plainly answers its context is easy."""

import logging
from functools import partial

import numpy as np

from ray_amcl.cache import Arrays, cached
from ray_amcl.config.metrics import relevance_signature
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.metrics import relevance as metric
from ray_amcl.words.vectors import WordVectors

PAIRS_AT_ONCE = 2000  # about a minute's work, which is the most that an interruption loses

log = logging.getLogger(__name__)


def relevance(corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    pairs, parts = corpus.train, []

    def compute(first: int, contexts: list[list[str]], responses: list[str]) -> Arrays:
        log.info(f"Once, for the cache: relevance, from pair {first + 1:,} of {len(pairs):,}.")
        return {"scores": metric.relevance(contexts, responses)}

    for first in range(0, len(pairs), PAIRS_AT_ONCE):
        rows = range(len(pairs))[first : first + PAIRS_AT_ONCE]
        texts = [*map(pairs.context_text, rows)], [*map(pairs.response_text, rows)]
        key = [relevance_signature(), texts]
        parts.append(cached("relevance", key, partial(compute, first, *texts))["scores"])
    return np.concatenate(parts)

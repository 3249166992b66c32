"""The pools of a mixture: the sources, or bands of likeness to the own pairs."""

from functools import partial
from itertools import pairwise

import numpy as np

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import OWN
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.curriculum.pools import Pool
from ray_amcl.difficulty.likeness import likeness
from ray_amcl.difficulty.pool_fit import pool_fit
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.words.vectors import WordVectors

BAND_EDGES = (0, 5, 12, 20, 30, 45, 70, 100)  # per cent of the heap, likest first
STOCK_TEXT = 0.2  # a fall in fit that shows a stock passage in the replies, such as a disclaimer


def pool_names(config: CurriculumConfig, corpus: Corpus) -> list[str]:
    """Of the pools that are no attribute's. It refuses settings that the corpus cannot meet."""
    others = [name for name in corpus.sources if name != OWN]
    for name in config.without:
        if name not in others:
            hint = did_you_mean(name, others) if others else "Set data.sources."
            raise UserError(f"curriculum.without: there is no source {name!r}. {hint}")
    if config.policy == "none" or config.pools == "attributes":
        if config.closing and not others:
            raise UserError("curriculum.closing needs data.sources, or every pair is your own.")
        return []
    names = [name for name in others if name not in config.without]
    if config.pools == OWN:
        names = [OWN]
    elif config.pools == "sources" and OWN in config.named_in_mixture:
        names.append(OWN)
    if not others and corpus.audit.get("chosen") is not None:
        raise UserError(
            "Nothing in data.sources is as like your conversations as they are like each other, so "
            "there is nothing to mix. To train on the nearest all the same, set selection.records."
        )
    if not names or not others:
        raise UserError(
            f"curriculum.pools={config.pools} needs other corpora to draw from. Set data.sources "
            "to a folder of them or to one file, beside your own in data.path."
        )
    alone = (
        config.pools == "sources" and len(names) == 1 and names[0] not in config.named_in_mixture
    )
    if config.pools == "likeness" or alone:
        heap = sum(len(corpus.sources[name]) for name in names)
        if heap < 100:
            raise UserError(f"data.sources has {heap} pairs, and bands of likeness need 100.")
        names = [f"likest {low}-{high}%" for low, high in pairwise(BAND_EDGES)]
    config.weights(names)
    return names


def make_pools(
    config: CurriculumConfig, corpus: Corpus, vectors: WordVectors, words_read: int | None
) -> list[Pool]:
    """`words_read` is how much of a response the model learns from, if not all."""
    names = pool_names(config, corpus)
    if set(names) <= corpus.sources.keys():
        members = [corpus.sources[name] for name in names]
    else:
        own = corpus.sources[OWN]
        heap = np.setdiff1d(corpus.pairs_without(config.without), own)
        scores = likeness(corpus.train.take(np.append(own, heap)), np.arange(len(own)))
        ranked = heap[np.argsort(-scores[len(own) :], kind="stable")]
        members = np.split(ranked, np.array(BAND_EDGES[1:-1]) * len(ranked) // 100)
    if not names or not config.learns:
        return [*map(Pool, names, members)]
    mean_fit, own = partial(pool_fit, corpus=corpus, vectors=vectors), corpus.sources[OWN]
    if mean_fit(own, words_read=words_read) < mean_fit(own) - STOCK_TEXT:
        words_read = None  # the user wants such text, and the gradients tell theirs from others
    return [
        Pool(name, pairs, fit=mean_fit(pairs, words_read=words_read))
        for name, pairs in zip(names, members, strict=True)
    ]

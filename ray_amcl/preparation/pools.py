"""The pools of a mixture: the sources, or bands of likeness to the own pairs."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import OWN
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.curriculum.pools import Pool
from ray_amcl.difficulty.fit import fit
from ray_amcl.difficulty.likeness import likeness
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.seeds import generator
from ray_amcl.words.vectors import WordVectors

BAND_EDGES = (0, 5, 12, 20, 30, 45, 70, 100)  # per cent of the heap, likest first
FIT_PAIRS = 20_000  # enough for a mean


def pool_names(config: CurriculumConfig, corpus: Corpus) -> list[str]:
    """Of the pools that are no attribute's. It refuses settings that the corpus cannot meet."""
    others = [name for name in corpus.sources if name != OWN]
    for name in config.without:
        if name not in others:
            hint = did_you_mean(name, others) if others else "Set data.sources."
            raise UserError(f"curriculum.without: there is no source {name!r}. {hint}")
    if config.closing and not others:
        raise UserError("curriculum.closing needs data.sources: without, every pair is your own.")
    if config.policy == "none" or config.pools == "attributes":
        return []
    names = [name for name in others if name not in config.without]
    if config.pools == OWN:
        names = [OWN]
    if not names or not others:
        raise UserError(
            f"curriculum.pools={config.pools} needs other corpora to draw from. Set data.sources "
            "to a folder of them or to one file, beside your own in data.path."
        )
    if config.pools == "likeness" or (config.pools == "sources" and len(names) == 1):
        heap = sum(len(corpus.sources[name]) for name in names)
        if heap < 100:
            raise UserError(f"data.sources has {heap} pairs, and bands of likeness need 100.")
        names = [f"likest {low}-{high}%" for low, high in pairwise(BAND_EDGES)]
    if config.policy == "fixed" and config.mixture and len(config.mixture) != len(names):
        raise UserError(f"curriculum.mixture needs a weight for each of: {', '.join(names)}.")
    return names


def make_pools(config: CurriculumConfig, corpus: Corpus, vectors: WordVectors) -> list[Pool]:
    names = pool_names(config, corpus)
    if set(names) <= corpus.sources.keys():
        members = [corpus.sources[name] for name in names]
    else:
        own = corpus.sources[OWN]
        heap = np.setdiff1d(corpus.pairs_without(config.without), own)
        scores = likeness(corpus.train.take(np.append(own, heap)), np.arange(len(own)))
        ranked = heap[np.argsort(-scores[len(own) :], kind="stable")]
        members = np.split(ranked, np.array(BAND_EDGES[1:-1]) * len(ranked) // 100)
    return [
        Pool(name, pairs, fit=_mean_fit(pairs, corpus, vectors) if config.learns else 1.0)
        for name, pairs in zip(names, members, strict=True)
    ]


def _mean_fit(pairs: np.ndarray, corpus: Corpus, vectors: WordVectors) -> float:
    """Within the pool: across sources, any two turns on one topic would seem to go together."""
    sample = np.sort(generator(0, "fit of a pool").permutation(pairs)[:FIT_PAIRS])
    return float(fit(replace(corpus, train=corpus.train.take(sample)), vectors).mean())

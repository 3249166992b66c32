"""The pools of a mixture: the sources, or bands of a ranking by likeness to the own pairs."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import OWN
from ray_amcl.config.run import RunConfig
from ray_amcl.corpus.chosen import ranks_of
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.likeness import likeness
from ray_amcl.curriculum.bands import Band, bands_of
from ray_amcl.curriculum.pools import Pool
from ray_amcl.difficulty.pool_fit import pool_fit
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.models.base import model_class
from ray_amcl.preparation.loaded import LoadedData
from ray_amcl.reading.sources import source_configs

PERCENTILES = (0, 5, 12, 20, 30, 45, 70, 100)  # the bands of a heap that has no cut, likest first
STOCK_TEXT = 0.2  # a fall in fit that shows a stock passage in the replies, such as a disclaimer


def pool_names(run: RunConfig, config: CurriculumConfig, data: LoadedData) -> list[str]:
    """Of the pools that are no attribute's. It refuses settings that the corpus cannot meet."""
    others = [name for name in data.corpus.sources if name != OWN]
    # A selection may have kept nothing of a source.
    known = [*source_configs(run.data)] if run.selection and config.without else others
    for name in config.without:
        if name not in known:
            hint = did_you_mean(name, known) if known else "Set data.sources."
            raise UserError(f"curriculum.without: there is no source {name!r}. {hint}")
    has_pools = config.policy != "none" and config.pools != "attributes"
    if run.train.own_epochs and not (others and has_pools):
        return []  # one shuffled pass over what there is, if anything, and then the own
    if not has_pools:
        if config.closing and not others:
            raise UserError("curriculum.closing needs data.sources, or every pair is your own.")
        return []
    if bands := _bands_at_the_cut(run, config, data):
        names = [band.name for band in bands]
    else:
        names = _sources_or_percentiles(config, data.corpus, others)
    if run.train.own_epochs and config.pools != OWN:
        names = [name for name in names if name != OWN] + [OWN] * run.finds_amount
    config.weights(names)
    return names


def _sources_or_percentiles(
    config: CurriculumConfig, corpus: Corpus, others: list[str]
) -> list[str]:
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
    if config.pools != "likeness" and not alone:
        return names
    if (heap := sum(len(corpus.sources[name]) for name in names)) < 100:
        raise UserError(f"data.sources has {heap} pairs, and bands of likeness need 100.")
    return [f"likest {low}-{high}%" for low, high in pairwise(PERCENTILES)]


def make_pools(run: RunConfig, config: CurriculumConfig, data: LoadedData) -> list[Pool]:
    if not (names := pool_names(run, config, data)):
        return []
    corpus = data.corpus
    stop = [Pool(names.pop(), corpus.sources[OWN])] if run.finds_amount else []
    if bands := _bands_at_the_cut(run, config, data):
        return [*bands, *stop]  # the selection has taken out replies that do not belong
    members = (
        [corpus.sources[name] for name in names]
        if set(names) <= corpus.sources.keys()
        else _by_percentile(config, data)
    )
    pools = [*map(Pool, names, members)]
    return [*(_with_fit(pools, run, data) if config.learns else pools), *stop]


def _bands_at_the_cut(run: RunConfig, config: CurriculumConfig, data: LoadedData) -> list[Band]:
    """Of a single pass over a selection."""
    if data.cut is None or config.pools != "likeness" or not run.train.own_epochs:
        return []
    ranks = ranks_of(data.corpus)
    ranks[np.setdiff1d(np.arange(len(ranks)), data.corpus.pairs_without(config.without))] = 0
    return bands_of(ranks, data.cut)


def _by_percentile(config: CurriculumConfig, data: LoadedData) -> list[np.ndarray]:
    corpus = data.corpus
    heap = np.setdiff1d(corpus.pairs_without(config.without), corpus.sources[OWN])
    ranks = -likeness(corpus, heap) if data.cut is None else ranks_of(corpus)[heap]
    ranked = heap[np.argsort(ranks, kind="stable")]
    return np.split(ranked, np.array(PERCENTILES[1:-1]) * len(ranked) // 100)


def _with_fit(pools: list[Pool], run: RunConfig, data: LoadedData) -> list[Pool]:
    words_read = model_class(run.model).words_read(run.model)
    mean_fit = partial(pool_fit, corpus=data.corpus)
    own = data.corpus.sources[OWN]
    if mean_fit(own, words_read=words_read) < mean_fit(own) - STOCK_TEXT:
        words_read = None  # the user wants such text, and the gradients tell theirs from others
    return [replace(pool, fit=mean_fit(pool.pairs, words_read=words_read)) for pool in pools]

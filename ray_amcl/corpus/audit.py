"""What `ray-amcl data` shows: an account of what was read, and the pairs themselves."""

from collections.abc import Iterator
from typing import Any

from ray_amcl.config.data import OWN, DataConfig
from ray_amcl.corpus.corpus import finish
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.corpus.messages import context_messages
from ray_amcl.corpus.mixing import load_with_sources, prepared_sources
from ray_amcl.corpus.preparation import Prepared
from ray_amcl.corpus.size import check_size
from ray_amcl.corpus.splitting import TRAIN
from ray_amcl.reading.layout import SPLITS


def describe(config: DataConfig) -> dict[str, Any]:
    """The audit and a few training pairs, also of a corpus too small to fill three splits."""
    check_size(config, with_sources=True)
    prepared = load_prepared(config)
    corpus = finish(prepared, config)
    pairs = corpus.train if len(corpus.train) else prepared.pairs
    examples = [
        {
            "file": corpus.files[pairs.file[pair]],
            "record": int(pairs.record[pair]),
            "context": context_messages(pairs, pair),
            "response": pairs.response_text(pair),
        }
        for pair in sorted({0, len(pairs) // 2, len(pairs) - 1})
    ]
    audit = load_with_sources(config).audit if config.sources else corpus.audit
    return audit | {"examples": examples}


def read_pairs(config: DataConfig) -> Iterator[dict[str, Any]]:
    """Every pair in the order and wording read, before overlap is dropped or noise added.

    With sources, each names its own. Those of near-copies, or outside `data.share`, have the
    split "left out".
    """
    own = load_prepared(config)
    if config.sources is None:
        yield from _pairs(own)
        return
    yield from (pair | {"source": OWN} for pair in _pairs(own))
    for name, _, prepared in prepared_sources(own, config):
        yield from (pair | {"source": name} for pair in _pairs(prepared))


def _pairs(prepared: Prepared) -> Iterator[dict[str, Any]]:
    for index, split in enumerate(prepared.splits.tolist()):
        yield {
            "split": "left out" if split < TRAIN else SPLITS[split],
            "context": prepared.pairs.context_text(index),
            "response": prepared.pairs.response_text(index),
        }

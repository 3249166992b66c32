"""A few conversations of the heap, the same for every run, on which to measure forgetting."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.builder import Builder
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.corpus.turns import Ground
from ray_amcl.reading.conversation import BadRecord
from ray_amcl.reading.source import Audit, Source
from ray_amcl.reading.sources import source_configs
from ray_amcl.selection.heap import Heap

CONVERSATIONS = 64


class HeapSample(NamedTuple):
    pairs: Pairs
    words: list[str]  # what the ids in its turns refer to


def sample_of(heap: Heap, data: DataConfig) -> HeapSample | None:
    """Without tools, which not every model is shown. None if that leaves no pair.

    It is not kept from any selection: the verdict leaves out what a trial turned out to take.
    """
    builder, configs = Builder(data.history, audit := Audit()), source_configs(data)
    for place, conversation, _ in heap.sample(CONVERSATIONS):
        with suppress(BadRecord):  # it is past a limit
            builder.add(conversation, Source(Path(place.file), configs[place.source], audit))
    if Ground.WORDS not in builder.grounds:
        return None
    pairs = builder.finish().take(np.flatnonzero(np.equal(builder.grounds, Ground.WORDS)))
    turns = replace(pairs.turns, exchanges={})
    return HeapSample(replace(pairs, turns=turns), list(builder.word_ids))

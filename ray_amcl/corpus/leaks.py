"""The leak filter, applied to corpora that are already arrays."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from ray_amcl.config.data import DataConfig
from ray_amcl.copies.leaks import LeakFilter
from ray_amcl.copies.near_copies import Side, Text
from ray_amcl.corpus import copies_in_format_3
from ray_amcl.corpus.preparation import Prepared
from ray_amcl.corpus.splitting import LEFT_OUT, TRAIN, conversation_turns


def held_out_of(own: Prepared) -> LeakFilter:
    side = Side.of(conversation_turns(own.pairs.turns, own.turn_counts))
    return LeakFilter(side, np.unique(own.conversations[own.splits > TRAIN]).tolist())


def leak_remover(own: Prepared, config: DataConfig) -> Callable[[Prepared], Prepared]:
    """A function from a source to what is left of it without its leaks."""
    if config.copies == "exact":
        return lambda source: source
    find = (
        partial(_leaks_in_format_3, own) if config.old_rules else partial(_leaks, held_out_of(own))
    )
    return lambda source: _without(source, find(source))


def _leaks(held_out: LeakFilter, source: Prepared) -> np.ndarray:
    """[conversations]"""
    spoken, system = (
        conversation_turns(source.pairs.turns, source.turn_counts, each) for each in (False, True)
    )
    return held_out.leaks([*map(Text.of, spoken, map(" ".join, system))])


def _leaks_in_format_3(own: Prepared, source: Prepared) -> np.ndarray:
    ours = [*map(" ".join, conversation_turns(own.pairs.turns, own.turn_counts))]
    turns = iter(source.pairs.turns.texts)
    theirs = [" ".join(islice(turns, count)) for count in source.turn_counts.tolist()]
    return copies_in_format_3.leaks(own.pairs, own.conversations, own.splits, ours, theirs)


def _without(source: Prepared, leaks: np.ndarray) -> Prepared:
    """Less the `leaks` [conversations], whose words then count for nothing."""
    if not leaks.any():
        return source
    kept = np.flatnonzero(np.repeat(~leaks, source.turn_counts))
    return replace(
        source,
        splits=np.where(leaks[source.conversations], LEFT_OUT, source.splits),
        counts=np.bincount(source.pairs.turns.words.take(kept).values, minlength=len(source.words)),
        training_turns=kept,
    )

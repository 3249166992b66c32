"""A selection as a run's sources: made once from the heap, and found again by its places."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ray_amcl.config.data import OWN, DataConfig
from ray_amcl.config.selection import LEAST_CUT, REACH, SelectionConfig
from ray_amcl.copies.leaks import LEAKS
from ray_amcl.corpus.builder import Builder
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.leaks import held_out_of
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.corpus.own import training_conversations
from ray_amcl.corpus.preparation import Prepared, prepare
from ray_amcl.reading.conversation import BadRecord
from ray_amcl.reading.places import Place, Placed
from ray_amcl.reading.source import Audit, Source
from ray_amcl.selection.choice import choose
from ray_amcl.selection.heap import Heap
from ray_amcl.store.run_folder import RunFolder


class Ranking(NamedTuple):
    ranked: list[Placed]
    cut: int  # how many the selection itself keeps
    leaks: int = 0  # conversations that it left out as copies of held-out ones

    def head(self, amount: float | None) -> "Ranking":
        """So many times the cut."""
        count = self.cut if amount is None else round(amount * max(self.cut, LEAST_CUT))
        return self._replace(ranked=self.ranked[:count])


def reserve_for(amount: float | None) -> float:
    """Every amount up to `REACH` is taken from one and the same ranking."""
    return 1 if amount is None else max(amount, REACH)


def rank_for_run(data: DataConfig, config: SelectionConfig, heap: Heap, reserve: float) -> Ranking:
    """By the own training conversations alone, so that the held-out ones still test the choice."""
    own = load_prepared(data)
    conversations = [each.conversation for each in training_conversations(own, data)]
    selection = choose(conversations, heap, config, held_out_of(own), data.seed, reserve)
    return Ranking(selection.ranked, selection.amount, len(selection.refused.get(LEAKS, ())))


def stored_choice(run: RunFolder, data: DataConfig) -> list[Placed] | None:
    """What that run chose, read again, if it had a selection."""
    places = (run.read("inputs") or {}).get("audit", {}).get("chosen")
    return None if places is None else Heap(data).at([Place(*each) for each in places])


def stored_ranking(run: RunFolder, data: DataConfig) -> Ranking | None:
    chosen, inputs = stored_choice(run, data), run.read("inputs") or {}
    return None if chosen is None else Ranking(chosen, inputs["cut"], inputs["leaks"])


def ranks_of(corpus: Corpus) -> np.ndarray:
    """[training pairs] The rank of each one's conversation, from 1. The own pairs have 0."""
    ranks = np.zeros(len(corpus.train), int)
    sources = np.array([source for source, *_ in corpus.audit["chosen"]], str)
    for name, pairs in corpus.sources.items():
        if name != OWN:  # `by_source` has numbered its conversations in their order of rank
            ranks[pairs] = 1 + np.flatnonzero(sources == name)[corpus.train.place[pairs, 0]]
    return ranks


def by_source(chosen: Iterable[Placed]) -> Mapping[str, list[Placed]]:
    """Each is numbered by its turn among its source's, which is how its pairs then know it."""
    sources: dict[str, list[Placed]] = {}
    for each in chosen:
        alike = sources.setdefault(each.place.source, [])
        alike.append(each._replace(place=Place(*each.place[:2], len(alike))))
    return dict(sorted(sources.items()))


def prepare_chosen(chosen: Sequence[Placed], config: DataConfig) -> Prepared | None:
    """One source's part of a selection. None if that gives no pair."""
    builder = Builder(config.history, audit := Audit())
    for file in sorted({each.place.file for each in chosen}):
        builder.files.append(file)
        source = Source(Path(file), config, audit)
        for place, conversation, _ in (each for each in chosen if each.place.file == file):
            source.number = conversation.record
            try:
                builder.add(conversation, source, number=place.number)
            except BadRecord:
                source.drop("conversations that are past a limit")
    return prepare(builder, config, "selected", hold_out=False) if builder.splits else None

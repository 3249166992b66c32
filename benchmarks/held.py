"""The corpora of `benchmarks.chat_pool`, parsed once and held, to make many heaps of."""

import random
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks import chat_pool
from ray_amcl.atomic import write_lines
from ray_amcl.config.data import DataConfig
from ray_amcl.reading.conversation import Conversation
from ray_amcl.reading.places import Place, Placed, conversations_in
from ray_amcl.reading.texts import text_of
from ray_amcl.selection.heap import Heap, Scan
from ray_amcl.selection.scan import BATCH, Score

REST = 1000

Conversations = list[Conversation]


class Corpus(NamedTuple):
    own: Conversations
    rest: Conversations  # none opens as one of `own` does
    source: Conversations  # what a heap has of it, where the user's are from another corpus


def corpora_in(folder: Path) -> dict[str, Corpus]:
    found = {}
    for name, path in chat_pool.corpora_in(folder).items():
        groups = chat_pool.by_opening(path)
        own = [group[0] for group in groups[: chat_pool.OWN]]
        rest = [each for group in groups[chat_pool.OWN :] for each in group][:REST]
        source = [each for group in groups for each in group][: chat_pool.EACH]
        found[name] = Corpus(*map(_parsed, (own, rest, source)))
    return found


def sources_without(corpora: dict[str, Corpus], target: str) -> dict[str, Conversations]:
    return {name: each.source for name, each in corpora.items() if name != target}


class HeldHeap(Heap):
    """One that is parsed already, and remembers its scans, since most parts change none."""

    def __init__(self, sources: dict[str, Conversations]) -> None:
        self._placed = [
            Placed(Place(name, name, number, 0), each, None)
            for name, some in sources.items()
            for number, each in enumerate({text_of(each): each for each in some}.values())
        ]
        random.Random(0).shuffle(self._placed)
        self.read, self._scores = Counter(each.place.source for each in self._placed), {}

    def sample(self, size: int) -> list[Placed]:
        return self._placed[:size]

    def scan(self, score: Score, keep: int, key: str | None = None) -> Scan:
        if key not in self._scores:
            every = [each.conversation for each in self._placed]
            batches = (every[at : at + BATCH] for at in range(0, len(every), BATCH))
            self._scores[key] = np.concatenate([*map(score, batches)])
        best = np.argsort(-(scores := self._scores[key]), kind="stable")[:keep]
        return Scan([self._placed[at] for at in best], scores[best], scores, self.read)


def _parsed(records: list[chat_pool.Record]) -> Conversations:
    with TemporaryDirectory(prefix="ray-amcl-") as name:
        write_lines(path := Path(name, "some.jsonl"), records)
        placed = conversations_in("", DataConfig(path=str(path)), [path])
        return [each.conversation for each in placed]

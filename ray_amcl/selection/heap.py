"""A heap of any size: each record is looked at in turn, and only the best are ever held."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ray_amcl import cache
from ray_amcl.cache import Arrays
from ray_amcl.config.data import DataConfig
from ray_amcl.progress import Progress, quiet
from ray_amcl.reading.places import Place, Placed
from ray_amcl.reading.shards import Shard, shards_of
from ray_amcl.reading.sources import list_sources
from ray_amcl.selection.scan import Score, count_items, draw_lots, fetch, score_shard

VERSION = 2  # raise it when the same shard would give other lots, numbers or digests
AT_ONCE = 5_000_000  # bytes, of a heap that is read before its progress could be
SHOWN_SCORES = 50_000
SHOWN_BROKEN = 5  # of a source

# Does each job, wherever it can, and gives its index and its result as each ends.
Workers = Callable[[Sequence[Callable[[], Any]]], Iterable[tuple[int, Any]]]

# A conversation is the `part`-th of the item `number` of a shard.
_ENTRY = np.dtype(
    [("merit", "f8"), ("digest", "u8"), ("shard", "i4"), ("number", "i8"), ("part", "i4")]
)


def in_this_process(jobs: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
    return enumerate(job() for job in jobs)


@dataclass
class Scan:
    best: list[Placed]  # highest first. Exact repeats count once
    best_scores: np.ndarray  # [best]
    scores: np.ndarray  # of an even sample of the heap
    read: dict[str, int]  # conversations, by source
    skipped: dict[str, int] = field(default_factory=dict)  # broken records, likewise
    broken: dict[str, list[str]] = field(default_factory=dict)  # the first of them, and why
    unread: dict[str, str] = field(default_factory=dict)  # what was passed over, and why


class Heap:
    """`data.sources`. What it gives depends on no order of shards and no number of workers.

    `cluster.scan.heap_of` gives one that works on Ray Data where that is worth it.
    """

    def __init__(
        self, data: DataConfig, progress: Progress = quiet, workers: Workers = in_this_process
    ) -> None:
        configs, self.unread = list_sources(data)
        self.shards = [each for name in configs for each in shards_of(name, configs[name])]
        self.size = sum(shard.size for shard in self.shards)
        self.progress, self.workers = progress if self.size > AT_ONCE else quiet, workers

    def sample(self, size: int) -> list[Placed]:
        """About that many conversations, evenly. Their `record`s may count from a shard's start."""
        kept = np.zeros(0, _ENTRY)
        for shard, found in self._each("sampling the heap", draw_lots, "lots"):
            kept = _best([kept, _entries(shard, found["number"], 0.0, found["lot"])], size)
        return self._fetch(kept, [0] * len(self.shards))

    def scan(self, score: Score, keep: int, key: str | None = None) -> Scan:
        """The `keep` best by `score`. Under the same `key`, finished shards are not read again."""
        best, shown = np.zeros(0, _ENTRY), np.zeros(0, _ENTRY)
        read, items, broken = Counter[str](), [0] * len(self.shards), {}
        for index, found in self._each("scoring the heap", partial(score_shard, score=score), key):
            entries = _entries(index, found["number"], found["score"], found["digest"])
            best = _best([best, entries[entries["merit"] > -np.inf]], keep)
            shown = np.concatenate([shown, entries])
            shown = shown[np.unique(shown["digest"], return_index=True)[1][:SHOWN_SCORES]]
            read[self.shards[index].source] += len(entries)
            items[index], broken[index] = int(found["items"]), json.loads(str(found["broken"]))

        before = self._items_before(items)
        scan = Scan(
            self._fetch(best, before), best["merit"], shown["merit"], {}, unread=self.unread
        )
        for index, shard in enumerate(self.shards):
            scan.read[shard.source] = read[shard.source]
            for unit, number, cause in broken[index]:
                if not number:  # the file as a whole
                    self.unread[f"{shard.source}/{shard.file}"] = cause.rstrip(".")
                    continue
                scan.skipped[shard.source] = scan.skipped.get(shard.source, 0) + 1
                if len(named := scan.broken.setdefault(shard.source, [])) < SHOWN_BROKEN:
                    named.append(f"{shard.file}, {unit} {before[index] + number}: {cause}")
        return scan

    def at(self, places: Sequence[Place]) -> list[Placed]:
        """The conversations that a scan once gave at those places, but for any that are gone."""
        files = {place[:2] for place in places}
        counts = [
            count_items(each) if (each.source, each.file) in files else 0 for each in self.shards
        ]
        before, shards = self._items_before(counts), defaultdict(list)
        for index, shard in enumerate(self.shards):
            if counts[index] or not shard.start:
                shards[shard.source, shard.file].append(index)
        entries = []
        for source, file, number, part in places:
            for index in [i for i in shards[source, file] if before[i] <= number][-1:]:
                entries.append((0.0, 0, index, number + 1 - before[index], part))
        return self._fetch(np.array(entries, _ENTRY), before)

    def _each(
        self, task: str, job: Callable[[Shard], Arrays], key: str | None
    ) -> Iterator[tuple[int, Arrays]]:
        """Each shard's index and result, which is stored as soon as it is known."""
        keys = [
            [VERSION, key, each.version, each.start, each.config.model_dump(exclude={"path"})]
            for each in self.shards
        ]
        wanted = []
        for index in range(len(self.shards)):
            if key and (found := cache.stored("scans", keys[index])):
                yield index, found
            else:
                wanted.append(index)
        if not wanted:
            return
        left = whole = sum(self.shards[index].size for index in wanted)
        began = time.monotonic()
        self._tell(task, left, "")
        for at, found in self.workers([partial(job, self.shards[index]) for index in wanted]):
            if key:
                cache.cached("scans", keys[wanted[at]], found.copy)
            left -= self.shards[wanted[at]].size
            minutes = (time.monotonic() - began) * left / max(whole - left, 1) / 60
            self._tell(task, left, f"about {minutes:.1f} min left" if left else "")
            yield wanted[at], found
        self.progress(f"{task}, kB", 0, 0, "")

    def _tell(self, task: str, left: int, note: str) -> None:
        self.progress(f"{task}, kB", (self.size - left) // 1000, max(self.size // 1000, 1), note)

    def _items_before(self, items: list[int]) -> list[int]:
        """For each shard, the lines or rows of its file that come before it."""
        before: list[int] = []
        for index, shard in enumerate(self.shards):
            before.append(before[-1] + items[index - 1] if shard.start else 0)
        return before

    def _fetch(self, entries: np.ndarray, before: list[int]) -> list[Placed]:
        shards = np.unique(entries["shard"]).tolist()
        numbers = [set(entries["number"][entries["shard"] == each].tolist()) for each in shards]
        jobs = [partial(fetch, self.shards[s], n) for s, n in zip(shards, numbers, strict=True)]
        parts: dict[tuple[int, int], list[Placed]] = defaultdict(list)
        for at, found in self.workers(jobs):
            shard, offset = self.shards[shards[at]], before[shards[at]]
            for number, conversation, counts_from_shard in found:
                conversation.record += offset * counts_from_shard
                alike = parts[shards[at], number]
                place = Place(shard.source, shard.file, offset + number - 1, len(alike))
                alike.append(Placed(place, conversation, shard.config.responder))
        wanted = entries[["shard", "number", "part"]].tolist()
        return [each for shard, number, part in wanted for each in parts[shard, number][part:][:1]]


def _entries(shard: int, numbers: np.ndarray, merits: Any, digests: np.ndarray) -> np.ndarray:
    entries = np.zeros(len(numbers), _ENTRY)
    entries["merit"], entries["digest"], entries["shard"] = merits, digests, shard
    entries["number"] = numbers
    entries["part"] = np.arange(len(numbers)) - np.searchsorted(numbers, numbers)
    return entries


def _best(parts: list[np.ndarray], keep: int) -> np.ndarray:
    """By merit and then by digest, with one of each digest."""
    entries = np.concatenate(parts)
    keys = ("part", "number", "shard", "digest")
    entries = entries[np.lexsort([*(entries[key] for key in keys), -entries["merit"]])]
    return entries[np.sort(np.unique(entries["digest"], return_index=True)[1])[:keep]]

"""A source in parts that can be read apart: ranges of lines, row groups, or whole files."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ray_amcl.config.data import DataConfig
from ray_amcl.reading import readers
from ray_amcl.reading.conversation import BadRecord, Conversation, JsonLine
from ray_amcl.reading.files import corpus_files, remote_files
from ray_amcl.reading.misreading import checked
from ray_amcl.reading.opening import on_disk, opened
from ray_amcl.reading.places import DEEPEST_BRANCH, folder_of, path_of
from ray_amcl.reading.readers import json, parquet
from ray_amcl.reading.records import SAMPLE, conversations_from
from ray_amcl.reading.remote import Remote, copy_of, is_url
from ray_amcl.reading.source import MAX_LINE_CHARACTERS, Source

SHARD_BYTES = 32_000_000
_LONGEST = 4 * MAX_LINE_CHARACTERS  # bytes
_DIVISIBLE = (".jsonl", ".ndjson", ".json", ".parquet", ".pq")

Item = tuple[int, Any]  # its number in the shard, from 1, and a line, a row or a conversation


@dataclass(frozen=True)
class Shard:
    """What begins between two bytes of a file. The bounds depend on the file's size alone."""

    source: str
    file: str
    at: Path | Remote
    version: str
    config: DataConfig
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


def shards_of(name: str, config: DataConfig) -> Iterator[Shard]:
    for file, at, size, version in _files(config):
        step = SHARD_BYTES if file.lower().endswith(_DIVISIBLE) else max(size, 1)
        for start in range(0, max(size, 1), step):
            yield Shard(name, file, at, version, config, start, min(start + step, size))


def _files(config: DataConfig) -> Iterator[tuple[str, Path | Remote, int, str]]:
    if is_url(config.path):
        yield from ((e.name, e, e.size, e.url + e.version) for e in remote_files(str(config.path)))
        return
    folder = folder_of(config)
    for path in corpus_files(path_of(config), []):
        facts = on_disk(path).stat()
        version = f"{path} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
        yield path.relative_to(folder).as_posix(), on_disk(path), facts.st_size, version


class Reader:
    """Gives a shard's items, which is quick, and the conversations of any of them, which is not.

    This one is for a file that can only be read whole, so its first shard has all of it.
    """

    is_divided = False  # if it is, the shard's records count from its own start

    def __init__(self, shard: Shard, source: Source) -> None:
        self.shard, self.source = shard, source

    def items(self) -> Iterator[Any]:
        if not self.shard.start:
            yield from readers.read(self.source, readers.format_of(self.source))

    def conversations(self, items: Iterable[Item]) -> Iterator[tuple[int, Conversation]]:
        """Each under its item's number."""
        return iter(items)


class _Divided(Reader):
    is_divided = True

    def conversations(self, items: Iterable[Item]) -> Iterator[tuple[int, Conversation]]:
        found = conversations_from(self.records(items), self.source)
        return ((each.record, each) for each in found)

    def records(self, items: Iterable[Item]) -> Iterator[Any]:
        raise NotImplementedError

    def first_records(self) -> Iterator[Any]:
        """Of the file, whatever the shard."""
        raise NotImplementedError


class _Lines(_Divided):
    def items(self) -> Iterator[bytes]:
        if not _is_packed(self.source):
            return self._between(self.shard.start, self.shard.end)
        return self._between(0, 0 if self.shard.start else math.inf)

    def records(self, items: Iterable[Item]) -> Iterator[Any]:
        source = self.source
        for source.number, line in items:
            try:
                if text := line.decode(errors="surrogateescape").lstrip("\ufeff").strip():
                    source.line = JsonLine(text)
                    yield json.record_of(text)
            except BadRecord as error:
                source.skip(error)

    def first_records(self) -> Iterator[Any]:
        return self.records(enumerate(islice(self._between(0, math.inf), SAMPLE), 1))

    def _between(self, start: int, end: float) -> Iterator[bytes]:
        with opened(self.source.path) as file:
            if start:  # a line belongs to the shard in which it begins
                file.seek(start - 1)
                start += len(file.readline(_LONGEST)) - 1
            while start < end and (line := file.readline(_LONGEST + 1)):
                if len(line) > _LONGEST:
                    raise BadRecord(f"a line has over {_LONGEST:,} bytes, the limit.")
                start += len(line)
                yield line


class _RowGroups(_Divided):
    def items(self) -> Iterator[Any]:
        return parquet.rows_between(self.source, self.shard.start, self.shard.end)

    def records(self, items: Iterable[Item]) -> Iterator[Any]:
        for self.source.number, row in items:
            self.source.unit = "row"
            yield row

    def first_records(self) -> Iterator[Any]:
        rows = parquet.rows_between(self.source, 0, SHARD_BYTES)
        return self.records(enumerate(islice(rows, SAMPLE), 1))


def reader_of(shard: Shard) -> Reader:
    path = copy_of(shard.at) if isinstance(shard.at, Remote) else shard.at
    source = Source(path, shard.config, skips_broken=True, deepest=DEEPEST_BRANCH)
    with source.naming_the_place():
        name = readers.format_of(source)
        reader: _Divided
        if name == "json" and json.has_a_record_a_line(source):
            reader = _Lines(shard, source)
        elif name == "parquet" and not _is_packed(source):
            reader = _RowGroups(shard, source)
        else:
            return Reader(shard, source)
        # The first records show every shard the file's habits, and whether a record stands alone.
        source.is_sampled = True
        list(checked(conversations_from(reader.first_records(), source), source))
        source.broken, source.is_sampled = [], False
    return Reader(shard, source) if source.has_rows else reader


def _is_packed(source: Source) -> bool:
    with opened(source.path, unpack=False) as file:
        return bool(file.read(len(source.start)) != source.start)

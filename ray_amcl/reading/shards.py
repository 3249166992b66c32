"""A source in parts that can be read apart: ranges of lines, row groups, or whole files."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray_amcl.config.data import DataConfig
from ray_amcl.reading import readers
from ray_amcl.reading.conversation import (
    MAX_TURN_CHARACTERS,
    BadRecord,
    Conversation,
    JsonLine,
    NoDialogues,
)
from ray_amcl.reading.files import remote_files
from ray_amcl.reading.marks import SAMPLE
from ray_amcl.reading.misreading import checked
from ray_amcl.reading.opening import on_disk, opened
from ray_amcl.reading.places import DEEPEST_BRANCH, corpus_files, folder_of
from ray_amcl.reading.readers import json, parquet
from ray_amcl.reading.records import conversations_from
from ray_amcl.reading.remote import Remote, copy_of, is_url, version_of
from ray_amcl.reading.source import MAX_LINE_CHARACTERS, Source, too_long
from ray_amcl.reading.spanning import Peers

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
    peers: Peers

    @property
    def size(self) -> int:
        return self.end - self.start


def shards_of(name: str, config: DataConfig) -> Iterator[Shard]:
    files: dict[str, Path | Remote]
    if is_url(config.path):
        files = {each.name: each for each in remote_files(str(config.path))}
    else:
        folder = folder_of(config)
        files = {each.relative_to(folder).as_posix(): each for each in corpus_files(config, [])}
    peers = Peers(files.values(), config)
    for file, path in files.items():
        at, version = path if isinstance(path, Remote) else on_disk(path), version_of(path)
        size = at.size if isinstance(at, Remote) else at.stat().st_size
        step = SHARD_BYTES if file.lower().endswith(_DIVISIBLE) else max(size, 1)
        for start in range(0, max(size, 1), step):
            end = min(start + step, size)
            yield Shard(name, file, at, version + peers.version, config, start, end, peers)


class Reader:
    """Gives a shard's items, which is quick, and the conversations of any of them, which is not.

    This one is for a file that can only be read whole, so its first shard has all of it.
    """

    is_divided = False  # if it is, the shard's records count from its own start

    def __init__(self, shard: Shard, source: Source) -> None:
        self.shard, self.source = shard, source

    def items(self) -> Iterator[Any]:
        try:
            if not self.shard.start:
                yield from self.shard.peers.read(self.source, readers.format_of(self.source))
        except NoDialogues as error:  # as a schema is, beside a source's dialogues
            if all(readers.why_no_dialogues(p, self.shard.config) for p in self.shard.peers.paths):
                raise
            self.source.broken = [(0, str(error))]

    def conversations(self, items: Iterable[Item]) -> Iterator[tuple[int, Conversation]]:
        """The items' conversations, each with its item's number."""
        return (each for each in items if self._fits(each[1]))

    def _fits(self, conversation: Conversation) -> bool:
        for message in conversation.messages:
            if len(message.text) > MAX_TURN_CHARACTERS:
                cause = too_long("a turn", MAX_TURN_CHARACTERS)
                self.source.broken.append((conversation.record, str(cause)))
                return False
        return True


class _Divided(Reader):
    is_divided = True

    def conversations(self, items: Iterable[Item]) -> Iterator[tuple[int, Conversation]]:
        found = conversations_from(self.records(items), self.source)
        return ((each.record, each) for each in found if self._fits(each))

    def records(self, items: Iterable[Item]) -> Iterator[Any]:
        raise NotImplementedError

    def first_records(self) -> Iterator[Any]:
        """The records from the start of the file, whichever shard this is."""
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
                text = line.decode(errors="surrogateescape")
                if len(text) > MAX_LINE_CHARACTERS:
                    raise too_long("the line", MAX_LINE_CHARACTERS)
                if text := text.lstrip("\ufeff").strip():
                    source.line = JsonLine(text)
                    yield json.record_of(text)
            except BadRecord as error:
                source.skip(error)

    def first_records(self) -> Iterator[Any]:
        return self.records(enumerate(self._between(0, math.inf), 1))

    def _between(self, start: int, end: float) -> Iterator[bytes]:
        with opened(self.source.path) as file:
            if start:  # a line belongs to the shard in which it begins
                file.seek(start - 1)
                start += _pass_line(file) - 1
            while start < end and (line := file.readline(_LONGEST + 1)):
                start += len(line)
                if len(line) > _LONGEST and not line.endswith(b"\n"):
                    start += _pass_line(file)
                yield line


def _pass_line(file: Any) -> int:
    """Go to the next line, however far it is. Gives the bytes that were passed."""
    passed = 0
    while part := file.readline(2**20):
        passed += len(part)
        if part.endswith(b"\n"):
            break
    return passed


class _RowGroups(_Divided):
    def items(self) -> Iterator[Any]:
        return parquet.rows_between(self.source, self.shard.start, self.shard.end)

    def records(self, items: Iterable[Item]) -> Iterator[Any]:
        for self.source.number, row in items:
            self.source.unit = "row"
            yield row

    def first_records(self) -> Iterator[Any]:
        rows = parquet.rows_between(self.source, 0, SHARD_BYTES)
        return self.records(enumerate(rows, 1))


def reader_of(shard: Shard) -> Reader:
    path = copy_of(shard.at) if isinstance(shard.at, Remote) else shard.at
    source = Source(path, shard.config, skips_broken=True, deepest=DEEPEST_BRANCH)
    stands_alone = False
    with source.naming_the_place(), suppress(NoDialogues):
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
        found = list(
            checked(conversations_from(reader.first_records(), source, most=SAMPLE), source)
        )
        stands_alone = not source.has_rows and bool(found or not source.broken)
    source.broken, source.is_sampled = [], False
    return reader if stands_alone else Reader(shard, source)


def _is_packed(source: Source) -> bool:
    with opened(source.path, unpack=False) as file:
        return bool(file.read(len(source.start)) != source.start)

"""A dialogue whose rows lie in several files, read whole from the file in which it begins."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.cache import Arrays, cached, digest
from ray_amcl.config.data import DataConfig
from ray_amcl.errors import UserError
from ray_amcl.plugins import is_import_path, resolve
from ray_amcl.reading import fields, readers
from ray_amcl.reading.conversation import BadRecord, Conversation, JsonLine
from ray_amcl.reading.remote import Remote, copy_of, version_of
from ray_amcl.reading.source import Source
from ray_amcl.reading.sources import SourceConfig

VERSION = 1  # raise it when the same files would be joined differently
TURNS = 4096  # turn numbers are compared modulo this
PAUSE = 3600  # seconds. A longer one may be another day's dialogue under the same number
_UNIQUE = re.compile(r"(?=.*\d[a-zA-Z]+\d.*\d[a-zA-Z]+\d).{16}").match  # as a UUID or a hash is


@dataclass(slots=True)
class _Piece:
    """What one file has of a dialogue."""

    home: tuple[int, int]  # the file and the line at which the dialogue begins
    turns: int = 0  # a bit for each turn's number
    times: list[float] = field(default_factory=list)


class Peers:
    """The files of one split or source. They are compared only if they have a turn a row."""

    def __init__(self, files: Iterable[Path | Remote], config: DataConfig) -> None:
        peers = config.peers if isinstance(config, SourceConfig) else ()
        self.files, self.config = sorted(peers or files, key=_by_number), config

    @cached_property
    def paths(self) -> list[Path]:
        return [copy_of(each) if isinstance(each, Remote) else each for each in self.files]

    @cached_property
    def version(self) -> str:
        return digest(*map(version_of, self.files))

    def read(self, source: Source, name: str) -> Iterator[Conversation]:
        """As `readers.read` does. A user's own reader sees each file by itself."""
        is_alone = len(self.files) < 2 or is_import_path(name) or self.config.old_rules
        return readers.read(source, name, None if is_alone else self._rejoined)

    def _rejoined(self, records: Iterator[Any], source: Source) -> Iterator[Any]:
        """The file's records, with the rows of each dialogue moved to where it begins."""
        first = list(islice(records, 1))
        if not first or not _row(first[0], source):
            return chain(first, records)
        return self._exchanged(chain(first, records), source)

    def _exchanged(self, records: Iterator[Any], source: Source) -> Iterator[Any]:
        file = self.paths.index(source.path)
        leaving = set(self._moves[f"from {file}"].tolist())
        yield from (each for index, each in enumerate(records) if index not in leaving)
        for number, line in json.loads(self._moves[f"to {file}"].tobytes()):
            source.audit.note("Rows of one dialogue in several files are joined.")
            source.number, source.line = number, JsonLine(line)
            yield json.loads(line)

    @cached_property
    def _moves(self) -> Arrays:
        key = [VERSION, self.version, self.config.model_dump(exclude={"path"})]
        return cached("spans", key, self._find_moves)

    def _find_moves(self) -> Arrays:
        """For each file, the indices of the rows that leave it, and the rows that come to it."""
        known: dict[str, _Piece] = {}
        moves, coming, last = {}, defaultdict(list), ""
        for file, path in enumerate(self.paths):
            rows, pieces = self._read(path, file)
            shared = pieces.keys() & known.keys()
            # The one shared id ends the last file and opens this one.
            is_seam = rows and shared == {last} == {rows[0][1]} and len(known) > 1
            # Where most ids are shared, they restart in each file, and times prove nothing.
            pause = PAUSE if 2 * len(shared) <= len(pieces) else -1
            joined = {
                name
                for name in shared
                if _goes_on(known[name], pieces[name], bool(is_seam or _UNIQUE(name)), pause)
            }
            leaving = [row for row in rows if row[1] in joined]
            for _, name, row in leaving:
                home, number = known[name].home
                text = row if isinstance(row, JsonLine) else json.dumps(row, default=str)
                coming[home].append((number, text))
            for name in joined:
                pieces[name].home = known[name].home
                pieces[name].turns |= known[name].turns
            moves[f"from {file}"] = np.array([row[0] for row in leaving], int)
            known |= pieces
            last = rows[-1][1] if rows else last
        for file in range(len(self.paths)):
            moves[f"to {file}"] = np.frombuffer(json.dumps(coming[file]).encode(), np.uint8)
        return moves

    def _read(self, path: Path, file: int) -> tuple[list[tuple[int, str, Any]], dict[str, _Piece]]:
        """Each row with its index and its dialogue's id, and the piece under each id."""
        source, rows = Source(path, self.config, skips_broken=True), []
        pieces: dict[str, _Piece] = {}
        with suppress(UserError, RecursionError):  # the file's own reading says what is wrong
            reader = resolve("format", readers.format_of(source), readers.FORMATS)
            for index, record in enumerate(reader.read(source)):
                if row := _row(record, source):
                    name, turn, time = row
                    if not (piece := pieces.get(name)):
                        piece = pieces[name] = _Piece((file, source.number))
                    piece.turns |= turn
                    if time:
                        piece.times = [min([time, *piece.times]), max([time, *piece.times])]
                    rows.append((index, name, source.line or record))
                elif not index:
                    break
        return rows, pieces


def _goes_on(earlier: _Piece, later: _Piece, is_sure: bool, pause: int) -> bool:
    """Whether two pieces under one id are one dialogue: no turn's number is in both. Without
    numbers, the id must be unique (`is_sure`), or no more than `pause` may lie between them."""
    if earlier.turns and later.turns:
        return not earlier.turns & later.turns
    has_times = earlier.times and later.times
    return is_sure or bool(has_times and 0 <= later.times[0] - earlier.times[1] <= pause)


def _row(record: Any, source: Source) -> tuple[str, int, float | None] | None:
    """If it is a turn of a named dialogue: that name, the bit of its number, and its time."""
    with suppress(BadRecord, OverflowError):
        record, layout = source.layouts.of(record if isinstance(record, Mapping) else {})
        if layout.is_turn and layout.dialogue and not layout.turns:
            order = fields.order_of(record, layout.order)[1] if layout.order else None
            time = fields.time_of(record[layout.time]) if layout.time else None
            name = fields.dialogue_of(record, layout, source)
            return (name, 0 if order is None else 1 << int(order) % TURNS, time) if name else None
    return None


def _by_number(file: Path | Remote) -> str:
    """So that `part2` comes before `part10`."""
    name = file.name if isinstance(file, Remote) else str(file)
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)

"""One file as it is read: its lines, the place reached, and an account of what was left out."""

import gzip
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Any

from ray_amcl.config.data import DataConfig
from ray_amcl.data.dialogue import BadRecord
from ray_amcl.errors import UserError

MAX_LINE_CHARACTERS = 10_000_000
HEAD_LINES = 50
_NOT_TEXT = "this is not UTF-8 text. Save or export the file as UTF-8."


@dataclass
class Audit:
    """What a reading left out or decided."""

    dropped: Counter[str] = field(default_factory=Counter)  # what, and why, to how many
    first_dropped: dict[str, str] = field(default_factory=dict)  # likewise, to the first's place
    not_numeric: dict[str, str] = field(default_factory=dict)  # column to its first other value
    notes: list[str] = field(default_factory=list)


@dataclass
class Source:
    path: Path
    config: DataConfig = field(default_factory=DataConfig)
    audit: Audit = field(default_factory=Audit)
    place: str = ""  # such as "line 12"

    @property
    def suffix(self) -> str:
        return plain_suffix(self.path)

    def drop(self, reason: str, count: int = 1) -> None:
        if count:
            self.audit.dropped[reason] += count
            self.audit.first_dropped.setdefault(reason, f"{self.path.name}, {self.place}")

    def lines(self, limit: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
        """Each line with its end, which is "\\n" whatever the file has."""
        number = 0
        try:
            with self.opened("rt") as file:
                while line := file.readline(limit + 1):
                    number += 1
                    self.place = f"line {number}"
                    if len(line) > limit:
                        raise BadRecord(f"the line has over {limit:,} characters, the limit.")
                    if "\0" in line:
                        raise BadRecord(_NOT_TEXT)
                    yield line
        except UnicodeDecodeError as error:
            raise self._not_text(error, number) from error

    def head(self) -> list[str]:
        """The first lines that are not blank, by which a format is recognised."""
        return list(islice(filter(str.strip, self.lines()), HEAD_LINES))

    def text(self, limit: int) -> str:
        """The whole file, for formats that cannot be read a line at a time."""
        self.place = ""
        try:
            with self.opened("rt") as file:
                text = file.read(limit + 1)
        except UnicodeDecodeError as error:
            raise self._not_text(error, 0) from error
        if len(text) > limit:
            raise BadRecord(
                f"the file has over {limit:,} characters, the limit for one document. "
                "Save it as JSON Lines, which have none."
            )
        return text

    def numbered(self, records: Iterable[Any], unit: str) -> Iterator[Any]:
        """Records that have no lines, each under its number."""
        for number, record in enumerate(records, 1):
            self.place = f"{unit} {number}"
            yield record

    @contextmanager
    def opened(self, mode: str) -> Iterator[IO[Any]]:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, mode, encoding="utf-8-sig" if "t" in mode else None) as file:
                yield file
        except (OSError, EOFError, zlib.error) as error:
            cause = str(getattr(error, "strerror", None) or error).rstrip(". \n")
            raise UserError(f"Cannot read {self.path}: {cause}.") from error

    @contextmanager
    def naming_the_place(self) -> Iterator[None]:
        """Turn a bad record into a message that says where it stands."""
        try:
            yield
        except BadRecord as error:
            where = f"{self.path}, {self.place}" if self.place else self.path
            raise UserError(f"{where}: {error}") from error

    def _not_text(self, error: UnicodeDecodeError, lines_read: int) -> BadRecord:
        number = lines_read + 1 + error.object.count(b"\n", 0, error.start)
        self.place = f"line {number}"
        return BadRecord(_NOT_TEXT)


def plain_suffix(path: Path) -> str:
    """The suffix before any `.gz`, in lower case."""
    return Path(path.name.lower().removesuffix(".gz")).suffix

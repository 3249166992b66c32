"""One file as it is read: its lines, the place reached, and an account of what was left out."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any

from ray_amcl.config.data import DataConfig
from ray_amcl.errors import UserError
from ray_amcl.reading.conversation import BadRecord, JsonLine, NoDialogues
from ray_amcl.reading.layout import Layouts
from ray_amcl.reading.opening import check_unpacked, most_unpacked, opened, unpacked_name

MAX_LINE_CHARACTERS = 10_000_000
MAX_DOCUMENT_CHARACTERS = 200_000_000
MAX_BLANK_LINES = 2_000_000  # beyond ten for each other line; a spreadsheet may add a million
HEAD_LINES = 50
MOST_BROKEN = 19  # sound records that a heap must have for each broken one

NOT_TEXT = "this is not UTF-8 text. Save or export the file as UTF-8."
# How files begin that no change of encoding would mend.
_BINARY = {
    rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0": (
        "a workbook or an office document. Export it as CSV"
    ),
    rb"PK\x03\x04": "a ZIP archive. Unpack it",
    rb".{257}ustar[ \0]": "a tar archive. Unpack it",
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|\x1f\x8b": (
        "compressed with 7-Zip, RAR or LZ4, or twice over. Unpack it"
    ),
    rb"\x80[\x02-\x05]|\x93NUMPY": "a pickle or a NumPy array. Export it as JSON Lines",
    rb"SQLite format 3\0": "an SQLite database. Export the table as CSV",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a PDF or a picture. Give a file of text",
}


@dataclass
class Audit:
    """What a reading left out or decided."""

    dropped: Counter[str] = field(default_factory=Counter)  # what, and why, to how many
    first_dropped: dict[str, str] = field(default_factory=dict)  # likewise, to the first's place
    not_numeric: dict[str, str] = field(default_factory=dict)  # column to its first other value
    unused: dict[str, str] = field(default_factory=dict)  # field to the first place that has it
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


@dataclass
class Source:
    path: Path
    config: DataConfig = field(default_factory=DataConfig)
    audit: Audit = field(default_factory=Audit)
    skips_broken: bool = False  # as a heap does, and the user's own file does not
    deepest: int = 0  # the most earlier messages that a tree's branch repeats; 0 goes by history
    unit: str = "line"
    number: int = 0  # of the line or record reached, from 1
    sample: list[Any] = field(default_factory=list)  # the first records
    line: JsonLine | None = None  # in JSON Lines, that of the last record
    layout: str = ""  # the keys that its first record was read by
    has_rows: bool = False  # a record is a turn, and no whole conversation
    broken: list[tuple[int, str]] = field(default_factory=list)  # skipped records: place, cause
    is_sampled: bool = False  # only some records are read, so their broken share means nothing
    labels: set[str] = field(default_factory=set)  # the values of `label` in its first records
    raters: dict[int, Any] = field(default_factory=dict)  # a record's hash, to its first rater
    leanings: dict[str, int] = field(default_factory=dict)  # see `leanings_in`
    habits: dict[str, bool] = field(default_factory=dict)  # what was decided for the whole file

    @cached_property
    def layouts(self) -> Layouts:
        return Layouts(self.config)

    @cached_property
    def start(self) -> bytes:
        """The first bytes, once the file is known to unpack within the limit."""
        with opened(self.path) as file:
            start: bytes = file.read(512)
            file.seek(most_unpacked(self.path))
            check_unpacked(self.path, file.tell() + 1 if file.read(1) else 0)
        for signature, advice in _BINARY.items():
            if re.match(signature, start, re.DOTALL):
                raise BadRecord(f"this is {advice}.")
        return start

    @cached_property
    def head(self) -> list[str]:
        """The first lines that are not blank, by which a format is recognised."""
        return list(islice(filter(str.strip, self.lines()), HEAD_LINES))

    @property
    def suffix(self) -> str:
        return plain_suffix(self.path)

    @property
    def place(self) -> str:
        return f"{self.path.name}, {self.unit} {self.number}"

    def often_has(self, mark: re.Pattern[str]) -> bool:
        """Whether a fifth of the first records have it between two words."""
        if mark.pattern not in self.habits:
            self._decide(mark, 0.2, lambda text: len(list(filter(None, mark.split(text)))) > 1)
        return self.habits[mark.pattern]

    def mostly_ends_with(self, mark: re.Pattern[str]) -> bool:
        if mark.pattern not in self.habits:
            self._decide(mark, 0.9 if len(self.sample) > 1 else 2, mark.search)
        return self.habits[mark.pattern]

    def _decide(self, mark: re.Pattern[str], share: float, shows: Callable[[str], Any]) -> None:
        records = (each.values() if isinstance(each, Mapping) else [] for each in self.sample)
        having = sum(any(shows(v) for v in values if isinstance(v, str)) for values in records)
        self.habits[mark.pattern] = having >= max(share * len(self.sample), 1)

    def drop(self, reason: str, count: int = 1) -> None:
        if count:
            self.audit.dropped[reason] += count
            self.audit.first_dropped.setdefault(reason, self.place)

    def skip(self, error: BadRecord) -> None:
        """Count a broken record, or refuse it. `check_broken` refuses too many."""
        if not self.skips_broken:
            raise error
        self.broken.append((self.number, str(error)))

    def check_broken(self, read: int, has_ended: bool = True) -> None:
        """Refuse a file with many broken records beside the `read` sound ones, since its layout
        must be wrong. Records that are only past a limit do not count."""
        most = read / MOST_BROKEN if has_ended else max(read / MOST_BROKEN, 100)
        if len(self.broken) <= most:
            return
        if len(broken := [each for each in self.broken if "the limit" not in each[1]]) > most:
            self.number, cause = broken[0]
            more = f" {len(broken) - 1:,} more records are broken." * (len(broken) > 1)
            raise (BadRecord if read else NoDialogues)(cause + more)

    def lines(self, limit: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
        """Each line with its end, which is "\\n" whatever the file has.

        In a heap, one that is past the usual limit is a broken record, and is given as blank.
        """
        number, blank = 0, 0
        self.broken.clear()  # of an earlier pass
        with self._text() as file:
            while line := file.readline(limit + 1):
                self.number = number = number + 1
                if "\0" in line:
                    raise BadRecord(NOT_TEXT)
                blank += not line.lstrip(' \t\n,;|"\xa0')
                if blank > MAX_BLANK_LINES and blank > MAX_BLANK_LINES + 10 * (number - blank):
                    raise BadRecord(f"over {MAX_BLANK_LINES:,} lines are blank, the limit.")
                if len(line) > limit:
                    if limit != MAX_LINE_CHARACTERS:
                        raise too_long("the line", limit)
                    self.skip(too_long("the line", limit))
                    while line and not line.endswith("\n"):
                        line = file.readline(limit)
                    line = "\n"
                yield line

    def text(self, limit: int) -> str:
        """The whole file, for formats that cannot be read a line at a time."""
        with self._text() as file:
            text = file.read(limit + 1)
        if len(text) > limit:
            raise BadRecord(
                f"the file has over {limit:,} characters, the limit for one document. "
                "Save it as JSON Lines, which have none."
            )
        return text

    def numbered(self, records: Iterable[Any], unit: str) -> Iterator[Any]:
        """Records that have no lines, each under its number."""
        for number, record in enumerate(records, 1):
            self.unit, self.number = unit, number
            yield record

    @contextmanager
    def naming_the_place(self, counted: str = "") -> Iterator[None]:
        """Turn a bad record into a message that says where it stands."""
        try:
            yield
        except (BadRecord, RecursionError) as error:
            where = f"{self.path}, {self.unit} {self.number}{counted}" if self.number else self.path
            cause = error if isinstance(error, BadRecord) else "the record is nested too deeply."
            raise UserError(f"{where}: {cause}") from error

    @contextmanager
    def _text(self) -> Iterator[TextIOWrapper]:
        self.unit, self.number = "line", 0
        if self.start.startswith(b"PAR1\x15"):
            raise BadRecord("this is a Parquet file, and not text.")
        try:
            with opened(self.path) as file:
                # In a heap of lines, a bad byte spoils its own record alone.
                is_lenient = self.skips_broken and self.suffix in (".jsonl", ".ndjson")
                yield TextIOWrapper(
                    file, "utf-8-sig", "surrogateescape" if is_lenient else "strict"
                )
        except UnicodeDecodeError as error:
            self.number += 1 + error.object.count(b"\n", 0, error.start)
            raise BadRecord(NOT_TEXT) from error


def too_long(what: str, limit: int) -> BadRecord:
    return BadRecord(f"{what} has over {limit:,} characters, the limit.")


def plain_suffix(path: Path) -> str:
    """The suffix before that of any compression, in lower case."""
    return Path(unpacked_name(path.name)).suffix.lower()

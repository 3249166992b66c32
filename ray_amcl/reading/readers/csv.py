"""Tables with commas, tabs, semicolons or bars between the cells, and a header."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import NamedTuple

from ray_amcl.reading.dialogue import BadRecord
from ray_amcl.reading.layout import normal_name, unreadable
from ray_amcl.reading.serialised import END_OF_UTTERANCE
from ray_amcl.reading.source import HEAD_LINES, MAX_LINE_CHARACTERS, Source

SEPARATORS = ",\t;|"

_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Header(NamedTuple):
    names: list[str]
    separator: str
    line: int  # 0 where the columns go by number


def recognises(source: Source) -> bool:
    return source.suffix in (".csv", ".tsv") or _find_header(source) is not None


def read(source: Source) -> Iterator[dict[str, str]]:
    header = _header(source)
    if header is None:
        return
    names = header.names
    source.habits["table"] = True
    layout = source.layouts.of_keys(tuple(filter(None, names)))
    said = (layout.history, layout.context, layout.response, layout.turns, layout.text)
    optional = {"", *layout.others}.difference(said[:3] if layout.is_pair else said)
    needed = max((i + 1 for i, name in enumerate(names) if name not in optional), default=1)
    numeric = optional - {""}
    width = max(index for index, name in enumerate(names) if name) + 1
    for cells in _rows(source, header, _quoting(source, header)):
        if header.line and cells == names:
            source.drop("rows that repeat the header")
            continue
        # Cells at the end may be left out, but one beyond the last name has slipped.
        if len(cells) < needed or any(cells[width:]):
            raise BadRecord(
                f"the row has {len(cells)} cell(s), but the table has {width} column(s). "
                f"A cell that holds {header.separator!r} or a line break needs quotes."
            )
        record = {name: cell or "" for name, cell in zip_longest(names, cells) if name}
        _with_decimal_points(record, numeric, header.separator)
        yield record


def _candidates(source: Source) -> Iterator[Header]:
    """Each of the first lines, cut at each separator."""
    lines = ((number, line) for number, line in enumerate(source.lines(), 1) if line.strip())
    for number, line in islice(lines, HEAD_LINES):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                yield Header([cell.strip() for cell in cells], separator, number)


def _width(header: Header) -> int:
    return sum(map(bool, header.names))


def _find_header(source: Source, least_width: int = 2) -> Header | None:
    """The first line whose cells name the columns that are needed."""
    for header in _candidates(source):
        names = tuple(filter(None, header.names))
        if len(names) >= least_width and not any(END_OF_UTTERANCE in name for name in names):
            layout = source.layouts.of_keys((*names, *source.layouts.paths))
            if layout.is_readable or (layout.text and least_width == 1):
                return header
    return None


def _header(source: Source) -> Header | None:
    """None for an empty file. A header of one cell comes last, as it may be a title."""
    header = _find_header(source) or _find_header(source, least_width=1)
    if header is not None:
        names = [normal_name(name) for name in header.names if name]
        if len(set(names)) < len(names):
            source.number = header.line
            raise BadRecord(f"two columns are named {max(names, key=names.count)!r}.")
        return header

    candidates = list(_candidates(source))
    if not any(map(_width, candidates)):
        return None
    first = next((each.line for each in candidates if _width(each) > 1), candidates[0].line)
    # Text has commas, so a tab is the surer sign.
    header = max(
        (each for each in candidates if each.line == first),
        key=lambda each: (each.separator == "\t" and _width(each) > 1, _width(each)),
    )
    numbers = [str(number + 1) for number in range(len(header.names))]
    if source.layouts.of_keys(tuple(numbers)).is_readable:
        return Header(numbers, header.separator, 0)
    source.number = header.line
    source.layouts.check_named(header.names)
    raise unreadable(header.names, " Without a header, give their numbers, from 1.")


def _quoting(source: Source, header: Header) -> bool:
    """Spreadsheets quote the cells between tabs, while scripts mostly write them as they are."""
    if header.separator != "\t":
        return True
    try:
        for _ in _rows(Source(source.path), header, quoted=True):
            pass
    except BadRecord:
        source.audit.notes.append(f"Quotes in {source.path.name} are read as part of the text.")
        return False
    return True


def _rows(source: Source, header: Header, quoted: bool) -> Iterator[list[str]]:
    """The rows under the header that are not empty, each at the line where it starts."""
    lines = source.lines()
    for number, line in enumerate(islice(lines, header.line), 1):
        is_title = number < header.line and bool(line.strip(SEPARATORS + ' "\n'))
        source.drop("lines above a table's header", is_title)

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    reader = csv.reader(
        lines,
        delimiter=header.separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    while True:
        number = header.line + reader.line_num + 1
        try:
            row = next(reader, None)
        except csv.Error as error:
            source.number = number
            raise BadRecord(f"a quote is not closed where its cell ends ({error}).") from error
        if row is None:
            return
        source.number = number
        if any(cells := [cell.strip() for cell in row]):
            yield cells


def _with_decimal_points(record: dict[str, str], keys: Iterable[str], separator: str) -> None:
    for key in keys:
        cell = record[key]
        # Semicolons are the separator where the comma is the decimal mark. Elsewhere 1,234 is
        # ambiguous, and stays text.
        if _DECIMAL_COMMA.fullmatch(cell) and (separator == ";" or not _THOUSANDS.fullmatch(cell)):
            record[key] = cell.replace(",", ".")

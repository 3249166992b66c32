"""Tables with commas, tabs, semicolons or bars between the cells, and a header."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import NamedTuple

from ray_amcl.reading.conversation import BadRecord
from ray_amcl.reading.layout import normal_name, unreadable
from ray_amcl.reading.serialised import END_OF_UTTERANCE
from ray_amcl.reading.source import (
    HEAD_LINES,
    MAX_DOCUMENT_CHARACTERS,
    MAX_LINE_CHARACTERS,
    Source,
    too_long,
)

SEPARATORS = ",\t;|"

_OPENS_A_CELL = re.compile(rf'(^|[{SEPARATORS}]) *"')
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
            cause = f"the row has {len(cells)} cell(s), but the table has {width} column(s). "
            cause += f"A cell that holds {header.separator!r} or a line break needs quotes."
            source.skip(BadRecord(cause))
            continue
        record = {name: cell or "" for name, cell in zip_longest(names, cells) if name}
        _with_decimal_points(record, numeric, header.separator)
        yield record


def _candidates(source: Source) -> Iterator[Header]:
    """Each of the first lines that starts a row, cut at each separator."""
    lines = ((number, line) for number, line in enumerate(source.lines(), 1) if line.strip())
    in_cell = False
    for number, line in islice(lines, HEAD_LINES):
        for separator in () if in_cell else SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                yield Header([cell.strip() for cell in cells], separator, number)
        if line.count('"') % 2 and (in_cell or _OPENS_A_CELL.search(line)):
            in_cell = not in_cell


def _width(header: Header) -> int:
    return sum(map(bool, header.names))


def _find_header(source: Source, least_width: int = 2) -> Header | None:
    """The first line whose cells name the columns that are needed, under nothing but titles."""
    widest = dict.fromkeys(SEPARATORS, 0)
    for header in _candidates(source):
        names = tuple(filter(None, header.names))
        if len(names) >= least_width and not any(END_OF_UTTERANCE in name for name in names):
            layout = source.layouts.of_keys((*names, *source.layouts.paths))
            # One cell of any row may happen to be "Chat" or "Text". Under a full row, it takes two.
            is_first = max(len(names), 2) > widest[header.separator]
            is_sure = is_first or layout.is_pair or layout.is_turn or layout.dialogue
            if is_sure and (layout.is_readable or (layout.text and least_width == 1)):
                return header
        for separator in SEPARATORS if len(names) > 2 else header.separator:
            widest[separator] = max(widest[separator], len(names))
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
        for _ in _rows(Source(source.path, skips_broken=source.skips_broken), header, quoted=True):
            pass
    except BadRecord:
        source.audit.notes.append(f"Quotes in {source.path.name} are read as part of the text.")
        return False
    return True


def _rows(source: Source, header: Header, quoted: bool) -> Iterator[list[str]]:
    """The rows under the header that are not empty, each at the line where it starts."""
    # To pass over a heap's oversized row, its quotes must be followed to its end.
    limit = MAX_DOCUMENT_CHARACTERS if source.skips_broken else MAX_LINE_CHARACTERS
    lines = source.lines(limit)
    for number, line in enumerate(islice(lines, header.line), 1):
        is_title = number < header.line and bool(line.strip(SEPARATORS + ' "\n'))
        source.drop("lines above a table's header", is_title)

    csv.field_size_limit(max(csv.field_size_limit(), limit))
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
        if sum(map(len, row)) > MAX_LINE_CHARACTERS:
            source.skip(too_long("the row", MAX_LINE_CHARACTERS))
        elif any(cells := [cell.strip() for cell in row]):
            # Spaces round a cell mean nothing, but for the indentation of its first line.
            yield [cell if "\n" in bare else bare for cell, bare in zip(row, cells, strict=True)]


def _with_decimal_points(record: dict[str, str], keys: Iterable[str], separator: str) -> None:
    for key in keys:
        cell = record[key]
        # Semicolons are the separator where the comma is the decimal mark. Elsewhere 1,234 is
        # ambiguous, and stays text.
        if _DECIMAL_COMMA.fullmatch(cell) and (separator == ";" or not _THOUSANDS.fullmatch(cell)):
            record[key] = cell.replace(",", ".")

"""JSON Lines, or a JSON document that holds records."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import ijson

from ray_amcl.reading.conversation import BadRecord, JsonLine
from ray_amcl.reading.nesting import is_turn, unwrapped
from ray_amcl.reading.source import MAX_DOCUMENT_CHARACTERS, MAX_LINE_CHARACTERS, NOT_TEXT, Source

MAX_VALUES = 15_000_000  # in what must be held whole
MAX_OPEN_BRACKETS = 5_000  # in one value. The parser's memory goes with the square
PIECE = 4096  # characters given to the parser at once, texts aside

# A text is never cut, since the parser would read it again from its start with each piece.
_TEXT = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_PIECES = re.compile(rf'(?:{_TEXT.pattern}|[^"]{{1,64}}){{1,64}}')
_OPENING = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*("|$)|\[\s*(["{\[]|$))')
_LIST_OF_RECORDS = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*([{\[]|$)")
_NOT_A_NUMBER = re.compile(r'("(?:[^"\\]|\\.)*+")|NaN|-?Infinity')  # as Python writes them
_TOO_DEEP = "the JSON is nested too deeply: the limit is about 900 levels."


def recognises(source: Source) -> bool:
    return source.suffix in (".json", ".jsonl", ".ndjson") or bool(_OPENING.match(source.start))


def read(source: Source) -> Iterator[Any]:
    if has_a_record_a_line(source):
        for line in filter(None, map(str.strip, source.lines())):
            source.line = JsonLine(line)
            try:
                yield record_of(line)
            except BadRecord as error:
                source.skip(error)
    elif _LIST_OF_RECORDS.match(source.start) and not _opens_with_a_turn(source):
        has_lines = _has_several_lines(source)
        records = _values(source, "item")
        yield from records if has_lines else source.numbered(records, "record")
    else:
        records = (each for value in _values(source, "") for each in unwrapped(value, source))
        yield from source.numbered(records, "line" if source.suffix == ".jsonl" else "record")


def _has_several_lines(source: Source, limit: int = MAX_DOCUMENT_CHARACTERS) -> bool:
    lines = filter(str.strip, source.lines(limit))
    return next(lines, None) is not None and next(lines, None) is not None


def has_a_record_a_line(source: Source) -> bool:
    is_named_so = source.suffix in (".jsonl", ".ndjson")
    limit = MAX_LINE_CHARACTERS if is_named_so else MAX_DOCUMENT_CHARACTERS
    if not _has_several_lines(source, limit):
        return False
    first = next(filter(None, map(str.strip, source.lines(limit))))
    if is_named_so:
        return first not in ("[", "{")
    try:
        record_of(first)
    except BadRecord:
        return False
    return True


def _opens_with_a_turn(source: Source) -> bool:
    return is_turn(next(_values(source, "item"), None), source)


def record_of(line: str) -> Any:
    try:
        if not line.isascii():
            line.encode()  # fails on a byte that could not be decoded
        return json.loads(line)
    except UnicodeError as error:
        raise BadRecord(NOT_TEXT) from error
    except json.JSONDecodeError as error:
        raise BadRecord(f"this is not valid JSON, at column {error.colno}: {error.msg}.") from error
    except RecursionError as error:
        raise BadRecord(_TOO_DEEP) from error
    except ValueError as error:
        raise BadRecord("the JSON holds a number with too many digits.") from error


def _values(source: Source, prefix: str) -> Iterator[Any]:
    """One at a time, each under the line on which it starts, so that only one is in memory."""
    found = ijson.sendable_list()
    parser = ijson.items_coro(found, prefix, use_float=True, multiple_values=True)
    start = line = held = opened = 0
    between = " \t\n["  # what may stand before a value: first the list's bracket, then commas
    for line, piece in chain(_pieces(source), [(0, "")]):
        if not start and piece.strip(between):
            start = line
        between = " \t\n," if piece.strip() else between
        marks = _TEXT.sub("", piece) if len(piece) > PIECE else piece
        brackets = marks.count("[") + marks.count("{")
        held += brackets + marks.count(",")
        opened += brackets - marks.count("]") - marks.count("}")
        if opened > MAX_OPEN_BRACKETS:
            raise BadRecord(_TOO_DEEP)
        if held > MAX_VALUES:
            raise BadRecord(
                f"the document has over {MAX_VALUES:,} commas and brackets, the limit. "
                "Save it as JSON Lines."
            )
        try:
            parser.send(piece.encode()) if piece else parser.close()
        except ijson.JSONError as error:
            source.unit, source.number = "line", line or source.number
            cause = str(error).partition("\n")[0].rpartition("error: ")[2].rstrip(".")
            raise BadRecord(f"this is not valid JSON: {cause}.") from error
        for value in found:
            source.number, start, held, opened = start, line, 0, 0
            yield value
        if found and not piece.rstrip().endswith(("{", "[")):
            start = 0
        found.clear()


def _pieces(source: Source) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(source.lines(MAX_DOCUMENT_CHARACTERS), 1):
        if "NaN" in line or "Infinity" in line:
            line = _NOT_A_NUMBER.sub(lambda found: found[1] or "null", line)
        for piece in (each[0] for each in _PIECES.finditer(line)) if len(line) > PIECE else [line]:
            yield number, piece

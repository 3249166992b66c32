"""JSON Lines, or a JSON document that holds records."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ray_amcl.reading.dialogue import BadRecord
from ray_amcl.reading.nesting import is_turn, unwrapped
from ray_amcl.reading.source import MAX_LINE_CHARACTERS, Source

MAX_DOCUMENT_CHARACTERS = 200_000_000
MAX_VALUES = 15_000_000  # in a document that must be held whole

_OPENING = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*("|$)|\[\s*(["{\[]|$))')
_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"\s*")
_LIST_OF_RECORDS = re.compile(r"\s*\[\s*(?=[{\[])")


def recognises(source: Source) -> bool:
    return source.suffix in (".json", ".jsonl", ".ndjson") or bool(_OPENING.match(source.start))


def read(source: Source) -> Iterator[Any]:
    if _has_a_record_a_line(source):
        yield from map(_line, filter(None, map(str.strip, source.lines())))
        return
    text = source.text(MAX_DOCUMENT_CHARACTERS)
    start = _LIST_OF_RECORDS.match(text)
    if start and not is_turn(_decode(text, start.end(), source)[0], source):
        records = _values(text, start.end(), source, in_list=True)
        yield from records if text.count("\n", 0, -2) else source.numbered(records, "record")
    elif sum(map(text.count, (",", "[", "{"))) > MAX_VALUES:
        raise BadRecord(
            f"the document has over {MAX_VALUES:,} commas and brackets, the limit. "
            "Save it as JSON Lines."
        )
    else:
        values = _values(text, 0, source, in_list=False)
        yield from source.numbered((r for v in values for r in unwrapped(v, source)), "record")


def _has_a_record_a_line(source: Source) -> bool:
    is_named_so = source.suffix in (".jsonl", ".ndjson")
    limit = MAX_LINE_CHARACTERS if is_named_so else MAX_DOCUMENT_CHARACTERS
    lines = filter(None, map(str.strip, source.lines(limit)))
    first = next(lines, "")
    if next(lines, None) is None:
        return False
    if is_named_so:
        return first not in ("[", "{")
    try:
        _line(first)
    except BadRecord:
        return False
    return True


def _line(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise _invalid(error) from error


def _decode(text: str, position: int, source: Source) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, position)
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", None) or text.count("\n", 0, position) + 1
        source.unit, source.number = "line", line
        raise _invalid(error) from error


def _invalid(error: Exception) -> BadRecord:
    if isinstance(error, json.JSONDecodeError):
        return BadRecord(f"this is not valid JSON, at column {error.colno}: {error.msg}.")
    if isinstance(error, RecursionError):
        return BadRecord("the JSON is nested too deeply: the limit is about 900 levels.")
    return BadRecord("the JSON holds a number with too many digits.")


def _values(text: str, position: int, source: Source, in_list: bool) -> Iterator[Any]:
    """One value at a time, so that each has a line and only one is in memory."""
    line, counted = 1, 0

    def next_mark(start: int) -> int:
        nonlocal line, counted
        end = _SPACE.match(text, start).end()  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, end), end
        source.unit, source.number = "line", line
        return end

    while (position := next_mark(position)) < len(text) or in_list:
        value, position = _decode(text, position, source)
        yield value
        if in_list:
            position = next_mark(position) + 1
            mark = text[position - 1 : position]
            if mark == "]" and next_mark(position) == len(text):
                return
            if mark != ",":
                raise BadRecord("this is not valid JSON: expected a comma or the list's end.")

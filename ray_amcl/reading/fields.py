"""The values of a record as text, numbers, times and marks."""

import math
import re
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np

from ray_amcl.reading.dialogue import BadRecord
from ray_amcl.reading.layout import Layout, Record
from ray_amcl.reading.source import Source

LISTS = (list, tuple, np.ndarray)

_NO_NUMBER = frozenset({"", "na", "n/a", "nan", "null", "none", "-", "#n/a"})
_NOT_SAID = re.compile(r"tool|function|think|thought|reasoning")
_NO = ("false", "bad", "rejected")
_STYLES = frozenset({"style", "styles", "marks", "bold", "italic"})
_FIRST_TIME = 10**8  # seconds since 1970. A smaller number is more likely a duration


def text_of(value: Any, source: Source) -> str:
    """From a string, a number, nothing, or parts of which the text is kept."""
    if not isinstance(value, str):
        value = _joined(value, source)
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise BadRecord(f"{value[error.start]!r} is half of a character.") from error
    # EmpatheticDialogues' escape. A name such as `split_comma_list` does not show that it is used.
    if "_comma_" in value and (source.habits.get("commas") or re.search(r"_comma_\b", value)):
        source.habits["commas"] = True
        source.audit.note("_comma_ is read as a comma.")
        value = value.replace("_comma_", ",")
    return value.strip()


def _joined(value: Any, source: Source) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, str | Real) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, Mapping):
        part, layout = source.layouts.of(value)
        kind = str(part.get("type") or "text").lower()
        is_text = layout.text == "text" or (layout.text and "text" in kind)
        if is_text and not _NOT_SAID.search(kind) and part.get("thought") is not True:
            return _joined(part[layout.text], source)
        source.drop("parts of a message that are not text")
        return ""
    if not isinstance(value, LISTS):
        raise BadRecord(f"expected text, but found {reprlib.repr(value)}.")
    pieces = [(part, text) for part in value if (text := _joined(part, source))]
    parts = [part for part, _ in pieces if isinstance(part, Mapping)]
    # Styles may change within a word, so styled pieces bring their own spaces.
    if 0 < len(parts) < len(pieces) or any(map(_is_styled, parts)):
        return "".join(text for _, text in pieces)
    return " ".join(filter(None, (text.strip() for _, text in pieces)))


def _is_styled(part: Record) -> bool:
    return not str(part.get("type") or "text").lower().endswith("text") or bool(_STYLES & {*part})


def is_said(message: Record) -> bool:
    """Not so for the code that ChatGPT sends to its tools."""
    return message.get("content_type") != "code"


def name_of(value: Any, source: Source) -> str:
    """Of a speaker or a dialogue, however its accents are composed."""
    return normalize("NFC", text_of(value, source))


def id_of(value: Any) -> str:
    """pandas writes 7 as 7.0 in a column with gaps, and Reddit puts a kind before a parent."""
    text = "" if value is None else normalize("NFC", str(value).strip())
    return "" if text.lower() in _NO_NUMBER else re.sub(r"^t[13]_|\.0$", "", text)


def number_of(value: Any) -> float | None:
    """NaN for a missing value, and None for one that is not a number."""
    if value is None or (isinstance(value, str) and value.strip().lower() in _NO_NUMBER):
        return math.nan
    try:
        return float(value.replace("−", "-") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return None


def time_of(value: Any) -> float | None:
    """From a count since 1970 or an ISO date. Other dates do not say which number is the month."""
    if (number := number_of(value)) is not None:
        return number if number > _FIRST_TIME else None
    with suppress(ValueError):
        time = datetime.fromisoformat(str(value).strip().replace("/", "-").removesuffix(" UTC"))
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return None


def order_of(record: Record, key: str) -> tuple[str, float]:
    """What a turn's id shares with the others of its dialogue, and the number that it ends in."""
    number = number_of(value := record[key])
    if number is not None and math.isnan(number):
        raise BadRecord(f"{key!r} is {reprlib.repr(value)}, not a turn's number.")
    if number is not None or (number := time_of(value)) is not None:
        return "", number
    digits = re.search(r"(?<!\d)\d+$", text := str(value).strip())
    return (text[: digits.start()], float(digits[0])) if digits else (text, 0)


def marked_bad(record: Record, layout: Layout, zero: str | None) -> str | None:
    """The key, if any, that says not to learn the record. Under the key `zero`, 0 says so too."""
    for key, bad in ((layout.weight, _NO), (layout.label, _NO), (layout.mask, ("true",))):
        if key and (
            str(record[key]).lower() in bad or (key == zero and number_of(record[key]) == 0)
        ):
            return key
    return None


def numbers_of(record: Record, layout: Layout, source: Source) -> dict[str, float]:
    numbers = {}
    for key, name in layout.others.items():
        if name in source.audit.not_numeric:
            continue
        number = number_of(record[key])
        if number is None:
            source.audit.not_numeric[name] = f"{source.place} has {reprlib.repr(record[key])}"
        elif math.isfinite(number):
            numbers[name] = number
    return numbers


def name_unused(layout: Layout, parts: str, source: Source, *keys: str | None) -> None:
    """Enter in the audit every key but those that were read: of `parts`, and `keys`."""
    if parts not in layout.accounted:
        layout.accounted.add(parts)
        used = {getattr(layout, part) for part in parts.split()}.union(keys)
        for key in (key for key in layout.names if key not in used):
            source.audit.unused.setdefault(layout.names[key], source.place)

"""The values of a record as names, numbers, times and marks."""

import math
import re
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from unicodedata import normalize

from ray_amcl.reading.content import LISTS, text_of
from ray_amcl.reading.conversation import BadRecord
from ray_amcl.reading.layout import Layout, Record
from ray_amcl.reading.source import Source

_NO_NUMBER = frozenset({"", "na", "n/a", "nan", "null", "none", "-", "#n/a"})
_FIRST_TIME = 10**8  # seconds since 1970. A smaller number is more likely a duration


def name_of(value: Any, source: Source) -> str:
    """A speaker's or a dialogue's name, the same with composed accents or wide letters."""
    return normalize("NFKC", text_of(value, source))


def dialogue_of(record: Record, layout: Layout, source: Source) -> str:
    """The name of a row's dialogue. pandas writes 7 as 7.0 in a column with gaps."""
    return name_of(record.get(layout.dialogue), source).removesuffix(".0")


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


def is_given(value: Any) -> bool:
    """Whether it holds anything, unlike an empty cell, an empty list or a "no"."""
    if isinstance(value, str):
        return value.strip().lower() not in (*_NO_NUMBER, "[]", "{}", "false", "no", "0")
    return len(value) > 0 if isinstance(value, (Mapping, *LISTS)) else False


def others_of(
    record: Record, layout: Layout, said: str, source: Source, *used: str | None
) -> dict[str, Any]:
    """The fields beside the parts that are `said`. The audit names those that play no part."""
    if said not in layout.beside:
        taken = {getattr(layout, part) for part in said.split()}
        layout.beside[said] = [key for key in layout.names if key not in taken]
        for key in layout.beside[said]:
            marks = (layout.weight, layout.label, layout.mask, layout.spans, layout.media)
            if key not in (*used, layout.split, *marks):
                source.audit.unused.setdefault(layout.names[key], source.place)
    return {key: record[key] for key in layout.beside[said]}

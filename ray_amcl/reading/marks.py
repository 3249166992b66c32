"""What says that a record, a turn or a span of one is not to be learnt."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from ray_amcl.reading import format_3
from ray_amcl.reading.content import LISTS
from ray_amcl.reading.conversation import BadRecord
from ray_amcl.reading.fields import number_of
from ray_amcl.reading.layout import Layout, Record
from ray_amcl.reading.serialised import parsed
from ray_amcl.reading.source import Source

SAMPLE = 100  # records, by which a file's habits are known
# A file sorted by its label shows a third class late. Looking further costs memory and time.
MOST_AHEAD = 20_000  # records
WELL_MIXED = 500  # changes between two labels

Unit = Literal["turn", "pair", "dialogue"]

_NO = frozenset({"0", "false", "no", "bad", "rejected"})


def first_records(numbered: Iterator[Any], source: Source) -> Iterator[Any]:
    """The sample, and as many more as it takes to see whether a label has a third class."""
    changes, last = 0, ""
    for count, each in enumerate(numbered, 1):
        yield each
        if isinstance(record := each[1], Mapping):
            layout = source.layouts.of_keys(tuple(record))
            if layout.label and layout.names[layout.label] != "loss":
                word = _word(record[layout.label])
                source.labels |= {word} - {""}
                changes, last = changes + (word != last), word
        is_clear = len(source.labels) not in (1, 2) or changes > WELL_MIXED or count >= MOST_AHEAD
        if count >= SAMPLE and is_clear:
            return


def marked_bad(record: Record, layout: Layout, source: Source, unit: Unit = "turn") -> str | None:
    """The key, if any, that says not to learn all of it."""
    if source.config.old_rules:
        return format_3.marked_bad(record, layout, source, unit)
    if (key := layout.weight) and _word(record[key]) in _NO:
        return key
    if (key := layout.label) and _is_bad(_word(record[key]), layout.names[key], source, unit):
        return key
    # Under `mask` itself, 1 as often means "learn this", so it is no mark.
    is_set = (key := layout.mask) and _word(record[key])
    if key and is_set in ("true", "yes", "1") and (is_set, layout.names[key]) != ("1", "mask"):
        return key
    text = record.get(layout.response if layout.is_pair else layout.text)
    if (key := layout.spans) and _leaves_out(parsed(record[key]), text):
        return key
    for part in text if layout.speaker and isinstance(text, list) else ():
        if isinstance(part, Mapping) and (key := marked_bad(*source.layouts.of(part), source)):
            return key
    return None


def masks_in(record: Record, layout: Layout, source: Source, count: int) -> list[bool]:
    """Which of `count` messages are masked by a list of weights beside them."""
    weights = record.get(layout.weight)
    if not isinstance(weights, LISTS) or len(weights) != count or source.config.old_rules:
        return []
    return [_word(each) in _NO for each in weights]


def _word(value: Any) -> str:
    """One spelling for each number, and none for a missing value."""
    number = None if isinstance(value, bool) else number_of(value)
    return str(value).strip().lower() if number is None else f"{number:g}".replace("nan", "")


def _is_bad(word: str, name: str, source: Source, unit: Unit) -> bool:
    """Whether the value `word` of the column `name` says not to learn its record.

    Among three classes or more, 0 and `false` are just classes. Under `label`, 0 marks only a pair,
    as in response selection. A whole record's `loss` is a measurement, and no mark.
    """
    if word in _NO and word != "0":
        return name != "label" or word == "bad" or (word != "no" and len(source.labels) < 3)
    if unit == "turn":
        return word == "0" and name in ("loss", "learn")
    if name == "loss" or (name, unit) == ("label", "dialogue"):
        return False
    if not source.labels <= {"0", "1"} or (name == "label" and source.labels == {"0"}):
        if word == "0":
            source.audit.note(f"0 marks no record as bad, since {name!r} is not just 0 and 1.")
        return False
    if word not in ("0", "1", "") and len(source.labels) == 2:
        raise BadRecord(
            f"the {name} is {word[:40]!r}, after so many of 0 and 1 that 0 was taken to mark a bad "
            f"record. If it does not, set data.ignore_columns={name}."
        )
    return word == "0"


def _leaves_out(spans: Any, text: Any) -> bool:
    """axolotl learns only what a span with `train` covers, its last character included."""
    listed = spans if isinstance(spans, LISTS) else ()
    spans = [each for each in listed if isinstance(each, Mapping) and "train" in each]
    if any(_word(each["train"]) in _NO for each in spans):
        return True
    bounds = [(each.get("begin_offset"), each.get("end_offset")) for each in spans]
    if not (bounds and isinstance(text, str) and all(type(n) is int for b in bounds for n in b)):
        return False
    reached = 0
    for begin, end in [*sorted(bounds), (len(text), 0)]:
        if re.search(r"\w", text[reached:begin]):
            return True
        reached = max(reached, end + 1)
    return False

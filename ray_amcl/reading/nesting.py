"""Records inside a wrapper: `{"data": [...]}`, a key a split, or a key a dialogue."""

import re
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from ray_amcl.reading.layout import Layout, Record, normal_name, split_named
from ray_amcl.reading.source import Source

MAX_WRAPPERS = 4


def unwrapped(value: Any, source: Source) -> Iterator[Any]:
    """The records that `value` holds, or else `value`."""
    keys = holders(value, source) if isinstance(value, Mapping) else []
    are_splits = all(map(split_named, keys))
    # Two lists under other names may be a good and a bad conversation, so they are not guessed at.
    are_ids = len(keys) > 5 or all(re.search(r"\d", k) or isinstance(value[k], dict) for k in keys)
    if not keys or (len(keys) > 1 and not are_splits and not are_ids):
        yield value
        return
    for key in sorted(value.keys() - set(keys), key=str):
        source.audit.unused.setdefault(normal_name(key), source.path.name)
    for key in keys:
        if isinstance(held := value[key], Mapping):
            records = unwrapped(held, source)
        else:
            records = iter([held] if is_turn(held[0], source) else held)
        for record in records:
            if are_splits:
                fields = record if isinstance(record, Mapping) else {"turns": record}
                record = {**fields, "split": split_named(key)}
            yield record


def is_turn(item: Any, source: Source) -> bool:
    """Whether a list that starts with `item` is one dialogue, and not a list of records."""
    if not isinstance(item, Mapping):
        return isinstance(item, str)
    layout = source.layouts.of(item)[1]
    return layout.is_turn and not (
        layout.turns or layout.dialogue or layout.parent or layout.replies
    )


def holders(record: Record, source: Source, depth: int = MAX_WRAPPERS) -> list[str]:
    """The keys under which dialogues stand, unless the record is one itself."""
    record, layout = source.layouts.of(record)
    if layout.is_readable or _has_turns(record, layout):
        # Under "conversations" may stand one dialogue's messages, or many dialogues.
        held = record.get(key := layout.turns or layout.text or "")
        if not (isinstance(held, list) and held and isinstance(held[0], Mapping)):
            return []
        inner = source.layouts.of(held[0])[1]
        are_records = inner.is_pair or inner.turns or (inner.text and inner.dialogue)
        return [key] if are_records and not inner.speaker else []
    return [
        k for k, held in record.items() if isinstance(k, str) and _holds(k, held, source, depth)
    ]


def _holds(key: str, held: Any, source: Source, depth: int) -> bool:
    first = held[0] if isinstance(held, list) and held else held
    if isinstance(first, Mapping):
        first, layout = source.layouts.of(first)
        if layout.is_readable or _has_turns(first, layout):
            return True
        return bool(depth and holders(first, source, depth - 1))
    if first is held:
        return False
    if isinstance(first, list):
        return not any(isinstance(item, Real) for item in first[:1])
    # A list of texts may be anything. Under an id, and with spaces in them, they are turns.
    return isinstance(first, str) and bool(re.search(r"\d", key)) and " " in "".join(map(str, held))


def _has_turns(record: Record, layout: Layout) -> bool:
    """As a list under `content`, or another usual name of a turn's text."""
    return isinstance(record.get(layout.text), list) and layout.text not in layout.others

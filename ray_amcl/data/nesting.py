"""Records inside a wrapper: `{"data": [...]}`, a key a split, or a key a dialogue."""

import re
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from ray_amcl.data.layout import Record, normal_name, split_named
from ray_amcl.data.source import Source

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
    for key in value.keys() - set(keys):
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
    is_record = layout.is_readable or _is_dialogue(record, source)
    keys = []
    for key, held in record.items():
        first = held[0] if isinstance(held, list) and held else held
        if isinstance(first, Mapping) and is_record:
            # Under "conversations" may stand one dialogue's messages, or many dialogues.
            inner = source.layouts.of(first)[1]
            holds = first is not held and key == (layout.turns or layout.text) and not inner.speaker
            holds = holds and bool(inner.is_pair or inner.turns or (inner.text and inner.dialogue))
        elif isinstance(first, Mapping):
            holds = _is_dialogue(first, source) or bool(depth and holders(first, source, depth - 1))
        elif isinstance(first, list):
            holds = (
                first is not held
                and not is_record
                and not any(isinstance(n, Real) for n in first[:1])
            )
        else:
            is_talk = first is not held and any(" " in str(item) for item in held)
            holds = is_talk and not is_record and bool(re.search(r"\d", str(key)))
        if holds and isinstance(key, str):
            keys.append(key)
    return keys


def _is_dialogue(record: Record, source: Source) -> bool:
    record, layout = source.layouts.of(record)
    has_list = isinstance(record.get(layout.text), list) and layout.text not in layout.others
    return layout.is_readable or has_list

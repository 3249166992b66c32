"""Arrow streams and files, as Hugging Face's `save_to_disk` and Feather write them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ray_amcl.reading.conversation import BadRecord
from ray_amcl.reading.opening import check_unpacked, opened
from ray_amcl.reading.source import Source

BATCH_ROWS = 256


def recognises(source: Source) -> bool:
    is_named_so = source.suffix in (".arrow", ".feather")
    return source.start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")) or is_named_so


def read(source: Source) -> Iterator[Any]:
    # Every file is offered to this module, and few need the import.
    from pyarrow import ipc

    with opened_table(source, "Arrow") as file:
        if source.start.startswith(b"ARROW1"):
            table = ipc.open_file(file)
            batches = map(table.get_batch, range(table.num_record_batches))
        else:
            batches = ipc.open_stream(file)
        yield from rows(within_limit(batches, source), source)


@contextmanager
def opened_table(source: Source, kind: str) -> Iterator[Any]:
    from pyarrow import ArrowException

    with opened(source.path) as file:
        try:
            yield file
        except (ArrowException, UnicodeError, OverflowError) as error:
            raise BadRecord(f"this is not a readable {kind} file: {error}") from error


def rows(batches: Iterable[Any], source: Source) -> Iterator[Any]:
    slices = (
        batch.slice(start, BATCH_ROWS)
        for batch in batches
        for start in range(0, len(batch), BATCH_ROWS)
    )
    return source.numbered((row for each in slices for row in records_of(each, source)), "row")


def records_of(batch: Any, source: Source) -> list[dict[str, Any]]:
    from pyarrow import struct

    if source.config.verbatim:
        return list(batch.to_pylist())
    records = batch.to_pylist(maps_as_pydicts="lossy")
    kind = struct(list(batch.schema))
    return [_decoded(each, kind) for each in records] if "arrow.json" in str(kind) else records


def _decoded(value: Any, kind: Any) -> Any:
    """With the texts of Arrow's JSON type, as `datasets` writes mixed fields, as their values."""
    if value is not None and getattr(kind, "extension_name", "") == "arrow.json":
        try:
            return json.loads(value)
        except ValueError as error:
            raise BadRecord(f"a JSON column holds {value!r:.60}, which is not JSON.") from error
    if isinstance(value, list):
        return [_decoded(item, kind.value_type) for item in value]
    if isinstance(value, dict):
        item = getattr(kind, "item_type", None)  # of a map
        return {key: _decoded(each, item or kind[key].type) for key, each in value.items()}
    return value


def within_limit(batches: Iterable[Any], source: Source) -> Iterator[Any]:
    size = 0
    for batch in batches:
        size += sum(map(_unpacked_bytes, batch.columns))
        check_unpacked(source.path, size)
        yield batch


def _unpacked_bytes(array: Any) -> int:
    """With a dictionary's strings counted as often as they are used."""
    from pyarrow import compute, types

    if types.is_struct(array.type):
        return sum(map(_unpacked_bytes, array.flatten()))
    if types.is_dictionary(array.type) and array.type.value_type in ("string", "large_string"):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return compute.sum(lengths).as_py() or 0
    if types.is_nested(array.type) and hasattr(array, "values"):
        return _unpacked_bytes(array.values if types.is_map(array.type) else array.flatten())
    return max(array.nbytes, len(array))

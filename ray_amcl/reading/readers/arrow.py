"""Arrow streams and files, as Hugging Face's `save_to_disk` and Feather write them."""

import json
from collections.abc import Callable, Iterable, Iterator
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
    is_verbatim, keeps_nulls = source.config.verbatim, source.config.old_rules
    # The option makes the conversion several times slower, so only maps get it.
    has_maps = not is_verbatim and any("map<" in str(kind) for kind in batch.schema.types)
    records: list[dict[str, Any]] = batch.to_pylist(maps_as_pydicts="lossy" if has_maps else None)
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if keeps_nulls and "arrow.json" not in str(column.type):
            continue
        if restore := _restorer(column, is_verbatim):
            for record in records:
                record[name] = restore(record[name])
    return records


def _restorer(array: Any, is_verbatim: bool) -> Callable[[Any], Any] | None:
    """A function from a value of the array to that value as it was written, if they differ.

    A struct has the keys of all the others in its column, with nulls under them. A null in a map
    or in Arrow's JSON type, as `datasets` writes mixed fields, was really given.
    """
    from pyarrow import types

    if getattr(array.type, "extension_name", "") == "arrow.json":
        return None if is_verbatim else _from_json
    if types.is_struct(array.type):
        children = {each.name: array.field(index) for index, each in enumerate(array.type)}
        inner = {k: f for k, child in children.items() if (f := _restorer(child, is_verbatim))}
        if inner or any(child.null_count for child in children.values()):
            return lambda held: (
                held
                and {k: inner[k](v) if k in inner else v for k, v in held.items() if v is not None}
            )
    elif types.is_map(array.type):
        if not is_verbatim and (item := _restorer(array.items, is_verbatim)):
            return lambda held: held and {key: item(each) for key, each in held.items()}
    elif hasattr(array, "values") and (element := _restorer(array.values, is_verbatim)):
        return lambda held: held and [element(each) for each in held]
    return None


def _from_json(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        raise BadRecord(f"a JSON column holds {text!r:.60}, which is not JSON.") from error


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

"""Parquet, with the columns of a table or the nested lists of JSON."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ray_amcl.reading.opening import check_unpacked
from ray_amcl.reading.readers.arrow import BATCH_ROWS, opened_table, records_of, within_limit
from ray_amcl.reading.source import Source


def recognises(source: Source) -> bool:
    return source.start.startswith(b"PAR1\x15") or source.suffix in (".parquet", ".pq")


def read(source: Source) -> Iterator[Any]:
    return source.numbered(rows_between(source, 0, math.inf), "row")


def rows_between(source: Source, start: int, end: float) -> Iterator[Any]:
    """Those of the row groups that begin between two bytes of the file."""
    from pyarrow.parquet import ParquetFile

    with opened_table(source, "Parquet") as file:
        table = ParquetFile(file)
        groups = [
            index
            for index in range(table.num_row_groups)
            if start <= table.metadata.row_group(index).column(0).data_page_offset < end
        ]
        _check_size(file, groups, source)
        for batch in table.iter_batches(BATCH_ROWS, groups, use_threads=False) if groups else ():
            yield from records_of(batch, source)


def _check_size(file: Any, indices: Sequence[int], source: Source) -> None:
    """Of those row groups, before they are unpacked."""
    from pyarrow.parquet import ParquetFile

    groups = list(map(ParquetFile(file).metadata.row_group, indices))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    check_unpacked(source.path, sum(c.total_uncompressed_size + c.num_values for c in chunks))

    # A dictionary can repeat one long string without end, so it is measured while still packed.
    packed = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    packed -= {chunk.path_in_schema for chunk in chunks if "DELTA" in str(chunk.encodings)}
    measured = ParquetFile(file, read_dictionary=packed)
    parts = (measured.read_row_group(index, packed, use_threads=False) for index in indices)
    for _ in within_limit((batch for part in parts for batch in part.to_batches()), source):
        pass

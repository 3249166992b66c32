"""Parquet, with the columns of a table or the nested lists of JSON."""

from collections.abc import Iterator
from typing import Any

from ray_amcl.reading.opening import check_unpacked
from ray_amcl.reading.readers.arrow import BATCH_ROWS, opened_table, rows, within_limit
from ray_amcl.reading.source import Source


def recognises(source: Source) -> bool:
    return source.start.startswith(b"PAR1\x15") or source.suffix in (".parquet", ".pq")


def read(source: Source) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with opened_table(source, "Parquet") as file:
        table = ParquetFile(file)
        groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        check_unpacked(source.path, sum(c.total_uncompressed_size + c.num_values for c in chunks))

        # A dictionary can repeat one long string without end, so it is measured while still packed.
        packed = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
        packed -= {chunk.path_in_schema for chunk in chunks if "DELTA" in str(chunk.encodings)}
        measured = ParquetFile(file, read_dictionary=packed)
        parts = (measured.read_row_group(i, packed, use_threads=False) for i in range(len(groups)))
        for _ in within_limit((batch for part in parts for batch in part.to_batches()), source):
            pass

        yield from rows(table.iter_batches(BATCH_ROWS, use_threads=False), source)

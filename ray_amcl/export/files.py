"""Lines to JSON Lines or Parquet, under one schema for all the files that may be joined."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from ray_amcl.atomic import replacing, write_bytes
from ray_amcl.errors import UserError
from ray_amcl.export.forms import Form, Line, as_json
from ray_amcl.reading.outputs import mark_of

STANDARD_OUTPUT = Path("-")
CHATS = {"messages": ("messages",), "completion": ("prompt", "completion"), "original": ()}
ROWS = 1024  # in a row group


@dataclass
class Schema:
    """`datasets` takes a column's type from the start of the first file, and refuses what differs
    later. So whatever any line has, every file must show at once."""

    form: Form
    has_ranks: bool = False
    has_tools: bool = False
    has_more_keys: bool = False  # some message has more than a role and content

    def admit(self, line: Line) -> None:
        self.has_tools |= "tools" in line
        self.has_more_keys |= any(len(each) > 2 for key in CHATS[self.form] for each in line[key])

    def lines(self, texts: Iterable[str]) -> Iterator[Line]:
        for number, line in enumerate(map(json.loads, texts)):
            chats = {key: line.pop(key) for key in CHATS[self.form]}
            if self.has_more_keys and not number:
                # Messages whose keys differ are typed as JSON, which admits any keys later on.
                for messages in chats.values():
                    messages[0].setdefault("name", None)
            yield chats | ({"tools": "null"} if self.has_tools else {}) | line


def check_free(path: Path, option: str) -> None:
    """Before the work, which may take hours."""
    if path == STANDARD_OUTPUT:
        return
    if os.path.lexists(path):
        raise UserError(f"{path} exists. Choose another {option}.")
    folder = next(filter(os.path.lexists, path.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"{folder} is no folder that you can write to. Choose another {option}.")


@contextmanager
def all_or_none(*paths: Path | None) -> Iterator[None]:
    """If writing fails, none of these files is left to block the next try."""
    new = [each for each in paths if each and not os.path.lexists(each)]
    try:
        yield
    except BaseException:
        for path in (*new, *map(mark_of, new)):
            with suppress(OSError):
                path.unlink()
        raise


def write(path: Path, texts: Iterable[str], schema: Schema) -> None:
    """Each of `texts` is a line of JSON."""
    is_original = schema.form == "original"
    with _opened(path) as file:
        if path.suffix.lower() not in (".parquet", ".pq"):
            for text in texts if is_original else map(as_json, schema.lines(texts)):
                file.write(text.encode(errors="backslashreplace") + b"\n")
        elif is_original:
            _write_originals(file, [json.loads(text) for text in texts])
        else:
            _write_chats(file, schema.lines(texts), schema)
    if is_original and path != STANDARD_OUTPUT:
        write_bytes(mark_of(path), b"")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if path == STANDARD_OUTPUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        if (kind := path.suffix.lower()[1:]) not in ("gz", "bz2", "xz", "zst"):
            yield file
            return
        with xopen(file, "wb", format=kind, threads=0) as packed:
            yield packed


def _write_chats(file: BinaryIO, lines: Iterator[Line], schema: Schema) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    text, chats = pa.string(), CHATS[schema.form]
    message = pa.struct({"role": text, "content": text})
    stored = dict.fromkeys(chats, pa.list_(text if schema.has_more_keys else message))
    stored |= {"tools": text} if schema.has_tools else {}
    stored |= {"source": text, "record": pa.int64(), "file": text, "metadata": text}
    stored |= {"rank": pa.int64(), "score": pa.float64()} if schema.has_ranks else {}
    typed = stored | (dict.fromkeys(chats, pa.list_(pa.json_())) if schema.has_more_keys else {})
    with ParquetWriter(file, pa.schema(typed)) as writer:
        while rows := list(islice(lines, ROWS)):
            for row in rows if schema.has_more_keys else ():
                row |= {key: list(map(as_json, row[key])) for key in chats}
            writer.write_table(pa.Table.from_pylist(rows, pa.schema(stored)).cast(writer.schema))


def _write_originals(file: BinaryIO, records: list[Any]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import write_table

    try:
        table = pa.Table.from_struct_array(pa.array(records, None if records else pa.struct({})))
        write_table(table, file)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise UserError(
            f"These records have no one set of columns, as Parquet needs ({error}). "
            "Write them to a .jsonl file."
        ) from error

"""Containers. A reader is a module with `recognises(source)` and `read(source)`, for records."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ray_amcl.config.data import DataConfig
from ray_amcl.errors import UserError
from ray_amcl.plugins import is_import_path, resolve
from ray_amcl.reading.conversation import Conversation, NoDialogues
from ray_amcl.reading.marks import SAMPLE
from ray_amcl.reading.misreading import checked
from ray_amcl.reading.opening import on_disk
from ray_amcl.reading.readers import cornell, parallel
from ray_amcl.reading.records import conversations_from
from ray_amcl.reading.source import Source, plain_suffix

# In the order in which they are asked whether they recognise a file.
_NAMES = ("parquet", "arrow", "chatterbot", "cornell", "parallel", "json", "csv", "eou", "parlai")
FORMATS = {name: f"{__name__}.{name}" for name in _NAMES}


def format_of(source: Source) -> str:
    """The format that the config names, or else the first that recognises the file."""
    if source.config.format != "auto":
        return source.config.format
    for name in FORMATS:
        if resolve("format", name, FORMATS).recognises(source):
            return name
    is_empty = not source.head
    source.number = 0
    raise NoDialogues(
        "the file is empty."
        if is_empty
        else "the format is not recognised: its first lines have no __eou__ marks, JSON, numbered "
        f"lines or header with usual names. Set data.format to one of {', '.join(FORMATS)}."
    )


def read(
    source: Source,
    name: str,
    through: Callable[[Iterator[Any], Source], Iterator[Any]] | None = None,
) -> Iterator[Conversation]:
    """A user's own reader is a function from a path to records, such as JSON would hold."""
    reader = resolve("format", name, FORMATS)
    if is_import_path(name):
        records = source.numbered(reader(on_disk(source.path)), "record")
        return checked(conversations_from(records, source, copy=True), source)
    records = through(reader.read(source), source) if through else reader.read(source)
    return checked(conversations_from(records, source), source)


def why_no_dialogues(path: Path, config: DataConfig) -> str:
    """Why a heap's file holds none. Empty if it has some, or a fault that reading will name."""
    source = Source(path, config, skips_broken=True)
    try:
        name = format_of(source)
        # Rows of turns are gathered until the records end, so the first ones are tried alone.
        with suppress(NoDialogues):
            if any(read(source, name, lambda records, _: islice(records, SAMPLE))):
                return ""
        source = Source(path, config, skips_broken=True)
        return "" if any(read(source, name)) else "it holds no dialogue"
    except (UserError, RecursionError) as error:
        return str(error).rstrip(".") if isinstance(error, NoDialogues) else ""


def files_read_with(path: Path) -> tuple[Path, ...]:
    """The files that give one set of dialogues together, the leading one first."""
    if plain_suffix(path) in (".json", ".jsonl", ".parquet"):  # a heap has thousands
        return (path,)
    return cornell.both_files(path) or parallel.both_files(path) or (path,)

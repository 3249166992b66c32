"""What ray-amcl itself wrote, which may lie in a corpus's folder and is no part of it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ray_amcl.config.data import DataConfig
from ray_amcl.errors import UserError
from ray_amcl.reading.opening import opened
from ray_amcl.reading.source import MAX_LINE_CHARACTERS

_RECORDS = ("config.yaml", "inputs.json", "sweep.json", "scoring.json")
_VERSIONED = re.compile(rb'(\{\s*"format"|format): \d+[,\n]')
_ORIGIN = re.compile(rb'"source": "[^\n]*?", "record": \d+, "file": "')


def is_results_folder(folder: Path) -> bool:
    for file in filter(Path.is_file, (folder / name for name in _RECORDS)):
        with opened(file, unpack=False) as content:
            if _VERSIONED.match(content.read(100)):
                return True
    return False


def page_of(output: Path) -> Path:
    return output.with_name(f"{output.name}.html")


def mark_of(output: Path) -> Path:
    """An empty file that marks an output `--as original`, whose records show no origin."""
    return output.with_name(f".{output.name}.ray-amcl")


def _has_page(file: Path) -> bool:
    return page_of(file).is_file() and b"<title>Selection " in page_of(file).read_bytes()


def outputs_among(found: Mapping[Path, str], config: DataConfig) -> dict[Path, str]:
    """The outputs among the files that would be read, each with the reason not to."""
    usable = () if config.old_rules else (file for file, why in found.items() if not why)
    return dict.fromkeys(filter(_is_output, usable), "written by an earlier select or export")


def _is_output(file: Path) -> bool:
    """Whether `select` or `export` wrote it."""
    with suppress(UserError, ValueError, OSError):  # whoever reads it says what is wrong
        if mark_of(file).exists() or _has_page(file):
            return True
        if file.suffix.lower() in (".parquet", ".pq"):
            from pyarrow.parquet import read_schema

            return {"source", "record", "file", "metadata"} < set(read_schema(file).names)
        with opened(file) as content:
            is_chat = content.read(12).startswith((b'{"messages":', b'{"prompt":'))
            return is_chat and bool(_ORIGIN.search(content.readline(MAX_LINE_CHARACTERS)))
    return False

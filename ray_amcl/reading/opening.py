"""The one place that opens input, which may be a pipe and may be compressed."""

import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from xopen import xopen

from ray_amcl.errors import UserError

STANDARD_INPUT = Path("-")
_CODECS = ("zlib", "isal", "igzip", "lzma", "zstd", "backports.zstd", "compression")
MAX_PIPE_BYTES = 6 * 10**9
MAX_UNPACKING, FREELY_UNPACKED = 100, 10**8  # times a file's size; bytes that any file may give


@contextmanager
def opened(path: Path, unpack: bool = True) -> Iterator[Any]:
    """The file's bytes, from the start, as often as they are asked for."""
    try:
        # By its descriptor, so that the content decides and not a misleading name.
        with (
            on_disk(path).open("rb") as named,
            open(named.fileno(), "rb", closefd=False) as file,
            xopen(file, "rb", threads=0) if unpack else nullcontext(file) as content,
        ):
            yield content
    except Exception as error:
        # Each decompressor has an error class of its own.
        is_codec = type(error).__module__.lstrip("_").startswith(_CODECS)
        if not (is_codec or isinstance(error, OSError | EOFError)):
            raise
        cause = str(getattr(error, "strerror", None) or error).rstrip(". \n")
        raise UserError(f"Cannot read {path}: {cause}.") from error


def unpacked_name(name: str) -> str:
    return re.sub(r"(?i)\.(gz|bz2|xz|zst)$", "", name)


def stem_of(name: str) -> str:
    """A file's name without the suffixes of its format and of any compression."""
    return Path(unpacked_name(name)).stem


def on_disk(path: Path) -> Path:
    """A pipe can be read only once, so a copy stands in for it until this process ends."""
    if path != STANDARD_INPUT and path.is_file():
        return path
    identity = sys.stdin if path == STANDARD_INPUT else path.stat().st_ino
    return Path(_copy(path, identity).name) / "copy"


@cache
def _copy(pipe: Path, identity: object) -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="ray-amcl-")
    stream = nullcontext(sys.stdin.buffer) if pipe == STANDARD_INPUT else pipe.open("rb")
    with stream as file, (Path(folder.name) / "copy").open("wb") as copy:
        while block := file.read(2**20):
            if copy.write(block) + copy.tell() > MAX_PIPE_BYTES:
                raise UserError(f"{pipe} gives over {MAX_PIPE_BYTES:,} bytes. Save it as a file.")
    return folder


def most_unpacked(path: Path) -> int:
    """The most bytes that a compressed file may hold."""
    return max(MAX_UNPACKING * on_disk(path).stat().st_size, FREELY_UNPACKED)


def check_unpacked(path: Path, size: int) -> None:
    if size > most_unpacked(path):
        raise UserError(
            f"{path} unpacks to over {MAX_UNPACKING} times its size, the limit. "
            "If it is meant to, save it as plain text or JSON Lines."
        )


def file_digest(path: Path) -> str:
    with opened(path, unpack=False) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

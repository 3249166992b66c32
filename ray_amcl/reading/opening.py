"""The one place that opens input, which may be a pipe and may be gzipped."""

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from ray_amcl.errors import UserError

MAX_PIPE_BYTES = 6 * 10**9
MAX_UNPACKING, FREELY_UNPACKED = 100, 10**8  # times a file's size; bytes that any file may give


@contextmanager
def opened(path: Path, unpack: bool = True) -> Iterator[Any]:
    """The file's bytes, from the start, as often as they are asked for."""
    try:
        with on_disk(path).open("rb") as file:
            is_packed = unpack and file.peek().startswith(b"\x1f\x8b")
            yield gzip.GzipFile(fileobj=file) if is_packed else file
    except (OSError, EOFError, zlib.error) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(". \n")
        raise UserError(f"Cannot read {path}: {cause}.") from error


def on_disk(path: Path) -> Path:
    """A pipe can be read only once, so a copy stands in for it until this process ends."""
    return path if path.is_file() else Path(_copy(path, path.stat().st_ino).name)


@cache
def _copy(pipe: Path, inode: int) -> IO[bytes]:
    with pipe.open("rb") as file:
        copy = NamedTemporaryFile(prefix="ray-amcl-")  # noqa: SIM115
        while block := file.read(2**20):
            if copy.write(block) + copy.tell() > MAX_PIPE_BYTES:
                raise UserError(f"{pipe} gives over {MAX_PIPE_BYTES:,} bytes. Save it as a file.")
    copy.flush()
    return copy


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

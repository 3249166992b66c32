"""Derived arrays on disk, computed once however many trials ask for them."""

import hashlib
import json
import os
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock
from numpy.lib.npyio import NpzFile
from platformdirs import user_cache_path

from ray_amcl.atomic import replacing
from ray_amcl.errors import UserError

VERSION = 1

Arrays = dict[str, np.ndarray]

# NumPy parses a header with `ast`, which in Python 3.11 can fail in two threads at once.
_READING = threading.Lock()


def cache_folder() -> Path:
    chosen = os.environ.get("RAY_AMCL_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("ray-amcl")


def cached(kind: str, key: Any, compute: Callable[[], Arrays]) -> Arrays:
    """What `compute` returns, or returned earlier for this `kind` and JSON-able `key`.

    Other threads and processes with the same key wait for the first. `compute` may itself ask
    for other keys.
    """
    path = _path(kind, key)
    if (arrays := _read(path)) is not None:
        return arrays
    lock = FileLock(path.with_suffix(".lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise UserError(
            f"Cannot use the cache folder {cache_folder()}: {error.strerror}. "
            "Set RAY_AMCL_CACHE to a folder that you can write to."
        ) from error
    try:
        if (arrays := _read(path)) is None:
            arrays = {name: np.asarray(array) for name, array in compute().items()}
            if any(array.dtype.hasobject for array in arrays.values()):
                raise TypeError(f"The cache holds no Python objects, but {kind} has some.")
            with replacing(path) as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
        return arrays
    finally:
        lock.release()


def stored(kind: str, key: Any) -> Arrays | None:
    return _read(_path(kind, key))


def _path(kind: str, key: Any) -> Path:
    return cache_folder() / f"v{VERSION}" / kind / f"{digest(json.dumps(key, sort_keys=True))}.npz"


def _read(path: Path) -> Arrays | None:
    """None if absent or damaged. The archive's checksums cover every array."""
    try:
        with _READING, path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            return {name: archive[name] for name in archive.files}
    except (OSError, ValueError, EOFError, RuntimeError, BadZipFile, zlib.error):
        return None


def digest(*parts: str | np.ndarray) -> str:
    """A short hash of strings and arrays."""
    total = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else np.ascontiguousarray(part).ravel().data
        total.update(hashlib.sha256(data).digest())
    return total.hexdigest()[:16]

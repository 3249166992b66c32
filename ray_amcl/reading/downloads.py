"""A file's bytes from any store that fsspec opens, taken up again where they broke off."""

import os
import time
from collections.abc import Iterator, Mapping
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from filelock import FileLock

from ray_amcl.errors import RunError
from ray_amcl.reading.reaching import SILENCE, reaching, status_of

PAUSES = (1, 2, 4)  # seconds before each new try. They start again once a try gets further
_BLOCK = 2**20

Facts = Mapping[str, Any]  # what fsspec's `info` gives


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def system_of(url: str) -> tuple[Any, str]:
    """fsspec's file system for it, and its path there."""
    from aiohttp import ClientTimeout
    from fsspec import filesystem, url_to_fs

    if not is_http(url):
        return url_to_fs(url)
    client = {
        "timeout": ClientTimeout(total=None, sock_connect=SILENCE, sock_read=SILENCE),
        "trust_env": True,  # for proxies
        "requote_redirect_url": False,  # here and in `encoded`: a signature covers the spelling
    }
    system = filesystem("http", client_kwargs=client, encoded="%" in url)
    # Or a folder whose page cannot be had would pass for an empty one.
    system._walk = partial(type(system)._walk, system, on_error="raise")
    return system, url


def download(url: str, facts: Facts, path: Path) -> Path:
    """A partial copy beside `path` is continued, so each version of a file needs its own path."""
    part = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not path.exists():
                with part.open("ab") as copy:
                    for start, block in _resumed(url, facts, copy.tell()):
                        copy.truncate(start)
                        copy.write(block)
                    copy.flush()
                    os.fsync(copy.fileno())
                part.replace(path)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror or error}.") from error
    return path


def _resumed(url: str, facts: Facts, reached: int) -> Iterator[tuple[int, bytes]]:
    """Each block with its place. They go back to the start where a server gives no ranges."""
    from aiohttp import ClientError

    size, furthest, pauses = facts["size"] or 0, reached, list(PAUSES)
    blocks = _over_http if is_http(url) else _from_store
    with reaching(url):
        while not 0 < size == reached:
            try:
                for start, block in blocks(url, facts, reached if reached < size else 0):
                    yield start, block
                    reached = start + len(block)
                if not size:
                    return
                if reached != size:
                    raise ConnectionError(f"it gave {reached:,} bytes of {size:,}.")
            except (ClientError, ConnectionError, TimeoutError) as error:
                if reached > furthest:
                    furthest, pauses = reached, list(PAUSES)
                if not pauses or (status_of(error) or 500) < 500:
                    raise
                time.sleep(pauses.pop(0))


def _from_store(url: str, facts: Facts, start: int) -> Iterator[tuple[int, bytes]]:
    system, path = system_of(url)
    with system.open(path) as file:
        file.seek(start)
        while block := file.read(_BLOCK):
            yield file.tell() - len(block), block


def _over_http(url: str, facts: Facts, start: int) -> Iterator[tuple[int, bytes]]:
    from aiohttp import ClientPayloadError

    headers = {"Accept-Encoding": "identity"}  # or a range would count compressed bytes
    if start:
        headers["Range"] = f"bytes={start}-"
        tag = facts.get("ETag", "")
        if version := tag if tag.startswith('"') else facts.get("Last-Modified"):  # no weak tag
            headers["If-Range"] = version
    # As one stream. Without a size, fsspec would first ask for it again.
    options = {"block_size": 0, "size": facts["size"] or 1, "headers": headers}
    with system_of(url)[0].open(url, **options) as stream:
        start = start if stream.r.status == HTTPStatus.PARTIAL_CONTENT else 0
        try:
            while block := stream.read(_BLOCK):
                yield start, block
                start += len(block)
        except ClientPayloadError:  # which aiohttp raises ahead of the bytes that came before it
            stream.r.content.set_exception(None)
            yield start, stream.r.content.read_nowait()
            raise

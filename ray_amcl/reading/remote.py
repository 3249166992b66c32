"""Files at a URL. Each is copied once into the cache, and read from there like any other."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from filelock import FileLock

from ray_amcl.atomic import replacing
from ray_amcl.cache import cache_folder, digest
from ray_amcl.errors import UserError

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_HUB = re.compile(r"hf://datasets/([^/@]+/[^/@]+)(?:@(refs/[\w-]+/[\w-]+|[^/]+))?(/.*)?")
_VERSIONED = ("size", "ETag", "etag", "Last-Modified", "LastModified", "mtime", "generation")


class Remote(NamedTuple):
    url: str
    name: str  # within the folder, or the fixed part of the pattern, that was asked for
    size: int
    version: str  # changes with its content, as far as its server tells


def is_url(location: str | None) -> bool:
    return bool(_URL.match(location or ""))


def is_pattern(location: str) -> bool:
    if is_url(location):  # where `?` opens a query
        return "*" in location
    return bool(re.search(r"[*?\[]", location)) and not Path(location).exists()


@cache
def pinned(location: str) -> str:
    """A data set on the Hub at its commit, so that it cannot change under a run or a scan."""
    if not (parts := _HUB.fullmatch(location)) or re.fullmatch(r"[0-9a-f]{40}", parts[2] or ""):
        return location
    from huggingface_hub import HfApi

    with _reaching(location):
        commit = HfApi().dataset_info(parts[1], revision=parts[2]).sha
    return f"hf://datasets/{parts[1]}@{commit}{parts[3] or ''}"


@cache
def listing(location: str) -> list[Remote]:
    """The files of a URL that names one, a folder or a pattern."""
    from fsspec import url_to_fs

    with _reaching(location):
        system, path = url_to_fs(pinned(location))
        if is_pattern(location):
            root, found = path[: path.index("*")].rpartition("/")[0], system.glob(path, detail=True)
        elif _is_folder(system, path):
            root, found = path.rstrip("/"), system.find(path, detail=True)
        else:
            root, found = path.partition("?")[0].rpartition("/")[0], {path: system.info(path)}
    return [
        Remote(
            system.unstrip_protocol(name),
            name.partition("?")[0].removeprefix(root).lstrip("/"),
            facts.get("size") or 0,
            digest(*(str(facts.get(key)) for key in _VERSIONED)),
        )
        for name, facts in sorted(found.items())
        if facts["type"] == "file"
    ]


def _is_folder(system: Any, path: str) -> bool:
    """Over HTTP, any page that has links passes for one."""
    return path.endswith("/") if "http" in system.protocol else system.isdir(path)


def copy_of(file: Remote, folder: Path | None = None) -> Path:
    if ".." in PurePosixPath(file.name).parts:
        raise UserError(f"{file.url} lies outside the folder that lists it.")
    path = (folder or _folder_for([file])) / file.name
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            with replacing(path) as copy:
                copy.writelines(_blocks(file.url))
    return path


def _blocks(url: str) -> Iterator[bytes]:
    from fsspec import open as open_url

    # As a stream, since not every server gives ranges.
    options = {"block_size": 0} if url.startswith(("http", "hf:")) else {}
    with _reaching(url), open_url(url, expand=False, **options) as stream:
        while block := stream.read(2**20):
            yield block


def mirror(location: str, files: list[Remote]) -> Path:
    """A folder here with copies of those files; or the copy itself, if `location` is the file."""
    folder = _folder_for(files)
    copies = [copy_of(each, folder) for each in files]
    is_the_file = len(files) == 1 and location.partition("?")[0].endswith(files[0].name)
    return copies[0] if is_the_file else folder


def _folder_for(files: list[Remote]) -> Path:
    return cache_folder() / "downloads" / digest(*(each.url + each.version for each in files))


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise UserError(f"There is nothing at {_shown(url)}, or it cannot be reached.") from error
    except Exception as error:  # each kind of store has errors of its own
        cause = str(error).strip().partition("\n")[0].replace(url, _shown(url))
        raise UserError(f"Cannot read {_shown(url)}: {cause or type(error).__name__}") from error


def _shown(url: str) -> str:
    """Without a password or a signature."""
    return re.sub(r"(?<=://)[^/@]*:[^/@]*@|\?.*", "", url)

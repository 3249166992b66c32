"""Files at a URL. Each is copied once into a cache, and read from there like any other."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from ray_amcl.cache import cache_folder, digest
from ray_amcl.errors import UserError
from ray_amcl.reading import cards, hub
from ray_amcl.reading.downloads import Facts, download, is_http, system_of
from ray_amcl.reading.opening import file_digest, on_disk
from ray_amcl.reading.reaching import reaching
from ray_amcl.urls import HIDDEN, without_secrets

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
# The facts by which stores tell a file's versions apart. The Hub's `blob_id` is a digest of it.
_VERSIONED = "size ETag etag Last-Modified LastModified mtime generation blob_id"


@dataclass(frozen=True)
class Remote:
    url: str = field(repr=False)
    name: str  # within the folder, or the fixed part of the pattern, that was asked for
    listed: Facts = field(repr=False, compare=False)

    @property
    def size(self) -> int:
        return self.facts["size"] or copy_of(self).stat().st_size

    @property
    def version(self) -> str:
        """Changes with its content, as far as its server tells."""
        return _version(self.facts)

    @cached_property
    def facts(self) -> Facts:
        """A page of links tells nothing of its files, so each one that is wanted is asked."""
        if self.listed["size"] is not None:
            return self.listed
        with reaching(self.url):
            system, path = system_of(self.url)
            facts: Facts = system.info(path)
        return facts if any(map(facts.get, _VERSIONED.split())) else _by_content(self, facts)


def version_of(file: Path | Remote) -> str:
    """Changes with its content, and is known without reading that."""
    if isinstance(file, Remote):
        return file.url + file.version
    facts = on_disk(file).stat()
    return f"{file} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"


def is_url(location: str | None) -> bool:
    return bool(_URL.match(location or ""))


def is_pattern(location: str) -> bool:
    if is_url(location):
        return "*" in _without_query(location)
    return bool(re.search(r"[*?\[]", location)) and not Path(location).exists()


def listing(location: str) -> list[Remote]:
    """The files of a URL that names one, a folder, a pattern or a data set on the Hub."""
    if re.search(rf"://{HIDDEN}@|\?{HIDDEN}$", location):
        raise UserError(f"{location} was stored without its login or signature. Give it whole.")
    if hub.is_data_set(location):
        files = cards.listing(hub.pinned(location)).files
        return [Remote(url, name, facts) for url, (name, facts) in files.items()]
    return _listing(location)


def left_out(location: str | None) -> dict[str, str]:
    """What else a data set on the Hub has, with the reason."""
    return cards.listing(hub.pinned(str(location))).left if hub.is_data_set(location) else {}


@cache
def _listing(location: str) -> list[Remote]:
    with reaching(location):
        system, path = system_of(location)
        if is_pattern(location):
            root, found = path[: path.index("*")].rpartition("/")[0], system.glob(path, detail=True)
        # Over HTTP, any page that has links passes for a folder.
        elif path.endswith("/") if is_http(path) else system.isdir(path):
            root, found = path.rstrip("/"), system.find(path, detail=True)
        else:
            facts = {"type": "file", "size": None} if is_http(path) else system.info(path)
            root, found = _without_query(path).rpartition("/")[0], {path: facts}
    files: dict[str, Remote] = {}
    for url, facts in sorted(found.items()):
        # A page also links to itself in other orders, and may link to a file twice.
        name = _without_query(url).removeprefix(root).lstrip("/")
        if facts["type"] == "file" and name.rpartition("/")[2]:
            files.setdefault(name, Remote(system.unstrip_protocol(url), name, facts))
    return list(files.values())


def _without_query(url: str) -> str:
    return re.sub("[?#].*", "", url) if is_http(url) else url


def copy_of(file: Remote) -> Path:
    if hub.is_data_set(file.url):
        return hub.download(file.url)
    return download(file.url, file.facts, _place_of(file, file.facts))


def _place_of(file: Remote, facts: Facts) -> Path:
    return _downloads() / digest(file.url, _version(facts)) / PurePosixPath(file.name).name


def _version(facts: Facts) -> str:
    return digest(repr([facts.get(key) for key in _VERSIONED.split()]))


def _by_content(file: Remote, facts: Facts) -> Facts:
    """Where a server tells neither a length nor a version, only a fresh copy can."""
    _downloads().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=_downloads()) as folder:
        copy = download(file.url, facts, Path(folder, "copy"))
        facts = {**facts, "blob_id": file_digest(copy)}
        (place := _place_of(file, facts)).parent.mkdir(exist_ok=True)
        copy.replace(place)
    return facts


def mirror(location: str, files: list[Remote]) -> Path:
    """A folder here with links to those files' copies; or the link, if `location` is the file."""
    folder = _linked(tuple(files), _downloads())
    is_the_file = len(files) == 1 and re.sub("[?#].*", "", location).endswith(f"/{files[0].name}")
    return folder / files[0].name if is_the_file else folder


@cache
def _linked(files: tuple[Remote, ...], downloads: Path) -> Path:
    for file in files:
        if ".." in PurePosixPath(file.name).parts:
            raise UserError(f"{without_secrets(file.url)} lies outside the folder that lists it.")
    copies = {each.name: copy_of(each).absolute() for each in files}
    folder = downloads / digest(repr(copies))
    for name, copy in copies.items():
        (link := folder / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            # On Windows, a symbolic link needs a privilege.
            (link.hardlink_to if os.name == "nt" else link.symlink_to)(copy)
    return folder


def _downloads() -> Path:
    return cache_folder() / "downloads"

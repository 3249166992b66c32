"""The one listing of a heap: the sources that `data.sources` names, and what is passed over."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from ray_amcl.config.data import MAX_SOURCES, DataConfig, check_source_name, source_keys
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.reading.files import files_at, not_read, refuse_twins, root_of, why_unread_name
from ray_amcl.reading.hub import as_source
from ray_amcl.reading.layout import split_named
from ray_amcl.reading.opening import stem_of
from ray_amcl.reading.outputs import outputs_among
from ray_amcl.reading.readers import why_no_dialogues
from ray_amcl.reading.remote import is_pattern, is_url, left_out, listing, version_of

# More than this without dialogues is likelier a source in an unknown layout than a note. It is
# refused, and large files are not read for the listing.
STRAY_BYTES = 1_000_000

# What tells the parts of one source apart, in the name of a file or a folder.
_PART = re.compile(
    r"(?i)\d+-of-\d+.*|(part|shard|chunk)[-_]?\d+.*|(?<!\d)0\d{2,}$"
    r"|(^\d+_)?([0-9a-f]{16,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}).*"
    r"|(^\w+=)?(?<!\d)(19|20)\d\d([-_.]?)[01]\d[-_.]?[0-3]\d([-_T ]?\d[\d_:.-]*Z?)?"
)
_NUMBERED = re.compile(_PART.pattern + r"|^\w+=.*|[0-9a-f]*\d[0-9a-f]*\b|\d+")
# Ever coarser. The first that gives no more than MAX_SOURCES is used.
_GROUPINGS = (_PART, _NUMBERED, re.compile(".+"))


class SourceConfig(DataConfig):
    """How to read a source, and its files. A source at a URL has none until it is copied."""

    files: tuple[Path, ...] = Field((), exclude=True)
    # Its files, and those of sources named alike but for a number: a dialogue may span them.
    peers: tuple[Path, ...] = Field((), exclude=True)


class Listing(NamedTuple):
    sources: dict[str, SourceConfig]
    unread: dict[str, str]  # the name of what is passed over, to the reason


def source_configs(config: DataConfig) -> dict[str, SourceConfig]:
    return list_sources(config).sources


def list_sources(config: DataConfig) -> Listing:
    if (given := config.sources) is None:
        raise UserError("This needs data.sources: a folder of other corpora, beside your own.")
    shared = config.model_dump(
        include={"history", "seed", "blind_replies", "verbatim", "old_rules"}
    )
    shared["deduplicate"] = config.deduplicate is True
    unread: dict[str, str] = {}
    if isinstance(given, str) and not is_url(given):
        path = Path(given).expanduser()
        files = _files(SourceConfig(path=given), config, unread)
        entries = _grouped(files, path, config.only or ())
    else:
        entries = {_name_of_url(given): given} if isinstance(given, str) else given
    for name in config.only or ():
        if name not in entries:
            raise UserError(f"data.only: there is no source {name}. {did_you_mean(name, entries)}")
    sources = {}
    for name in (name for name in entries if config.only is None or name in config.only):
        source = SourceConfig(**shared | source_keys(entries[name]))
        if not source.files:
            source = source.model_copy(update={"path": as_source(str(source.path))})
            within = "" if isinstance(given, str) else f"{name}/"
            source = source.model_copy(update={"files": _files(source, config, unread, within)})
        refuse_twins(source.files)
        sources[check_source_name(name)] = source
    if not isinstance(given, str):
        return Listing(sources, unread)
    doubtful = () if config.only or config.old_rules else sources
    strays = {name: found for name in doubtful if (found := _strays(sources[name]))}
    if len(strays) < len(sources):
        root = root_of(Path(given).expanduser())
        for name, causes in strays.items():
            del sources[name]
            unread |= {file.relative_to(root).as_posix(): why for file, why in causes.items()}
    return Listing(_with_peers(sources), unread)


def _strays(source: SourceConfig) -> dict[Path, str]:
    """All its files with the cause, if they are small and none of them holds a dialogue."""
    files = [file for file in source.files if file.is_file()]  # and no pipe
    is_small = sum(file.stat().st_size for file in files) <= STRAY_BYTES
    if is_small and all(_why_stray(file, version_of(file)) for file in files):
        return {file: _why_stray(file, version_of(file)) for file in files}
    return {}


@cache  # a command lists its heap many times
def _why_stray(file: Path, version: str) -> str:
    return why_no_dialogues(file, DataConfig())


def _files(
    source: SourceConfig, config: DataConfig, unread: dict[str, str], within: str = ""
) -> tuple[Path, ...]:
    """The files at the source's path that are read. The others go into `unread`."""
    if is_url(location := str(source.path)):
        names = (each.name for each in listing(location))
        unread |= {within + name: why for name in names if (why := why_unread_name(name))}
        unread |= {within + name: why for name, why in left_out(location).items()}
        return ()
    try:
        found = files_at(path := Path(location).expanduser(), source.format)
    except UserError as error:
        raise UserError(f"data.sources: {error}") from None
    if path not in found:  # a file that is named by itself is read, whatever it is
        own = _own_files(config)
        found |= {f: "your own corpus" for f in found if not found[f] and f.resolve() in own}
        outputs = outputs_among(found, config)
        if len(outputs) < list(found.values()).count(""):
            found |= outputs
    root = root_of(path)
    unread |= {within + f.relative_to(root).as_posix(): why for f, why in found.items() if why}
    if all(found.values()):
        raise UserError(" ".join([f"data.sources: {path} holds no source.", *not_read(unread)]))
    return tuple(file for file, why in found.items() if not why)


def _own_files(config: DataConfig) -> set[Path]:
    path = Path(config.path or "").expanduser()
    if not config.path or is_url(config.path) or not (path.exists() or is_pattern(str(path))):
        return set()
    return {file.resolve() for file in files_at(path, config.format)}


def _grouped(files: Iterable[Path], path: Path, wanted: Collection[str]) -> dict[str, object]:
    """A source for each entry of a folder, or each file that matches. The parts of a whole are
    one, unless they are `wanted` by name."""
    root, is_folder = root_of(path), path.is_dir()
    entries: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        entries[root / file.relative_to(root).parts[0] if is_folder else file].append(file)
    for differing in _GROUPINGS:
        groups: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for entry in entries:
            *folders, stem = *entry.relative_to(root).parts[:-1], _stem(entry)
            last = stem if stem in wanted else _without(differing, stem)
            groups[*(_without(differing, each) for each in folders), last].append(entry)
        if len(groups) <= MAX_SOURCES:
            break
    short = {key: _short_name(key, members, root) for key, members in groups.items()}
    uses = Counter(short.values())
    named: dict[str, list[Path]] = defaultdict(list)
    for key, members in groups.items():
        name = short[key] if uses[short[key]] == 1 else "-".join(filter(None, key))
        named[name or short[key]] += members
    return {
        name: {
            "path": str(path) if path in entries else _folder_of(members),
            "files": [file for each in members for file in entries[each]],
        }
        for name, members in named.items()
    }


def _short_name(key: tuple[str, ...], members: list[Path], root: Path) -> str:
    if len(members) == 1:
        return _stem(members[0])
    names = (name for name in reversed(key) if name and not split_named(name))
    return next(names, root.resolve().name)


def _folder_of(entries: list[Path]) -> str:
    return os.path.commonpath([each if each.is_dir() else each.parent for each in entries]) or "."


def _with_peers(sources: dict[str, SourceConfig]) -> dict[str, SourceConfig]:
    alike: dict[str, tuple[Path, ...]] = defaultdict(tuple)
    for name, source in sources.items():
        alike[_without(_NUMBERED, name)] += source.files
    return {
        name: source.model_copy(update={"peers": alike[_without(_NUMBERED, name)]})
        for name, source in sources.items()
    }


def _without(differing: re.Pattern[str], name: str) -> str:
    return differing.sub("", name).strip("-_. ")


def _name_of_url(url: str) -> str:
    return _stem(Path(re.sub(r"^\w+://([^/?]*@)?|[?@].*|/[^/]*\*.*", "", url).rstrip("/")))


def _stem(entry: Path) -> str:
    return entry.name if entry.is_dir() else stem_of(entry.name)

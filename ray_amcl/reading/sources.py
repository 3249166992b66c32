"""Which corpora `data.sources` names, and how each is to be read."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from glob import escape
from pathlib import Path

from ray_amcl.config.data import MAX_SOURCES, DataConfig, check_source_name, source_keys
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.reading.files import corpus_entries
from ray_amcl.reading.layout import split_named
from ray_amcl.reading.opening import unpacked_name
from ray_amcl.reading.remote import is_pattern, is_url

_SHARD = re.compile(r"\d+-of-\d+.*|(?i:part|shard|chunk)[-_]?\d+.*|(?<!\d)0\d{2,}$")


def source_configs(config: DataConfig) -> dict[str, DataConfig]:
    if (given := config.sources) is None:
        raise UserError("This needs data.sources: a folder of other corpora, beside your own.")
    entries = _entries(given, config) if isinstance(given, str) else given
    for name in config.only or ():
        if name not in entries:
            raise UserError(f"data.only: there is no source {name}. {did_you_mean(name, entries)}")
    shared = config.model_dump(include={"history", "seed", "blind_replies", "verbatim"})
    shared["deduplicate"] = config.deduplicate is True
    return {
        check_source_name(name): DataConfig(**shared | source_keys(each))
        for name, each in entries.items()
        if config.only is None or name in config.only
    }


def unread_entries(config: DataConfig) -> dict[str, str]:
    """What lies in the folder of sources and is none, with the reason."""
    given = config.sources
    entries = _listed(given) if isinstance(given, str) and not is_url(given) else {}
    return {entry.name: reason for entry, reason in entries.items() if reason}


def _listed(given: str) -> dict[Path, str]:
    if (path := Path(given)).is_dir() or is_pattern(given):
        return corpus_entries(path)
    if not path.exists():
        raise UserError(f"data.sources: there is no file or folder {path}.")
    return {path: ""}


def _entries(given: str, config: DataConfig) -> dict[str, str]:
    """A folder's entries by their stems, less the own corpus. A URL is one source."""
    if is_url(given):
        path = re.sub(r"^\w+://|[?@].*|/[^/]*\*.*", "", given).rstrip("/")
        return {_stem(Path(path)): given}
    entries = _listed(given)
    usable = [each for each, why_not in entries.items() if not why_not and str(each) != config.path]
    found: dict[str, str] = {}
    for name, location in _named(usable, config.only or ()):
        if found.setdefault(name, location) != location:
            raise UserError(f"data.sources: {found[name]} and {location} would both be {name}.")
    if not 0 < len(found) <= MAX_SOURCES:
        others = "".join(f" {each.name} is {why}." for each, why in entries.items() if why)[:500]
        raise UserError(
            f"data.sources: {given} holds {len(found)} sources, not 1 to {MAX_SOURCES}.{others}"
        )
    return found


def _named(entries: list[Path], wanted: Collection[str]) -> Iterator[tuple[str, str]]:
    """Numbered shards are one source, under a pattern, unless they are `wanted` by name."""
    alike: dict[str, list[Path]] = defaultdict(list)
    for entry in entries:
        is_shard = entry.is_file() and _SHARD.search(_stem(entry)) and _stem(entry) not in wanted
        digits = re.sub(r"\d", "[0-9]", escape(entry.name)) if is_shard else escape(entry.name)
        alike[str(Path(escape(str(entry.parent))) / digits)].append(entry)
    for pattern, (first, *others) in alike.items():
        if not others:
            yield _stem(first), str(first)
        else:
            name = _SHARD.sub("", _stem(first)).strip("-_. ")
            yield name if name and not split_named(name) else first.parent.name, pattern


def _stem(entry: Path) -> str:
    return entry.name if entry.is_dir() else Path(unpacked_name(entry.name)).stem

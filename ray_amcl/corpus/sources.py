"""Which corpora `data.sources` names, and how each is to be read."""

from pathlib import Path

from ray_amcl.config.data import MAX_SOURCES, DataConfig, check_source_name, source_keys
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.reading.files import corpus_entries
from ray_amcl.reading.opening import unpacked_name


def source_configs(config: DataConfig) -> dict[str, DataConfig]:
    if (given := config.sources) is None:
        raise UserError("This needs data.sources: a folder of other corpora, beside your own.")
    entries = _entries(Path(given), beside=config.path) if isinstance(given, str) else given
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
    is_folder = isinstance(config.sources, str) and Path(config.sources).is_dir()
    entries = corpus_entries(Path(str(config.sources))) if is_folder else {}
    return {entry.name: reason for entry, reason in entries.items() if reason}


def _entries(path: Path, beside: str | None) -> dict[str, str]:
    """A folder's entries by their stems, less the own corpus; or a single file."""
    if not path.exists():
        raise UserError(f"data.sources: there is no file or folder {path}.")
    found: dict[str, str] = {}
    entries = corpus_entries(path) if path.is_dir() else {path: ""}
    for entry in (entry for entry, why_not in entries.items() if not why_not):
        name = entry.name if entry.is_dir() else Path(unpacked_name(entry)).stem
        if str(entry) != beside and found.setdefault(name, str(entry)) != str(entry):
            raise UserError(f"data.sources: {found[name]} and {entry.name} would both be {name}.")
    if not 0 < len(found) <= MAX_SOURCES:
        others = "".join(f" {each.name} is {why}." for each, why in entries.items() if why)[:500]
        raise UserError(
            f"data.sources: {path} holds {len(found)} sources, not 1 to {MAX_SOURCES}.{others}"
        )
    return found

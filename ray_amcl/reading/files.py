"""Which files make up a corpus, and which split each belongs to."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from ray_amcl.errors import UserError
from ray_amcl.reading.layout import split_named
from ray_amcl.reading.opening import STANDARD_INPUT, unpacked_name
from ray_amcl.reading.readers import files_read_with
from ray_amcl.reading.remote import Remote, is_pattern, listing

MAX_FILES = 10_000
_HIDDEN = (".", "~$", "__MACOSX", "__pycache__")

# What lies beside corpora, and why it is not read.
_OTHER_FILES = {
    r"^(readme|licen[cs]e|citation|changelog)([_-][\w-]+)?(\.(txt|cff|bib))?$"
    r"|\.(md|rst|pdf|html)$": "a document",
    r"^(dataset_infos?|dataset_dict|state|schemas?|ontology|metadata|config|vocab|labels|stats"
    r"|manifest)\.json$|^dialogues_(act|emotion|topic)|^(cache-.*|indices)\.arrow$": "metadata",
    r"\.(zip|tar|tgz)$": "an archive, which has to be unpacked",
    r"\.(py|ipynb|sh|png|jpg|log|lock|bak|ini|db)$": "no format of conversations, by its name",
}


def corpus_files(path: Path, notes: list[str]) -> dict[Path, str]:
    """Each file with its split. The splits that none has are later drawn from training."""
    if is_pattern(str(path)):
        found, path = _matches(path), root_of(path)
    elif path != STANDARD_INPUT and not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    elif not path.is_dir():
        return {path: "train"}
    else:
        found = _visible_files(path)
    named = {file: _split_of(file.relative_to(path)) for file in found if not _why_unread(file)}
    if not named:
        has_archive = any("archive" in _why_unread(file) for file in found)
        advice = " Unpack the archive that it holds." if has_archive else ""
        raise UserError(f"The folder {path} holds no corpus file.{advice}")

    # Beside a file named for training, one named for no split is likely all of them together.
    unnamed = None if "train" in named.values() else "train"
    files = {file: split for file in named if (split := named[file] or unnamed)}
    if unread := [file.relative_to(path).as_posix() for file in found if file not in files]:
        more = f" and {len(unread) - 10} more" if len(unread) > 10 else ""
        notes.append(f"Not read, as no split's dialogues: {', '.join(unread[:10])}{more}.")
    seconds = {second for file in files for second in files_read_with(file)[1:]}
    files = {file: split for file, split in files.items() if file not in seconds}
    _refuse_twins(file for file in files if len(files_read_with(file)) == 1)
    return files


def root_of(path: Path) -> Path:
    """The folder of a file, or the last folder that a pattern spells out."""
    return next(each for each in path.parents if not is_pattern(str(each)))


def remote_files(url: str) -> list[Remote]:
    """Those at a URL that may hold conversations."""
    files = [
        each
        for each in listing(url)
        if not (_why_unread_name(each.name.rpartition("/")[2]) or _is_hidden(Path(each.name)))
    ]
    if not 0 < len(files) <= MAX_FILES:
        raise UserError(f"{url} holds {len(files):,} corpus files, not 1 to {MAX_FILES:,}.")
    return files


def corpus_entries(folder: Path) -> dict[Path, str]:
    """What a folder holds or a pattern matches, each with the reason if it is no corpus."""
    if is_pattern(str(folder)):
        entries = _matches(folder)
    else:
        _visible_files(folder)  # refuses a folder of too many
        entries = sorted(each for each in folder.iterdir() if not each.name.startswith(_HIDDEN))
    reasons = {each: "" if each.is_dir() else _why_unread(each) for each in entries}
    files = (each for each in entries if each.is_file() and not reasons[each])
    seconds = {second for file in files for second in files_read_with(file)[1:]}
    return {each: reason for each, reason in reasons.items() if each not in seconds}


def _why_unread(file: Path) -> str:
    return _why_unread_name(file.name) if file.exists() else "a broken link"


def _why_unread_name(name: str) -> str:
    name = unpacked_name(name).lower()
    return next((why for names, why in _OTHER_FILES.items() if re.search(names, name)), "")


def _is_hidden(relative: Path) -> bool:
    return any(part.startswith(_HIDDEN) for part in relative.parts)


def _matches(pattern: Path) -> list[Path]:
    root = root_of(pattern)
    found = islice(root.glob(str(pattern.relative_to(root))), MAX_FILES + 1)
    files = sorted(e for e in found if not e.is_dir() and not _is_hidden(e.relative_to(root)))
    if not 0 < len(files) <= MAX_FILES:
        raise UserError(f"{pattern} matches {len(files):,} files, not 1 to {MAX_FILES:,}.")
    return files


def _refuse_twins(files: Iterable[Path]) -> None:
    """`train.csv` beside `train.jsonl` would put every dialogue in twice."""
    seen: dict[Path, Path] = {}
    for file in files:
        stem = file.with_name(re.sub(r"\.[a-z]+$", "", unpacked_name(file.name).lower()))
        if seen.setdefault(stem, file) != file:
            raise UserError(
                f"{seen[stem]} and {file.name} look like the same data twice. "
                "Move one of them out of the folder."
            )


def _visible_files(folder: Path) -> list[Path]:
    entries = list(islice(folder.rglob("*"), MAX_FILES + 1))
    if len(entries) > MAX_FILES:
        raise UserError(f"The folder {folder} holds over {MAX_FILES:,} files, the limit.")
    return sorted(
        entry
        for entry in entries
        if (entry.is_file() or not entry.exists()) and not _is_hidden(entry.relative_to(folder))
    )


def _split_of(relative: Path) -> str | None:
    """The split in the file's name, or else in the nearest folder's."""
    return next(filter(None, map(split_named, reversed(relative.parts))), None)

"""Which files make up a corpus, and which split each belongs to."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from ray_amcl.errors import UserError
from ray_amcl.reading.layout import split_named
from ray_amcl.reading.opening import STANDARD_INPUT, unpacked_name
from ray_amcl.reading.readers import files_read_with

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
    if path != STANDARD_INPUT and not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    if not path.is_dir():
        return {path: "train"}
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


def corpus_entries(folder: Path) -> dict[Path, str]:
    """The files and folders right in `folder`, each with the reason if it is no corpus."""
    _visible_files(folder)  # refuses a folder of too many
    entries = sorted(each for each in folder.iterdir() if not each.name.startswith(_HIDDEN))
    reasons = {each: "" if each.is_dir() else _why_unread(each) for each in entries}
    files = (each for each in entries if each.is_file() and not reasons[each])
    seconds = {second for file in files for second in files_read_with(file)[1:]}
    return {each: reason for each, reason in reasons.items() if each not in seconds}


def _why_unread(file: Path) -> str:
    if not file.exists():
        return "a broken link"
    name = unpacked_name(file).lower()
    return next((why for names, why in _OTHER_FILES.items() if re.search(names, name)), "")


def _refuse_twins(files: Iterable[Path]) -> None:
    """`train.csv` beside `train.jsonl` would put every dialogue in twice."""
    seen: dict[Path, Path] = {}
    for file in files:
        stem = file.with_name(re.sub(r"\.[a-z]+$", "", unpacked_name(file).lower()))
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
        if (entry.is_file() or not entry.exists())
        and not any(part.startswith(_HIDDEN) for part in entry.relative_to(folder).parts)
    )


def _split_of(relative: Path) -> str | None:
    """The split in the file's name, or else in the nearest folder's."""
    return next(filter(None, map(split_named, reversed(relative.parts))), None)

"""Which files make up a corpus, and which split each belongs to."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from ray_amcl.errors import UserError
from ray_amcl.reading.layout import split_named
from ray_amcl.reading.readers import files_read_with

MAX_FILES = 10_000

# What lies beside corpora: papers, scripts, archives, metadata, and DailyDialog's labels.
_OTHER_FILES = re.compile(
    r"^(readme|licen[cs]e|citation|changelog|dataset_infos?|dataset_dict)\b"
    r"|^dialogues_(act|emotion|topic)|^(cache-.*|indices)\.arrow$"
    r"|^(state|schemas?|ontology|metadata|config|vocab|labels|stats|manifest)\.json$"
    r"|\.(md|rst|pdf|html|py|ipynb|sh|zip|tar|tgz|png|jpg|log|lock|bak|ini|db)(\.gz)?$",
    re.IGNORECASE,
)
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz")


def corpus_files(path: Path, notes: list[str]) -> dict[Path, str]:
    """Each file with its split. The splits that none has are later drawn from training."""
    if not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    if not path.is_dir():
        return {path: "train"}
    found = _visible_files(path)
    named = {
        file: _split_of(file.relative_to(path))
        for file in found
        if not _OTHER_FILES.search(file.name)
    }
    if not named:
        has_archive = any(file.name.lower().endswith(_ARCHIVES) for file in found)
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


def corpus_entries(folder: Path) -> list[Path]:
    """The files and folders right in `folder` that may each be a corpus."""
    tops = {folder / file.relative_to(folder).parts[0] for file in _visible_files(folder)}
    tops |= {each for each in folder.glob("[!._]*") if each.is_dir()}  # an empty one is a mistake
    entries = [each for each in sorted(tops) if each.is_dir() or not _OTHER_FILES.search(each.name)]
    return [each for each in entries if each.is_dir() or files_read_with(each)[0] == each]


def _refuse_twins(files: Iterable[Path]) -> None:
    """`train.csv` beside `train.jsonl` would put every dialogue in twice."""
    seen: dict[Path, Path] = {}
    for file in files:
        stem = file.with_name(re.sub(r"(\.[a-z]+)?(\.gz)?$", "", file.name.lower()))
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
        if entry.is_file()
        and not any(
            part.startswith((".", "~$", "__MACOSX")) for part in entry.relative_to(folder).parts
        )
    )


def _split_of(relative: Path) -> str | None:
    """The split in the file's name, or else in the nearest folder's."""
    return next(filter(None, map(split_named, reversed(relative.parts))), None)

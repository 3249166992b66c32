"""What a file, a folder or a pattern holds, and why any of it is not read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from ray_amcl.errors import UserError, some_of
from ray_amcl.plugins import is_import_path
from ray_amcl.reading.opening import STANDARD_INPUT, opened, unpacked_name
from ray_amcl.reading.outputs import is_results_folder
from ray_amcl.reading.readers import files_read_with
from ray_amcl.reading.remote import Remote, is_pattern, listing
from ray_amcl.urls import without_secrets

MAX_FILES = 10_000

HIDDEN, NO_FORMAT = "hidden", "in no format of conversations"
# Files and folders. As in Hadoop, a name that opens with an underscore is the writer's own.
_NO_DATA = {r"\.|~\$|__MACOSX|__pycache__": HIDDEN, r"_[^.=]*$": "a writer's marker or log"}
# What else lies beside corpora.
_OTHER_FILES = {
    r"^(readme|licen[cs]e|citation|changelog)([_-][\w-]+)?(\.(txt|cff|bib))?$"
    r"|\.(md|rst|pdf|html)$": "a document",
    r"^(dataset_infos?|dataset_dict|state|schemas?|ontology|_?metadata|config|vocab|labels|stats"
    r"|_?manifest)\.(json|ya?ml)$|^dialogues_(act|emotion|topic)|^(cache-.*|indices)\.arrow$"
    r"|(\.|^)(crc|md5|sha\d+)(sums?(\.txt)?)?$": "metadata",
    r"\.(zip|tar|t[gx]z|tbz2?|7z|rar|lz4)$": "an archive, which has to be unpacked",
    r"\.(tmp|partial|part|crdownload|incomplete)$": "still being written, by its name",
    r"\.(py|ipynb|sh|log|lock|bak|ini|toml|db|sqlite3?|xlsx?|ods|docx?|pptx?|pkl|pickle|np[yz]|pt"
    r"|safetensors|png|jpe?g|gif|svg|wav|mp[34])$": NO_FORMAT,
}


def files_at(path: Path, format_name: str) -> dict[Path, str]:
    """Each file with the reason if it is not read. A folder that is not entered counts as one."""
    if is_pattern(str(path)):
        entries = _matches(path)
    elif path != STANDARD_INPUT and not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    elif not path.is_dir():
        return {path: ""}
    else:
        entries = _within(path)
    found: dict[Path, str] = {}
    usable = 0
    for entry, why in entries:
        why = why or _why_unread(entry)
        found[entry] = "" if why == NO_FORMAT and is_import_path(format_name) else why
        if (usable := usable + (why != HIDDEN)) > MAX_FILES:
            raise UserError(f"{path} has over {MAX_FILES:,} files, the limit.")
    if not found and not path.exists():
        raise UserError(f"{path} matches 0 files.")
    seconds = {each for file in found if not found[file] for each in files_read_with(file)[1:]}
    return {file: found[file] for file in sorted(found) if file not in seconds}


def root_of(path: Path) -> Path:
    """The path itself if it is a folder, or else the nearest folder above that is no pattern."""
    return path if path.is_dir() else next(e for e in path.parents if not is_pattern(str(e)))


def remote_files(url: str) -> list[Remote]:
    """The files at a URL that may hold conversations."""
    files = [each for each in listing(url) if not why_unread_name(each.name)]
    if not 0 < len(files) <= MAX_FILES:
        raise UserError(
            f"{without_secrets(url)} holds {len(files):,} corpus files, not 1 to {MAX_FILES:,}."
        )
    return files


def why_unread_name(relative: str) -> str:
    """The reason not to read a file, if its name or a folder's gives one."""
    parts = relative.split("/")
    name = unpacked_name(parts[-1]).lower()
    others = (why for names, why in _OTHER_FILES.items() if re.search(names, name))
    return next(filter(None, map(_why_no_data, parts)), "") or next(others, "")


def not_read(unread: Mapping[str, str]) -> list[str]:
    """A sentence for each reason."""
    names = defaultdict(list)
    for name, why in unread.items():
        names[why].append(name)
    return [f"Not read: {some_of(each)} ({why})." for why, each in names.items()]


def refuse_twins(files: Iterable[Path]) -> None:
    """`train.csv` beside `train.jsonl` would put every dialogue in twice."""
    seen: dict[Path, Path] = {}
    for file in files:
        stem = file.with_name(re.sub(r"(?<=.)\.[a-z]+$", "", unpacked_name(file.name).lower()))
        if seen.setdefault(stem, file) != file and len(files_read_with(file)) == 1:
            raise UserError(
                f"{seen[stem]} and {file.name} look like the same data twice. "
                "Move one of them out of the folder."
            )


def _within(folder: Path) -> Iterator[tuple[Path, str]]:
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise UserError(f"Cannot read {folder}: {error.strerror}.") from error
    for entry in entries:
        if (why := _why_shunned(entry)) or not entry.is_dir():
            yield entry, why
        else:
            yield from _within(entry)


def _matches(pattern: Path) -> Iterator[tuple[Path, str]]:
    """The files that match. Folders that match are read only if no file does."""
    root, why_shunned = root_of(pattern), cache(_why_shunned)
    try:
        found = list(root.glob(str(pattern.relative_to(root))))
    except ValueError as error:
        raise UserError(f"{pattern}: {error}.") from error
    has_files, matched = not all(each.is_dir() for each in found), set(found)
    above = {folder for each in found for folder in each.parents}
    for entry in found:
        way = [*reversed(entry.parents), entry][len(root.parents) + 1 :]
        if shunned := next(filter(why_shunned, way), None):
            yield shunned, why_shunned(shunned)
        elif not entry.is_dir():
            yield entry, ""
        elif not has_files and matched.isdisjoint(entry.parents):
            yield from _within(entry)
        elif has_files and entry not in above:
            yield entry, "a folder, and the pattern matches none of its files"


def _why_no_data(name: str) -> str:
    return next((why for names, why in _NO_DATA.items() if re.match(names, name)), "")


def _why_shunned(entry: Path) -> str:
    """The reason to pass over a file, or a folder with all that it holds."""
    if (why := _why_no_data(entry.name)) or not entry.is_dir():
        return why
    if entry.is_symlink() and entry.resolve() in map(Path.resolve, entry.parents):
        return "a link to a folder above it"
    return "the results of a run, a sweep or a scoring" if is_results_folder(entry) else ""


def _why_unread(file: Path) -> str:
    if not file.is_file():
        return "no regular file" if file.exists() else "a broken link"
    return why_unread_name(file.name) or ("empty" if _is_empty(file) else "")


def _is_empty(file: Path) -> bool:
    """Whether it holds, once unpacked, only spaces or an empty list."""
    if file.stat().st_size < 100:
        with suppress(UserError), opened(file) as content:
            return content.read(100).strip() in (b"", b"[]")
    return False

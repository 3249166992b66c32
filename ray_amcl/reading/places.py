"""A corpus's conversations, each with its place, by which it can be found again."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ray_amcl.config.data import DataConfig
from ray_amcl.errors import UserError
from ray_amcl.reading import readers
from ray_amcl.reading.conversation import Conversation
from ray_amcl.reading.files import (
    HIDDEN,
    files_at,
    not_read,
    refuse_twins,
    remote_files,
    root_of,
    some_of,
)
from ray_amcl.reading.layout import SPLITS, split_named
from ray_amcl.reading.readers.chatterbot import embedded_corpus
from ray_amcl.reading.remote import is_url, left_out, mirror
from ray_amcl.reading.source import Source
from ray_amcl.reading.sources import SourceConfig
from ray_amcl.reading.spanning import Peers
from ray_amcl.reading.splits import splits_of

DEEPEST_BRANCH = 1000  # the messages above a reply in a tree that a whole conversation has


class Place(NamedTuple):
    source: str
    file: str  # within the source's folder
    number: int  # from 0: among the file's conversations, or in a heap among its lines or rows
    part: int = 0  # in a heap, among the conversations of that line or row


class Placed(NamedTuple):
    place: Place
    conversation: Conversation
    responder: str | None  # the source's `data.responder`


def path_of(config: DataConfig) -> Path:
    """A file, a folder or a pattern on this machine. What is at a URL is copied first."""
    if config.path and is_url(config.path):
        return mirror(config.path, remote_files(config.path))
    return embedded_corpus() if config.path is None else Path(config.path).expanduser()


def folder_of(config: DataConfig) -> Path:
    """The one within which the corpus's files are named."""
    return root_of(path_of(config))


def corpus_files(config: DataConfig, notes: list[str]) -> dict[Path, str]:
    """Each file with its split. The splits that none has are later drawn from training."""
    is_source = isinstance(config, SourceConfig)
    if isinstance(config, SourceConfig) and config.files:
        return _as_one_split(config.files, folder_of(config))
    found, root = files_at(path := path_of(config), config.format), root_of(path)
    usable = [file.relative_to(root) for file, why in found.items() if not why]
    is_whole = is_source or path in found
    splits = _as_one_split(usable, Path()) if is_whole else splits_of(usable)
    found |= {root / file: "in none of the folder's splits" for file in usable if not splits[file]}
    unread = {file.relative_to(root).as_posix(): why for file, why in found.items()}
    unread |= {} if is_source else left_out(config.path)
    notes += not_read({name: why for name, why in unread.items() if why not in ("", HIDDEN)})
    if not (files := {root / file: split for file, split in splits.items() if split}):
        raise UserError(" ".join([f"{path} holds no corpus file.", *notes]))
    trained = (file for file in usable if splits[file] == "train" and not is_whole)
    if odd := [str(file) for file in trained if split_named(str(file)) not in (None, "train")]:
        notes.append(
            f"Read as training data: {some_of(odd)}. To hold a file out, put it in a folder "
            "called test or validation."
        )
    for split in SPLITS:
        refuse_twins(file for file in files if files[file] == split)
    return files


def _as_one_split(files: Iterable[Path], root: Path) -> dict[Path, str]:
    """Those named for training come first: stored runs count their pairs in this order."""

    def rank(file: Path) -> int:
        return SPLITS.index(split_named(str(file.relative_to(root))) or "train")

    return dict.fromkeys(sorted(files, key=rank), "train")


def about_files(notes: Iterable[str]) -> list[str]:
    """Those of an audit's notes that every command repeats."""
    return [note for note in notes if note.startswith(("Not read", "Read as training"))]


def peers_by_split(files: Mapping[Path, str], config: DataConfig) -> dict[str, Peers]:
    return {
        split: Peers((file for file in files if files[file] == split), config)
        for split in set(files.values())
    }


def conversations_in(name: str, config: DataConfig, files: Iterable[str]) -> Iterator[Placed]:
    folder, splits = folder_of(config), corpus_files(config, [])
    peers = peers_by_split(splits, config)
    for file in files:
        source = Source(folder / file, config, skips_broken=True, deepest=DEEPEST_BRANCH)
        with source.naming_the_place():
            found = peers[splits[source.path]].read(source, readers.format_of(source))
            for number, each in enumerate(found):
                yield Placed(Place(name, file, number), each, config.responder)

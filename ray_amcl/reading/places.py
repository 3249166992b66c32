"""A corpus's conversations, each with its place, by which it can be found again."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ray_amcl.config.data import DataConfig
from ray_amcl.reading import readers
from ray_amcl.reading.conversation import Conversation
from ray_amcl.reading.files import remote_files, root_of
from ray_amcl.reading.readers.chatterbot import embedded_corpus
from ray_amcl.reading.remote import is_url, mirror
from ray_amcl.reading.source import Source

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
    path = path_of(config)
    return path if path.is_dir() else root_of(path)


def conversations_in(name: str, config: DataConfig, files: Iterable[str]) -> Iterator[Placed]:
    for file in files:
        source = Source(folder_of(config) / file, config, skips_broken=True, deepest=DEEPEST_BRANCH)
        with source.naming_the_place():
            for number, each in enumerate(readers.read(source, readers.format_of(source))):
                yield Placed(Place(name, file, number), each, config.responder)

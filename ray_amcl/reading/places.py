"""A corpus's conversations, each with its place, by which it can be found again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ray_amcl.config.data import OWN, DataConfig
from ray_amcl.errors import UserError, some_of
from ray_amcl.reading import format_3, readers
from ray_amcl.reading.conversation import Conversation
from ray_amcl.reading.files import HIDDEN, files_at, not_read, refuse_twins, remote_files, root_of
from ray_amcl.reading.layout import SPLITS, split_named
from ray_amcl.reading.outputs import outputs_among
from ray_amcl.reading.readers.chatterbot import embedded_corpus
from ray_amcl.reading.remote import is_url, left_out, mirror
from ray_amcl.reading.source import Source
from ray_amcl.reading.sources import SourceConfig, source_configs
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
    """The folder within which the corpus's files are named."""
    return root_of(path_of(config))


def corpus_files(config: DataConfig, notes: list[str]) -> dict[Path, str]:
    """Each file with its split. The splits that none has are later drawn from training."""
    is_source = isinstance(config, SourceConfig)
    if isinstance(config, SourceConfig) and config.files:
        root = folder_of(config)
        splits = _as_one_split([file.relative_to(root) for file in config.files], config)
        return {root / file: split for file, split in splits.items() if split}
    found, root = files_at(path := path_of(config), config.format), root_of(path)
    if not (is_whole := is_source or path in found):
        # One may have exported a `train.jsonl` to learn from, with no other training file.
        rest = found | outputs_among(found, config)
        found = rest if "train" in splits_of(_usable(rest, root)).values() else found
    usable = _usable(found, root)
    by_names = format_3.splits_of if config.old_rules else splits_of
    splits = _as_one_split(usable, config) if is_whole else by_names(usable)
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


def _usable(found: Mapping[Path, str], root: Path) -> list[Path]:
    return [file.relative_to(root) for file, why in found.items() if not why]


def _as_one_split(files: list[Path], config: DataConfig) -> dict[Path, str | None]:
    """Files named for training come first, since stored runs count their pairs in this order."""
    files = sorted(files, key=lambda file: SPLITS.index(split_named(str(file)) or "train"))
    if config.old_rules:
        return {file: split and "train" for file, split in format_3.splits_of(files).items()}
    return dict.fromkeys(files, "train")


def about_files(notes: Iterable[str]) -> list[str]:
    """An audit's notes on which files were read. Every command prints these."""
    return [note for note in notes if note.startswith(("Not read", "Read as training"))]


def conversations_in(name: str, config: DataConfig, files: Iterable[str]) -> Iterator[Placed]:
    return _placed(name, config, files, corpus_files(config, []))


def as_read_today(found: Iterable[Placed], data: DataConfig) -> Iterator[Placed]:
    """What today's rules make of the same records, under the places that the old rules gave.

    A record that gives nothing today, such as another rater's copy, is left out.
    """
    if not data.old_rules:
        yield from found
        return
    found, files = list(found), defaultdict(set)
    today: dict[tuple[str, str, int], dict[tuple[str, ...], Conversation]] = {}
    for (name, file, *_), old, _ in found:
        files[name].add(file)
        today[name, file, old.record] = {}
    configs = {OWN: data, **(source_configs(data) if data.sources else {})}
    for name, some in files.items():
        config = configs[name].model_copy(update={"old_rules": False})
        for place, new, _ in _placed(name, config, some, corpus_files(configs[name], [])):
            today.get((name, place.file, new.record), {})[_texts(new)] = new
    for each in found:
        if same := today[*each.place[:2], each.conversation.record]:  # several, as a tree gives
            if (texts := _texts(each.conversation)) not in same:
                whole = "\n".join(texts)
                texts = max(same, key=lambda others: sum(text in whole for text in others))
            yield each._replace(conversation=same[texts])


def _texts(conversation: Conversation) -> tuple[str, ...]:
    return tuple(message.text for message in conversation.messages)


def _placed(
    name: str, config: DataConfig, files: Iterable[str], splits: Mapping[Path, str]
) -> Iterator[Placed]:
    folder = folder_of(config)
    peers = {split: Peers((f for f in splits if splits[f] == split), config) for split in SPLITS}
    for file in files:
        source = Source(folder / file, config, skips_broken=True, deepest=DEEPEST_BRANCH)
        with source.naming_the_place():
            found = peers[splits[source.path]].read(source, readers.format_of(source))
            for number, each in enumerate(found):
                yield Placed(Place(name, file, number), each, config.responder)

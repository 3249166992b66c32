"""Cornell's movie dialogues: a file of lines, and a file of conversations that lists their ids."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from ray_amcl.reading.conversation import BadRecord
from ray_amcl.reading.opening import opened
from ray_amcl.reading.readers.parallel import lines_of
from ray_amcl.reading.source import Source

_SEPARATOR = re.compile(r" *\+\+\+\$\+\+\+ *|\t")
_IDS = re.compile(r"\[['\"][\w'\", -]*\d['\"]\]")


def both_files(path: Path) -> tuple[Path, Path] | None:
    """The file of conversations, if `path` is one, and the file of lines."""
    if (
        not path.is_file()
        or len(fields := _first_fields(path)) != 4
        or not _IDS.fullmatch(fields[3])
    ):
        return None
    beside = (file for file in path.parent.iterdir() if file.suffix == path.suffix)
    names = [file.name for file in beside if file.is_file() and len(_first_fields(file)) == 5]
    nearest = get_close_matches(path.name, names, n=1, cutoff=0)
    return (path, path.with_name(nearest[0])) if nearest else None


def _first_fields(path: Path) -> list[str]:
    with opened(path) as file:
        lines = file.read(4096).decode("utf-8-sig", "replace").strip().splitlines()
    return _SEPARATOR.split(lines[0].strip()) if lines else []


def recognises(source: Source) -> bool:
    return both_files(source.path) is not None


def read(source: Source) -> Iterator[list[dict[str, str]]]:
    if (paths := both_files(source.path)) is None:
        raise BadRecord("expected movie_conversations.txt, with movie_lines.txt beside it.")
    said = {}
    for line in filter(None, lines_of(replace(source, path=paths[1]))):
        key, speaker, _, _, text, *_ = *_SEPARATOR.split(line, maxsplit=4), "", "", "", ""
        said[key] = {"speaker": speaker, "text": text}
    for line in filter(str.strip, source.lines()):
        keys = re.findall(r"[\w-]+", _SEPARATOR.split(line.strip())[-1])
        if missing := [key for key in keys if key not in said]:
            raise BadRecord(f"{paths[1].name} has no line {missing[0]}.")
        yield [said[key] for key in keys]

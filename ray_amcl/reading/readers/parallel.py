"""Two files of equal length, such as `train.src` and `train.tgt`: contexts, and their responses."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ray_amcl.reading.conversation import BadRecord
from ray_amcl.reading.source import Source, plain_suffix

# The names of either side, best first. Each may have an s.
_NAMES = (
    "src source context from enc post question query querie input prompt request message ask q",
    "tgt trg target response to dec reply replie answer output completion comment cmnt a",
)
_SIDES = [[name + s for name in names.split() for s in ("", "s")] for names in _NAMES]
_STRUCTURED = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".arrow", ".yml", ".yaml")


def both_files(path: Path) -> tuple[Path, Path] | None:
    """The file of contexts and the file of responses, if `path` is one and the other is there."""
    if plain_suffix(path) in _STRUCTURED:
        return None
    for word in re.finditer("[A-Za-z]+", path.name):
        if not any(word[0].lower() in side for side in _SIDES):
            continue
        before, after = path.name[: word.start()], path.name[word.end() :]
        for case in (str.lower, str.upper, str.title):
            sides = ((path.with_name(before + case(n) + after) for n in side) for side in _SIDES)
            contexts, responses = (next(filter(Path.is_file, side), None) for side in sides)
            if contexts and responses and path in (contexts, responses):
                return contexts, responses
    return None


def recognises(source: Source) -> bool:
    return both_files(source.path) is not None


def read(source: Source) -> Iterator[dict[str, Any]]:
    if (paths := both_files(source.path)) is None:
        raise BadRecord("there is no second file beside it, as train.tgt is to train.src.")
    sides = [lines_of(replace(source, path=path)) for path in paths]
    for lines in source.numbered(zip_longest(*sides), "line"):
        if not any(lines):
            continue
        if None in lines:
            ended = paths[lines.index(None)]
            raise BadRecord(f"{ended.name} ends before this line, so the two files do not match.")
        yield {"prompt": lines[0], "response": lines[1]}


def lines_of(source: Source) -> Iterator[str]:
    """Of a second file, whose faults go under its own name."""
    with source.naming_the_place():
        yield from map(str.strip, source.lines())

"""Which split each file of the user's own corpus belongs to, by the names of all of them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ray_amcl.reading.layout import SPLIT_NAMES, split_named
from ray_amcl.reading.opening import unpacked_name

# Beside a split's name, these say nothing of a file's subject.
_FILLERS = re.compile(r"(data)?(set)?|splits?|examples|samples?|final|part|shard|chunk|of|v")


def splits_of(files: Sequence[Path]) -> dict[Path, str | None]:
    """Each path's split, within a folder. None for a file beside the splits, which is not read.

    `test.jsonl` surely names a split, and so does `chats_test.jsonl` beside `chats.jsonl` or
    `chats_train.jsonl`. `test_results.jsonl` may only name its subject.
    """
    names = {file: _names(file) for file in files}
    alike = defaultdict(set)
    for split, depth, subject in (name for each in names.values() for name in each):
        alike[depth, subject].add(split)
    named: dict[Path, str | None] = {}
    sure: dict[Path, str] = {}
    for file, each in names.items():
        named[file] = None
        for split, depth, subject in each:  # the nearest counts, so it comes last
            named[file] = split or named[file]
            if split and (not subject or len(alike[depth, subject]) > 1):
                sure[file] = split
    known = set(sure.values())
    if all(named.values()):
        return named | sure
    # Beside training and held-out files, one named for no split is likely all of them together.
    unnamed = None if "train" in known and set(named.values()) - {"train", None} else "train"
    return {
        file: sure.get(file) or (split if split and known & {"train", split} else unnamed)
        for file, split in named.items()
    }


def _names(file: Path) -> list[tuple[str | None, int, str]]:
    """Of each folder and then the file: the split in its name, its depth, and the other words."""
    name = Path(unpacked_name(file.name))
    parts = [*file.parts[:-1], name.name if split_named(name.suffix) else name.stem]
    words = (re.findall(r"[^\W\d_]+", part.lower()) for part in parts)
    subjects = (
        " ".join(word for word in each if word not in SPLIT_NAMES and not _FILLERS.fullmatch(word))
        for each in words
    )
    return [(split_named(parts[depth]), depth, each) for depth, each in enumerate(subjects)]

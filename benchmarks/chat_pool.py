"""Makes a heap of public corpora, with 300 conversations of one of them as the user's own.

CORPORA holds `chat/NAME.jsonl.gz` and `pool/NAME.jsonl`, whose records have `messages` or a
`dialogue` of turns. FOLDER gets `own.jsonl`, and up to 3,000 of each corpus in `sources/`.
Where the target has more left, `unseen.jsonl` gets 200 that are in neither.
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from xopen import xopen

from ray_amcl.atomic import write_lines

Record = dict[str, Any]

EACH, OWN, UNSEEN = 3000, 300, 200
HIDDEN = {"plenty": EACH, "needles": 300, "absent": 0}  # how many of the target the heap has


def corpora_in(folder: Path) -> dict[str, Path]:
    paths = sorted([*folder.glob("chat/*.gz"), *folder.glob("pool/*.jsonl")])
    return {path.name.partition(".")[0]: path for path in paths}


def make(corpora: Path, target: str, folder: Path, kind: str | int = "needles") -> None:
    """`target` is a corpus's name, or a file of chat JSON Lines. `kind` may be how many to hide."""
    hidden = kind if isinstance(kind, int) else HIDDEN[kind]
    paths = corpora_in(corpora)
    if target not in paths:
        paths[Path(target).stem], target = Path(target), Path(target).stem
    (folder / "sources").mkdir(parents=True)
    for name, path in paths.items():
        groups = by_opening(path)
        if name == target:
            write_lines(folder / "own.jsonl", [group[0] for group in groups[:OWN]])
            groups = groups[OWN:]
            if len(groups) >= hidden + UNSEEN:
                write_lines(folder / "unseen.jsonl", [group[0] for group in groups[-UNSEEN:]])
        most = hidden if name == target else EACH
        if records := [each for group in groups for each in group][:most]:
            write_lines(folder / "sources" / f"{name}.jsonl", records)


def by_opening(path: Path) -> list[list[Record]]:
    """Shuffled groups that open alike, so that none is both the user's and the heap's."""
    groups = defaultdict(list)
    for record in _records(path):
        groups[record["messages"][0]["content"]].append(record)
    shuffled = list(groups.values())
    random.Random(5).shuffle(shuffled)
    return shuffled


def _records(path: Path) -> Iterator[Record]:
    with xopen(path, "rb", threads=0) as file:
        for record in map(json.loads, file):
            turns = enumerate(record.pop("dialogue", []))
            messages = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in turns]
            yield {"messages": messages} | record


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.chat_pool", description=__doc__)
    parser.add_argument("corpora", type=Path, metavar="CORPORA")
    parser.add_argument("target", metavar="TARGET", help="a corpus's name, or a file")
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("kind", nargs="?", choices=HIDDEN, default="needles")
    make(**vars(parser.parse_args()))

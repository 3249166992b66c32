"""Write a small corpus of one's own and four sources, three of them planted, for scripts/demo.

python examples/demo_files.py FOLDER
"""

import json
import random
import sys
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

import yaml

MOST = 1500  # pairs of a source


def dialogues(language: str) -> list[list[tuple[str, str]]]:
    """ChatterBot's conversations in that language, each once, as lists of pairs."""
    folder = Path(str(files("chatterbot_corpus"))) / "data" / language
    texts = (path.read_text("utf-8") for path in sorted(folder.glob("*.yml")))
    found = [talk for text in texts for talk in yaml.safe_load(text)["conversations"]]
    talks = dict.fromkeys(tuple(map(str, talk)) for talk in found if isinstance(talk, list))
    return [list(pairwise(talk)) for talk in random.Random(0).sample(list(talks), len(talks))]


def write(path: Path, talks: list[list[tuple[str, str]]]) -> None:
    pairs = [pair for talk in talks for pair in talk][:MOST]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({"context": a, "response": b}) + "\n" for a, b in pairs))


def main(folder: Path) -> None:
    english = dialogues("english")
    for start, split in zip((0, 100, 200), ("train", "validation", "test"), strict=True):
        write(folder / f"own/{split}.jsonl", english[start : start + 100])
    sound, spare = english[300:], [pair for talk in english[300:] for pair in talk]
    replies = random.Random(0).sample([reply for _, reply in spare], len(spare))
    mismatched = [(context, reply) for (context, _), reply in zip(spare, replies, strict=True)]
    write(folder / "sources/english.jsonl", sound)
    write(folder / "sources/planted_mismatched.jsonl", [mismatched])
    for language in ("italian", "ukrainian"):
        write(folder / f"sources/planted_{language}.jsonl", dialogues(language))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

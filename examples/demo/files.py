"""Write conversations of one's own, and a heap that hides more like them, for scripts/demo.

python examples/demo/files.py FOLDER
"""

import json
import random
import sys
from importlib.resources import files
from pathlib import Path

import workshop
import yaml

Talk = tuple[str, ...]

OWN, HIDDEN, SPOILT = 100, 600, 20  # conversations; the last is of each kind of fault
LANGUAGES = ("english", "dutch", "italian", "portuguese", "spanish")


def chatterbot(language: str) -> list[Talk]:
    folder = Path(str(files("chatterbot_corpus"))) / "data" / language
    topics = (yaml.safe_load(path.read_bytes()) for path in sorted(folder.glob("*.yml")))
    found = (talk for topic in topics for talk in topic["conversations"] if isinstance(talk, list))
    return list(dict.fromkeys(tuple(map(str, talk)) for talk in found))


def spoilt(own: list[Talk], rng: random.Random) -> list[Talk]:
    """Copies of the own conversations, replies to another question, and replies that loop."""
    talks = [workshop.conversation(rng) for _ in range(3 * SPOILT)]
    copies = [tuple(turn.upper() for turn in talk) for talk in own[:SPOILT]]
    swapped = [(one[0], other[1]) for one, other in zip(talks[::3], talks[1::3], strict=True)]
    loops = [(question, " ".join([reply] * 8)) for question, reply in talks[2::3]]
    return [*copies, *swapped, *loops]


def write(path: Path, some: list[Talk]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        for talk in some:
            turns = enumerate(talk)
            messages = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in turns]
            print(json.dumps({"messages": messages}, ensure_ascii=False), file=file)


def write_files(folder: Path) -> list[Talk]:
    """Gives the own conversations."""
    rng = random.Random(0)
    own: list[Talk] = [workshop.conversation(rng) for _ in range(OWN)]
    heap = {language: chatterbot(language) for language in LANGUAGES}
    heap["workshop"] = [workshop.conversation(rng) for _ in range(HIDDEN)]
    heap["spoilt"] = spoilt(own, rng)
    write(folder / "chats.jsonl", own)
    for name, some in heap.items():
        write(folder / f"other/{name}.jsonl", some)
    return own


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))

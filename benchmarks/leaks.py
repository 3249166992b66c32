"""Plants held-out conversations under wrappers, and counts how many the leak filter finds."""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

from benchmarks import chat_pool
from ray_amcl.copies.leaks import LeakFilter
from ray_amcl.copies.near_copies import Side, Text

HELD_OUT, TRAINING, OTHERS = 100, 200, 500
OURS = (
    "You are the help desk of Example Ltd. Read the question below with care.\n\nQuestion: {}\n\n"
    "Answer in plain words, and add no greeting or closing remark."
)
THEIRS = "Below is a message from a user. Write a response that suits it.\n\n### Message:\n{}"

Turns = Sequence[str]


def measure(path: Path) -> dict[str, int]:
    """The user's prompts have one wrapper, and the heap's another."""
    records = (group[0]["messages"] for group in chat_pool.by_opening(path))
    said = (
        [m.get("content") for m in each if m["role"] in ("user", "assistant")] for each in records
    )
    talks = [turns for each in said if len(turns := [*filter(None, each)]) > 1]
    held, others, rng = talks[:HELD_OUT], talks[HELD_OUT + TRAINING :][:OTHERS], random.Random(0)
    own = Side.of(_wrapped(each, OURS) for each in talks[: HELD_OUT + TRAINING])
    held_out = LeakFilter(own, range(HELD_OUT))
    planted = {
        "copied": held,
        "edited": [_edited(each, rng) for each in held],
        "other_reply": [[a[0], b[1]] for a, b in zip(held, others, strict=False)],
        "others": others,
    }
    return {
        name: int(held_out.leaks([Text.of(_wrapped(each, THEIRS)) for each in some]).sum())
        for name, some in planted.items()
    } | {"of_others": len(others)}


def _wrapped(turns: Turns, wrapper: str) -> Turns:
    return [turn if at % 2 else wrapper.format(turn) for at, turn in enumerate(turns)]


def _edited(turns: Turns, rng: random.Random) -> Turns:
    """With one word replaced."""
    turns, at = list(turns), rng.randrange(len(turns))
    words = turns[at].split() or [""]
    words[rng.randrange(len(words))] = "zebra"
    turns[at] = " ".join(words)
    return turns


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.leaks", description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder, as benchmarks.chat_pool reads it")
    parser.add_argument("names", nargs="+", help="of corpora in it")
    arguments = parser.parse_args()
    for name in arguments.names:
        figures = measure(chat_pool.corpora_in(arguments.corpora)[name])
        print(name, *(f"{key}={value}" for key, value in figures.items()), flush=True)

"""Makes a pool of eight public corpora, and a small corpus of one's own that is like one of them.

FOLDER/sources has up to 8,000 pairs of each. FOLDER/own has 600 training, 2,000 test and 300
validation pairs of TARGET. No dialogue stands in two files.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ray_amcl.atomic import write_lines
from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.audit import read_pairs

Pairs = list[dict[str, Any]]

CORPORA = {
    "dailydialog": "dailydialog/train/dialogues_train.txt",
    "switchboard": "switchboard/train.jsonl",
    "opensubtitles": "opensubtitles",
    "personachat": "personachat",
} | {name: f"pool/{name}.jsonl" for name in ("sgd", "topical_chat", "ubuntu_irc", "self_dialogue")}
EACH, OWN = 8000, {"train": 600, "test": 2000, "validation": 300}
KINDS = {
    "plain": "a source a corpus",
    "heap": "all in one unlabelled file",
    "absent": "without the target's source",
    "alike": "eight sources, all of the target",
    "spoilt": "also other dialogues of the target, in which each pair has another's response",
}


def dialogues(path: Path) -> Iterator[Pairs]:
    """Shuffled. A pair goes on a dialogue if the last response is in its context."""
    talks: list[Pairs] = []
    for pair in read_pairs(DataConfig(path=str(path))):
        if not talks or talks[-1][-1]["response"] not in pair["context"]:
            talks.append([])
        talks[-1].append({"context": pair["context"][-1:], "response": pair["response"]})
    random.Random(5).shuffle(talks)
    return iter(talks)


def take(talks: Iterator[Pairs], count: int) -> Pairs:
    pairs: Pairs = []
    while len(pairs) < count and (talk := next(talks, None)):
        pairs += talk
    return pairs[:count]


def make(corpora: Path, target: str, kind: str) -> dict[str, Pairs]:
    """Each file's pairs, by its name."""
    talks = {name: dialogues(corpora / path) for name, path in CORPORA.items()}
    own = {f"own/{split}": take(talks[target], count) for split, count in OWN.items()}
    sources = {}
    if kind == "absent":
        del talks[target]
    elif kind == "alike":
        talks = {f"{target}_{part}": talks[target] for part in range(len(talks))}
    elif kind == "spoilt":
        left = list(talks[target])
        talks[target], pairs = iter(left[::2]), take(iter(left[1::2]), EACH)
        others = random.Random(6).sample(pairs, len(pairs))
        swapped = zip(pairs, others, strict=True)
        sources["spoilt"] = [pair | {"response": other["response"]} for pair, other in swapped]
    sources |= {name: take(each, EACH) for name, each in talks.items()}
    if kind == "heap":
        heap = [pair for pairs in sources.values() for pair in pairs]
        sources = {"heap": random.Random(7).sample(heap, len(heap))}
    return own | {f"sources/{name}": pairs for name, pairs in sources.items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.pools", description=__doc__)
    parser.add_argument("corpora", type=Path, help=f"a folder with {', '.join(CORPORA.values())}")
    parser.add_argument("target", choices=CORPORA)
    parser.add_argument("folder", type=Path)
    kinds = "; ".join(f"{name}: {meaning}" for name, meaning in KINDS.items())
    parser.add_argument("kind", nargs="?", default="plain", choices=KINDS, help=kinds)
    arguments = parser.parse_args()
    for name, pairs in make(arguments.corpora, arguments.target, arguments.kind).items():
        (path := arguments.folder / f"{name}.jsonl").parent.mkdir(parents=True, exist_ok=True)
        write_lines(path, pairs)


if __name__ == "__main__":
    main()

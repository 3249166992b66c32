"""With the user's corpus left out, counts what each method finds of a related one."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import chat_pool
from benchmarks.finding import Row, bm25, read, write_csv
from ray_amcl.config.data import DataConfig
from ray_amcl.config.selection import SelectionConfig
from ray_amcl.selection.choice import choose
from ray_amcl.selection.heap import Heap
from ray_amcl.selection.texts import text_of

_PAIRS = {
    "tutor": "gsm8k",
    "support": "sgd",
    "self_dialogue": "topical_chat",
    "longform": "mtbench101",
}
RELATED = _PAIRS | {other: one for one, other in _PAIRS.items()}
TUNED_ACROSS = "tutor", "support"
FIRST = 300


def measure(corpora: Path, target: str) -> Row:
    """How many of each first 300 are from the related source, and what `select` calls related."""
    with TemporaryDirectory(prefix="ray-amcl-") as name:
        chat_pool.make(corpora, target, folder := Path(name), "absent")
        own, heap = read(folder / "own.jsonl"), Heap(DataConfig(sources=str(folder / "sources")))
        found = {
            method: choose(own, heap, SelectionConfig(method=method), None, 0)
            for method in ("likeness", "embeddings")
        }
        texts = {
            file.stem: [*map(text_of, read(file))] for file in sorted(folder.glob("sources/*"))
        }
    sources = {method: [e.place.source for e in each.ranked] for method, each in found.items()}
    scores = bm25([*map(text_of, own)], [text for each in texts.values() for text in each])
    names = np.repeat([*texts], [*map(len, texts.values())])
    sources["bm25"], related = names[np.argsort(-scores)].tolist(), found["likeness"].related
    return {
        "target": target,
        "source": RELATED[target],
        "tuned_on": int(target in TUNED_ACROSS),
        **{method: each[:FIRST].count(RELATED[target]) for method, each in sources.items()},
        "like": related.start,
        "related": len(related),
        "related_from_source": [sources["likeness"][at] for at in related].count(RELATED[target]),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.across", description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder, as benchmarks.chat_pool reads it")
    parser.add_argument("out", type=Path, help="a CSV file")
    parser.add_argument("targets", nargs="*", help=f"by default all: {', '.join(RELATED)}")
    arguments = parser.parse_args()
    rows = []
    for target in arguments.targets or RELATED:
        rows.append(measure(arguments.corpora, target))
        print(*(f"{key}={value}" for key, value in rows[-1].items()), flush=True)
        write_csv(rows, arguments.out)


if __name__ == "__main__":
    main()

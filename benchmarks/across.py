"""With the user's corpus left out, counts what each method finds of a related one."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.finding import FIRST, Row, bm25, write_csv
from benchmarks.held import Corpus, HeldHeap, corpora_in, sources_without
from ray_amcl.config.selection import SelectionConfig
from ray_amcl.reading.texts import text_of
from ray_amcl.selection.choice import choose

_PAIRS = {
    "tutor": "gsm8k",
    "support": "sgd",
    "self_dialogue": "topical_chat",
    "longform": "mtbench101",
}
RELATED = _PAIRS | {other: one for one, other in _PAIRS.items()}
TUNED_ACROSS = "tutor", "support"


def measure(corpora: dict[str, Corpus], target: str, embeds: bool) -> Row:
    """How many of each first 300 are from the related source, and what `select` calls related."""
    own, heap = corpora[target].own, HeldHeap(others := sources_without(corpora, target))
    methods = ["likeness", "embeddings"][: 1 + embeds]
    found = {each: choose(own, heap, SelectionConfig(method=each), None, 0) for each in methods}
    sources = {method: [e.place.source for e in each.ranked] for method, each in found.items()}
    scores = bm25([*map(text_of, own)], [text_of(e) for each in others.values() for e in each])
    names = np.repeat([*others], [*map(len, others.values())])
    sources["bm25"], related = names[np.argsort(-scores)].tolist(), found["likeness"].related
    return {
        "target": target,
        "source": RELATED[target],
        "tuned_on": int(target in TUNED_ACROSS),
        "embeddings": "",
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
    parser.add_argument(
        "--embeddings", nargs="*", default=RELATED, help="the targets for that slow method, or all"
    )
    arguments = parser.parse_args()
    rows, corpora = [], corpora_in(arguments.corpora)
    for target in arguments.targets or RELATED:
        rows.append(measure(corpora, target, target in arguments.embeddings))
        print(*(f"{key}={value}" for key, value in rows[-1].items()), flush=True)
        write_csv(rows, arguments.out)


if __name__ == "__main__":
    main()

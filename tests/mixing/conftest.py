import json

import numpy as np
import pytest

from tests.tiny import WORDS, tiny_config

FOREIGN = [f"{word}o" for word in WORDS]


def pairs_of(words, count, seed, matched=True):
    """A response says its context backwards."""
    rng = np.random.default_rng(seed)
    said = [rng.choice(words, 4).tolist() for _ in range(count)]
    return [
        {"context": " ".join(context), "response": " ".join(said[i - (not matched)][::-1])}
        for i, context in enumerate(said)
    ]


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture(scope="session")
def pool(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pool")
    for seed, split in enumerate(["train", "validation", "test"]):
        write(folder / f"own/{split}.jsonl", pairs_of(WORDS, 32, seed))
    write(folder / "sources/alike.jsonl", pairs_of(WORDS, 400, 3))
    write(folder / "sources/spoilt.jsonl", pairs_of(WORDS, 1200, 4, matched=False))
    write(folder / "sources/foreign.jsonl", pairs_of(FOREIGN, 400, 5))
    return folder


@pytest.fixture(scope="session")
def mix(pool):
    """The preset, tiny."""

    def config(*changes):
        train = ["train.steps=32", "train.validate_every=4", "train.checkpoint_every=2"]
        sizes = [
            "model.embedding=12",
            "model.hidden=16",
            "decoding.max_words=5",
            "train.batch_size=16",
        ]
        keys = [f"data.sources={pool}/sources", "curriculum.closing=2", "train.precision=fp32"]
        return tiny_config(pool / "own", *train, *sizes, *keys, *changes, base="mix")

    return config

"""A tiny corpus and tiny settings, for tests of real training."""

import json

import numpy as np

from ray_amcl.config.loading import load_config
from ray_amcl.preparation.preparation import prepare
from ray_amcl.training.trainer import Trainer

WORDS = [
    "the",
    "a",
    "cat",
    "dog",
    "bird",
    "sees",
    "likes",
    "hears",
    "chases",
    "red",
    "small",
    "old",
    "house",
    "tree",
    "river",
    "now",
    "often",
]

TINY = {
    "model": {"embedding": 12, "hidden": 16, "max_words": 7},
    "train": {
        "steps": 12,
        "batch_size": 8,
        "validate_every": 3,
        "validation_pairs": 16,
        "checkpoint_every": 2,
        "threads": 1,
    },
    "decoding": {"max_words": 6},
}
STAND_IN = {
    "model.name": "tests.stand_in:StandInModel",
    "curriculum.policy": "none",
    "train": TINY["train"],
}


def write_corpus(path, dialogues=60, seed=0):
    rng = np.random.default_rng(seed)
    lines = [
        " __eou__ ".join(
            " ".join(rng.choice(WORDS, rng.integers(1, 10))) for _ in range(rng.integers(2, 7))
        )
        for _ in range(dialogues)
    ]
    path.write_text("".join(f"{line} __eou__\n" for line in lines))
    return path


def tiny_config(corpus, *overrides, base=TINY):
    return load_config(base, [f"data.path={corpus}", *overrides])


def tiny_trainer(corpus, *overrides):
    config = tiny_config(corpus, "curriculum.policy=none", "train.precision=fp32", *overrides)
    trainer = Trainer(config, prepare(config))
    trainer.reset(0)
    return trainer


def numbers(folder):
    """All that two runs of one seed must have in common."""
    names = ("rounds.jsonl", "generations.jsonl", "result.json", "draws.json")
    return {name: (folder / name).read_text() for name in names}


def write_yaml(path, settings):
    path.write_text(json.dumps(settings))  # JSON is YAML
    return path


def env_settings(corpus, **more):
    attributes = "length,specificity,repetitiveness"
    curriculum = {"attributes": attributes, "duration": 10, "reward": "loss"}
    changes = {"data.path": str(corpus), "curriculum": curriculum}
    return {"config": TINY, "changes": changes, **more}


def episode(env, act):
    """What each step gave, on seed 0."""
    steps = [env.step(act(env.reset(seed=0)[0]))]
    while not steps[-1][2]:
        steps.append(env.step(act(steps[-1][0])))
    return steps

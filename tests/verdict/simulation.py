"""Sweeps of two arms whose true difference is known. `python -m tests.verdict.simulation` prints
how often each kind of interval declares a difference."""

import argparse
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ray_amcl.verdict.conversations import Parts, sampling_error
from ray_amcl.verdict.sequential import allowing_for_looks
from ray_amcl.verdict.statistics import ALPHA, paired


@dataclass(frozen=True)
class World:
    """The standard deviations of what adds to the difference, in nats a token."""

    conversation: float = 0.07  # the same on every seed, and skewed
    seed: float = 0.005
    both: float = 0.04
    effect: float = 0.0
    rotated: bool = False  # each seed holds out its own third of a larger set
    searched: bool = False  # as `sweep select`: a fifth, less any that the first seed validated on


def draw(random, world, seeds, conversations):
    """Each seed's parts, and which conversations it held out."""
    size = conversations * (5 if world.searched else 3 if world.rotated else 1)
    tokens = np.ceil(random.lognormal(4.5, 0.8, size))
    level = random.normal(3, 0.5, size)
    taste = world.conversation * (random.gamma(4, 0.5, size) - 2)
    parts, names = [], []
    validated = np.arange(conversations * world.searched)
    for seed in range(seeds):
        order = random.permutation(size)
        held = order[:conversations] if seed else order[order >= len(validated)][:conversations]
        held = np.setdiff1d(held, validated)
        gap = taste[held] + random.normal(world.effect, world.seed)
        gap += random.normal(0, world.both, len(held))
        sides = (tokens[held] * (level[held] + each) for each in (gap, 0))
        parts.append(tuple(Parts(held, nats, tokens[held], nats.sum()) for nats in sides))
        names.append(held.tolist())
    return parts, names


def estimate(parts, names, covered=True):
    arm, baseline = np.transpose([[p.total / p.below.sum() for p in pair] for pair in parts])
    return paired(arm, baseline, sampling_error(parts, names) if covered else None)


def declared(sweeps, seeds, conversations, world, most=None, covered=True):
    """The share of sweeps with a winner. With `most`, seeds are added until there is one."""
    random, found, most = np.random.default_rng([seeds, conversations]), 0, most or seeds
    for _ in range(sweeps):
        parts, names = draw(random, world, most, conversations)
        looks = (estimate(parts[:n], names[:n], covered) for n in range(seeds, most + 1))
        found += any(allowing_for_looks(each, seeds, most).p <= ALPHA for each in looks)
    return found / sweeps


if __name__ == "__main__":
    argparse.ArgumentParser("python -m tests.verdict.simulation", description=__doc__).parse_args()
    usual, designs = World(), list(product((3, 5), (30, 300)))
    rows = {
        "Equal arms": (usual,),
        "Equal arms, and seeds that hardly differ": (replace(usual, seed=0, both=0.005),),
        "Equal arms, and seeds that differ widely": (replace(usual, seed=0.03),),
        "Equal arms, and each seed holds out its own conversations": (World(rotated=True),),
        "Equal arms, and conversations held out as in `sweep select`": (World(searched=True),),
        "Equal arms, under `max_seeds=8`": (usual, 8),
        "Equal arms, by an interval over the seeds alone": (usual, None, False),
        "One arm is better by 0.05": (replace(usual, effect=-0.05),),
    }
    print("| |", " | ".join(f"{s} seeds, {c} conversations" for s, c in designs), "|")
    for name, arguments in rows.items():
        shares = (declared(4000, *design, *arguments) for design in designs)
        print(f"| {name} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)

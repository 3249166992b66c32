"""A trainer and a model that cost nothing, for testing what is built around them."""

import os
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from ray_amcl.config.loading import load_config
from ray_amcl.config.models.base import ModelSettings
from ray_amcl.curriculum.environment import TrainerEnv
from ray_amcl.curriculum.policies.base import start_policy
from ray_amcl.curriculum.status import Status, Validation
from ray_amcl.curriculum.timeline import Timeline
from ray_amcl.errors import RunError
from ray_amcl.models.base import DialogueModel, HeldOut, Update


class StandInTrainer:
    """Skill grows with every batch, five times as fast on the best curriculum, and levels off.

    Validation misjudges a round's gain by `noise` of what an even mixture would gain.
    """

    def __init__(self, best=2, count=5, steps=6000, noise=0.05):
        self.worth = np.where(np.arange(count) == best, 1.0, 0.2) / steps
        self.steps, self.noise = steps, noise

    def timeline(self):
        return Timeline(self.steps)

    def curricula(self):
        return [f"c{i}" for i in range(len(self.worth))]

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.progress = np.zeros(len(self.worth), int)
        self.validated, self.luck = 0, 0.0

    def skill(self):
        return 1 - float(np.exp(-self.progress @ self.worth - self.luck))

    def train(self, mixture, batches):
        drawn = self.rng.multinomial(batches, mixture)
        self.progress += drawn
        loss = 5 - 2 * self.skill()
        return Status(
            int(self.progress.sum()), loss, loss, 0.0, self.progress.tolist(), drawn.tolist()
        )

    def validate(self):
        batches, self.validated = self.progress.sum() - self.validated, self.progress.sum()
        self.luck += self.rng.normal() * self.noise * batches * self.worth.mean()
        return Validation({"loss": 5 - 2 * self.skill()}, [self.skill()] * 13)


def share_of_best(seed, rounds=100, noise=0.05, **overrides):
    """What a policy gives the best of five curricula in each round."""
    every = overrides.get("train.validate_every", 60)
    config = load_config({"train.steps": rounds * every}, overrides)
    trainer = StandInTrainer(seed % 5, steps=rounds * every, noise=noise)
    new_policy = partial(start_policy, config.curriculum, trainer.curricula(), seed)
    env = TrainerEnv(trainer, config, new_policy)
    env.reset(seed=seed)
    over, shares = False, []
    while not over:
        _, _, over, _, info = env.step(env.scheduler.act())
        if "metrics" in info:
            shares.append(env.scheduler.mixture[seed % 5])
    return shares


class StandInSettings(ModelSettings):
    floor: float = 1.0
    fault: Literal["none", "diverge", "memory", "bug", "exit"] = "none"
    hidden_folder: str | None = None


class StandInModel(DialogueModel):
    """One number, which descends to `floor`; it replies with the most frequent word."""

    Settings = StandInSettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.register_buffer("excess", 1 + torch.rand(()))
        if settings.hidden_folder and any(Path(settings.hidden_folder).iterdir()):
            raise RunError("the trainer can see the head's disk")

    def make_optimisers(self):
        return {}

    def update(self, indices, step):
        self.excess *= 0.9
        if step == 3:
            self.fail(self.settings.fault)
        loss = (self.settings.floor + self.excess).expand(len(indices))
        return Update(loss, torch.zeros(len(indices)))

    def fail(self, fault):
        if fault == "diverge":
            self.excess *= torch.nan
        elif fault == "memory":
            torch.empty(2**58, dtype=torch.uint8)
        elif fault == "bug":
            raise KeyError("a bug in the model")
        elif fault == "exit":
            os._exit(9)

    def held_out(self, pairs, noise):
        return HeldOut(
            (self.settings.floor + self.excess).expand(len(pairs)), torch.ones(len(pairs))
        )

    def reply(self, pairs, decoding, noise):
        return [[self.setup.vocabulary[0]]] * len(pairs)

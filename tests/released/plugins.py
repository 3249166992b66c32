"""Plug-ins as released manuals wrote them. They change only by a step in CHANGELOG.md."""

import numpy as np
import torch
from torch.nn import functional as F

from ray_amcl import DialogueModel, HeldOut, Loss, ModelSettings, Policy, Update

END = 0


class BagSettings(ModelSettings):
    width: int = 32
    max_words: int = 12


class Bag(DialogueModel):
    Settings = BagSettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.known = len(setup.vocabulary)  # word ids from here up were not seen in training
        self.context = torch.nn.EmbeddingBag(self.known + 2, settings.width)
        self.places = torch.nn.Parameter(torch.randn(settings.max_words, settings.width))
        self.output = torch.nn.Linear(settings.width, self.known + 2)

    def tokens(self, words):
        return torch.tensor(words, device=self.setup.device).long().clamp_max(self.known) + 1

    def logits(self, pairs):  # [pairs, places, tokens]
        turns = [self.context(self.tokens(words)[None]) for words in pairs.last_turn_words]
        return self.output(torch.stack(turns) * self.places).float()

    def held_out(self, pairs, noise):
        size = self.settings.max_words
        targets = [F.pad(self.tokens(words), (0, 1))[:size] for words in pairs.response_words]
        nats = [
            F.cross_entropy(logits[: len(target)], target, reduction="sum")
            for logits, target in zip(self.logits(pairs), targets, strict=True)
        ]
        counts = torch.tensor([len(target) for target in targets], device=self.setup.device)
        return HeldOut(torch.stack(nats), counts)

    def training_loss(self, pairs, step):
        nats, tokens, _ = self.held_out(pairs, None)
        return Loss(nats, tokens)

    def reply(self, pairs, decoding, noise):
        rows = self.logits(pairs)[:, : decoding.max_words, :-1].argmax(2).tolist()
        ended = [row[: [*row, END].index(END)] for row in rows]
        return [[self.setup.vocabulary[token - 1] for token in row] for row in ended]


class OwnSteps(Bag):
    def make_optimisers(self):
        return {"main": self.optimiser_of(self.output.parameters(), learning_rate=0.01)}

    def update(self, indices, step):
        nats, tokens, _ = self.held_out(self.training_pairs(indices), None)
        self.optimisers["main"](nats.sum() / tokens.sum(), step)
        return Update(loss=nats.detach() / tokens, margin=torch.zeros_like(nats))


class Wandering(Policy):
    def act(self, observation):
        return self.rng.dirichlet(np.ones(self.curricula))

    def observe(self, outcome):
        drawn, _, observation = outcome
        assert (len(drawn), len(observation)) == (self.curricula, self.features)


def questions(context, response):
    return response.count("a")


def reader(path):
    return [line.split("__eou__")[:-1] for line in path.read_text().splitlines()]

"""A model of one's own. It predicts each word from its place and the last turn's mean embedding.

ray-amcl train model.name=examples.own_model:Bag --out runs/bag
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ray_amcl import DialogueModel, HeldOut, Loss, ModelSettings

END = 0


class BagSettings(ModelSettings):
    width: int = 32
    max_words: int = 12


class Bag(DialogueModel):
    Settings = BagSettings

    def __init__(self, settings: BagSettings, setup: Any) -> None:
        super().__init__(settings, setup)
        self.known = len(setup.vocabulary)  # word ids from here up were not seen in training
        self.context = torch.nn.EmbeddingBag(self.known + 2, settings.width)
        self.places = torch.nn.Parameter(torch.randn(settings.max_words, settings.width))
        self.output = torch.nn.Linear(settings.width, self.known + 2)

    def tokens(self, words: Any) -> Tensor:
        return torch.tensor(words, device=self.setup.device).long().clamp_max(self.known) + 1

    def logits(self, pairs: Any) -> Tensor:  # [pairs, places, tokens]
        turns = [self.context(self.tokens(words)[None]) for words in pairs.last_turn_words]
        return self.output(torch.stack(turns) * self.places).float()

    def held_out(self, pairs: Any, noise: Any) -> HeldOut:
        size = self.settings.max_words
        targets = [F.pad(self.tokens(words), (0, 1))[:size] for words in pairs.response_words]
        nats = [
            F.cross_entropy(logits[: len(target)], target, reduction="sum")
            for logits, target in zip(self.logits(pairs), targets, strict=True)
        ]
        counts = torch.tensor([len(target) for target in targets], device=self.setup.device)
        return HeldOut(torch.stack(nats), counts)

    def training_loss(self, pairs: Any, step: int) -> Loss:
        nats, tokens, _ = self.held_out(pairs, None)
        return Loss(nats, tokens)

    def reply(self, pairs: Any, decoding: Any, noise: Any) -> list[list[str]]:
        rows = self.logits(pairs)[:, : decoding.max_words, :-1].argmax(2).tolist()
        ended = [row[: [*row, END].index(END)] for row in rows]
        return [[self.setup.vocabulary[token - 1] for token in row] for row in ended]

"""The common part of models that learn the corpus's own words from scratch."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ray_amcl.cache import digest
from ray_amcl.config.models.word import WordModelSettings
from ray_amcl.config.run import DecodingConfig
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.errors import UserError
from ray_amcl.models.base import DialogueModel, HeldOut, Loss, Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.word.decoding import State, decode
from ray_amcl.models.word.encoding import SPECIALS, Encoding, Targets
from ray_amcl.models.word.layers.output import WordFit
from ray_amcl.words.vectors import WordVectors


class WordEmbedding(nn.Embedding):
    def __init__(self, settings: WordModelSettings, setup: Setup, tokens: int) -> None:
        super().__init__(tokens, settings.embedding)
        self.dropout = settings.dropout
        if settings.from_vectors and setup.vectors is not None:
            known = np.flatnonzero(setup.vectors.known[: tokens - SPECIALS])
            vectors = torch.from_numpy(setup.vectors.matrix[known])
            # At the scale of the random rows, whatever the scale of the file.
            self.weight.data[known + SPECIALS] = vectors / vectors.square().mean().sqrt()

    def forward(self, ids: Tensor) -> Tensor:
        return F.dropout(super().forward(ids), self.dropout, self.training)


class WordModel(DialogueModel):
    """Subclasses give `fit` for teacher forcing, and `begin` and `step` for decoding."""

    Settings = WordModelSettings

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__(settings, setup)
        vocabulary = setup.vocabulary[: settings.vocabulary]
        self.encoding = Encoding(vocabulary, setup.words, settings.max_words, setup.device)
        self.embedding = WordEmbedding(settings, setup, self.encoding.size)

    @classmethod
    def check_settings(cls, settings: WordModelSettings, vectors: WordVectors) -> None:
        if settings.from_vectors and settings.embedding != (width := vectors.matrix.shape[1]):
            raise UserError(
                f"model.from_vectors needs vectors that are {settings.embedding} wide, like the "
                f"embeddings, but {vectors.name} are {width} wide. Name such a file in "
                f"data.vectors, or set model.embedding={width}."
            )

    @classmethod
    def words_read(cls, settings: WordModelSettings) -> int:
        return settings.max_words

    def reading_anywhere(self, seed: int) -> AbstractContextManager[None]:
        return self.encoding.anywhere(seed)

    def fit(self, pairs: Pairs, noise: Noise) -> WordFit:
        """Predict each response from its context alone."""
        raise NotImplementedError

    def begin(self, pairs: Pairs, noise: Noise) -> State:
        """The decoder's state before the first word."""
        raise NotImplementedError

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """The last tokens [rows] to logits [rows, vocabulary], and the next state."""
        raise NotImplementedError

    def training_loss(self, pairs: Pairs, step: int) -> Loss:
        return self.objective(pairs, Noise(len(pairs), self.setup.device), step)

    def objective(self, pairs: Pairs, noise: Noise, step: int) -> Loss:
        return loss_of(self.fit(pairs, noise))

    def responses(self, pairs: Pairs) -> Targets:
        return self.encoding.targets(pairs.turns, pairs.response)

    def held_out(self, pairs: Pairs, noise: Noise) -> HeldOut:
        fit = self.fit(pairs, noise)
        return HeldOut(fit.nats, fit.tokens)

    def reply(self, pairs: Pairs, decoding: DecodingConfig, noise: Noise) -> list[list[str]]:
        replies = decode(self.step, self.begin(pairs, noise), decoding, noise)
        return [self.encoding.words(tokens) for tokens in replies]

    def loss_units(self) -> str:
        return f"{len(self.encoding.vocabulary)} words, {self.encoding.max_words} a turn"

    def loss_vocabulary(self) -> str:
        return digest(*sorted(self.encoding.vocabulary))

    def uniform_loss(self) -> float:
        return math.log(self.encoding.size)

    def count_cut(self, pairs: Pairs) -> dict[str, int]:
        lengths, most, context = pairs.turns.words.lengths, self.settings.max_words, pairs.context
        turns = lengths[context.values]
        joined = np.bincount(context.rows, np.minimum(turns, most) + 1)  # each with its END
        cut = np.bincount(context.rows, turns > most) > 0
        cut |= joined > getattr(self.settings, "max_context", math.inf)
        responses = int(np.sum(lengths[pairs.response] > most))
        return {"pairs": len(pairs), "responses": responses, "contexts": int(cut.sum())}


def loss_of(fit: WordFit, objective: Tensor | None = None, **more: Any) -> Loss:
    return Loss(fit.nats, fit.tokens, fit.margins, objective, **more)

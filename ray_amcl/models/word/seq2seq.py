"""Seq2Seq with attention: a bidirectional LSTM reads the joined context, and an LSTM replies."""

import torch
from torch import Tensor, nn

from ray_amcl.config.models.word import Seq2SeqSettings
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.word.base import WordModel
from ray_amcl.models.word.decoding import State
from ray_amcl.models.word.encoding import Targets
from ray_amcl.models.word.layers.attention import Attention, attend_once, for_attention
from ray_amcl.models.word.layers.output import WordFit, WordOutput
from ray_amcl.models.word.layers.packing import Packing
from ray_amcl.models.word.layers.products import Linear
from ray_amcl.models.word.layers.recurrent import Recurrent


class Seq2Seq(WordModel):
    """Attention follows the decoder and is not fed back, so a response is scored in one pass."""

    Settings = Seq2SeqSettings

    def __init__(self, settings: Seq2SeqSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        width, hidden, layers = settings.embedding, settings.hidden, settings.layers
        self.encoder = Recurrent(
            "lstm", width, hidden, layers=layers, bidirectional=True, dropout=settings.dropout
        )
        self.decoder = Recurrent("lstm", width, hidden, layers=layers, dropout=settings.dropout)
        self.to_memory = Linear(2 * hidden, hidden, bias=False)
        self.to_state = nn.Linear(2 * hidden, layers * self.decoder.state_size)
        self.combine = Linear(2 * hidden, hidden)
        self.output = WordOutput(hidden, self.encoding.size)

    def fit(self, pairs: Pairs, noise: Noise) -> WordFit:
        return self.fit_to(self.responses(pairs), *self.encode(pairs))

    def fit_to(self, targets: Targets, memory: Tensor, context: Packing, state: Tensor) -> WordFit:
        """Predict any responses from what `encode` gave."""
        inputs, outputs, response = targets
        decoded = self.decoder(self.embedding(inputs), response, state)
        attended = Attention(response, context)(decoded, memory, memory)
        return self.output.fit(self._blend(decoded, attended), outputs, response)

    def begin(self, pairs: Pairs, noise: Noise) -> State:
        memory, context, state = self.encode(pairs)
        return state, *context.pad(for_attention(memory))

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        recurrent, memory, real = state
        decoded, recurrent = self.decoder.step(self.embedding(tokens), recurrent)
        attended = attend_once(decoded, memory, memory, real)
        return self.output(self._blend(decoded, attended)), (recurrent, memory, real)

    def encode(self, pairs: Pairs) -> tuple[Tensor, Packing, Tensor]:
        """What is attended to [context tokens, hidden], its packing, and the decoder's state."""
        ids, context = self.encoding.joined_contexts(pairs, self.settings.max_context)
        encoded = self.encoder(self.embedding(ids), context)
        state = self.to_state(self.encoder.summary(encoded, context)).tanh()
        return self.to_memory(encoded), context, state.unflatten(1, (self.decoder.layers, -1))

    def _blend(self, decoded: Tensor, attended: Tensor) -> Tensor:
        return self.combine(torch.cat([decoded, attended], -1)).tanh()

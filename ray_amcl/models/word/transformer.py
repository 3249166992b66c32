"""The Transformer (Vaswani et al. 2017), from the joined context to the response."""

from typing import Any

from torch import Tensor, nn

from ray_amcl.config.models.word import TransformerSettings
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.word.base import WordModel
from ray_amcl.models.word.decoding import State
from ray_amcl.models.word.layers.attention import Attention, for_attention
from ray_amcl.models.word.layers.blocks import DecoderBlock, EncoderBlock, sinusoids
from ray_amcl.models.word.layers.output import WordFit, WordOutput
from ray_amcl.models.word.layers.packing import Packing
from ray_amcl.models.word.layers.products import Linear


class Transformer(WordModel):
    """Only attention sees any padding. Decoding keeps each layer's keys and values."""

    Settings = TransformerSettings
    evaluation_batch = 64  # every beam holds its context's keys and values, for every layer

    def __init__(self, settings: TransformerSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        embedding, hidden, layers = settings.embedding, settings.hidden, range(settings.layers)
        sizes = hidden, settings.heads, settings.expansion * hidden, settings.dropout
        self.to_hidden = nn.Identity() if embedding == hidden else Linear(embedding, hidden)
        self.encoder = nn.ModuleList(EncoderBlock(*sizes) for _ in layers)
        self.decoder: Any = nn.ModuleList(DecoderBlock(*sizes) for _ in layers)
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(hidden), nn.LayerNorm(hidden)
        self.output = WordOutput(hidden, self.encoding.size)

    def fit(self, pairs: Pairs, noise: Noise) -> WordFit:
        encoded, context = self._encode(pairs)
        inputs, outputs, response = self.responses(pairs)
        own, cross = Attention(response, response, causal=True), Attention(response, context)
        tokens = self._embed(inputs, response.steps)
        for block in self.decoder:
            tokens = block(tokens, own, encoded, cross)
        return self.output.fit(self.decoder_norm(tokens), outputs, response)

    def begin(self, pairs: Pairs, noise: Noise) -> State:
        """Where the contexts are real, then each layer's memory of them, then its empty cache."""
        encoded, context = self._encode(pairs)
        memories, real = zip(
            *(context.pad(for_attention(block.cross.to_memory(encoded))) for block in self.decoder),
            strict=True,
        )
        return real[0], *memories, *(memory[:, :0] for memory in memories)

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        layers = len(self.decoder)
        real, memories, caches = state[0], state[1 : 1 + layers], list(state[1 + layers :])
        tokens = self._embed(tokens, tokens.new_full([1], caches[0].shape[1]))
        for layer, block in enumerate(self.decoder):
            tokens, caches[layer] = block.step(tokens, caches[layer], memories[layer], real)
        return self.output(self.decoder_norm(tokens)), (real, *memories, *caches)

    def _encode(self, pairs: Pairs) -> tuple[Tensor, Packing]:
        """[context tokens, hidden], and their packing."""
        ids, context = self.encoding.joined_contexts(pairs, self.settings.max_context)
        tokens, own = self._embed(ids, context.steps), Attention(context, context)
        for block in self.encoder:
            tokens = block(tokens, own)
        return self.encoder_norm(tokens), context

    def _embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        # Embeddings start at unit variance, so they need no factor of √width.
        return self.to_hidden(self.embedding(ids)) + sinusoids(positions, self.settings.hidden)

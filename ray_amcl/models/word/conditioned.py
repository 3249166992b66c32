"""Models whose decoder sees the context through one vector: HRED, and those with a latent."""

from typing import Any, Literal

from torch import Tensor

from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.word.base import WordModel
from ray_amcl.models.word.decoding import State
from ray_amcl.models.word.encoding import Targets
from ray_amcl.models.word.layers.output import WordFit, WordOutput
from ray_amcl.models.word.layers.products import Linear
from ray_amcl.models.word.layers.recurrent import Recurrent


class ConditionedModel(WordModel):
    """Subclasses give `condition`. It sets the decoder's first state, and joins every input."""

    def __init__(
        self,
        settings: Any,
        setup: Setup,
        width: int,
        cell: Literal["lstm", "gru"] = "gru",
        layers: int = 1,
    ) -> None:
        """`width` is the condition's."""
        super().__init__(settings, setup)
        self.decoder = Recurrent(
            cell, settings.embedding, settings.hidden, layers=layers, dropout=settings.dropout
        )
        self.to_state = Linear(width, layers * self.decoder.state_size)
        self.to_input = Linear(width, settings.embedding, bias=False)
        self.output = WordOutput(settings.hidden, self.encoding.size)

    def condition(self, pairs: Pairs, noise: Noise) -> Tensor:
        """[pairs, width] From the context alone: a latent variable comes from its prior."""
        raise NotImplementedError

    def decoded(self, condition: Tensor, targets: Targets) -> Tensor:
        """[tokens, hidden] The decoder's states under teacher forcing."""
        state, hint = self.start(condition)
        inputs = self.embedding(targets.inputs) + targets.packing.spread(hint)
        return self.decoder(inputs, targets.packing, state)

    def fit_given(self, condition: Tensor, targets: Targets) -> WordFit:
        return self.output.fit(self.decoded(condition, targets), targets.outputs, targets.packing)

    def fit(self, pairs: Pairs, noise: Noise) -> WordFit:
        return self.fit_given(self.condition(pairs, noise), self.responses(pairs))

    def start(self, condition: Tensor) -> State:
        state = self.to_state(condition).tanh().unflatten(1, (self.decoder.layers, -1))
        return state, self.to_input(condition)

    def begin(self, pairs: Pairs, noise: Noise) -> State:
        return self.start(self.condition(pairs, noise))

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        recurrent, hint = state
        decoded, recurrent = self.decoder.step(self.embedding(tokens) + hint, recurrent)
        return self.output(decoded), (recurrent, hint)

"""LSTMs and GRUs over packed sequences: cuDNN on a GPU, our kernels on a CPU."""

import math
import warnings
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import PackedSequence

from ray_amcl.models.word.layers.kernels import Gru, Lstm
from ray_amcl.models.word.layers.packing import Packing
from ray_amcl.models.word.layers.products import lowered, product

# cuDNN copies the weights of a layer that is run by itself, which `through_stock` accepts.
warnings.filterwarnings("ignore", "RNN module weights are not part", module=__name__)


class Recurrent(nn.Module):
    """A state is [sequences, layers, state_size]: the hidden state and, in an LSTM, the cell."""

    def __init__(
        self,
        cell: Literal["lstm", "gru"],
        inputs: int,
        hidden: int,
        *,
        layers: int = 1,
        bidirectional: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.is_lstm = cell == "lstm"
        self.hidden, self.layers, self.directions = hidden, layers, 1 + bidirectional
        self.state_size = 2 * hidden if self.is_lstm else hidden
        self.dropout = dropout if layers > 1 else 0.0
        stock = nn.LSTM if self.is_lstm else nn.GRU
        self.stock = stock(
            inputs, hidden, layers, dropout=self.dropout, bidirectional=bidirectional
        )

    def start_keeping(self, share: float) -> None:
        """Before training: keep about this share of the state at each step, and not half."""
        # torch's second gate is an LSTM's forget gate, and a GRU's update gate.
        for _, _, bias, _ in self.stock.all_weights:
            nn.init.constant_(bias[self.hidden : 2 * self.hidden], math.log(share / (1 - share)))

    def forward(self, tokens: Tensor, packing: Packing, state: Tensor | None = None) -> Tensor:
        """[tokens, inputs] to [tokens, directions × hidden]. Only one direction takes a state."""
        if state is None:
            shape = (self.layers * self.directions, len(packing), self.state_size)
            initial = tokens.new_zeros(shape)
        else:
            initial = state.index_select(0, packing.order).transpose(0, 1)
        if tokens.is_cuda:
            return self.through_stock(tokens, packing, initial)
        for layer, start in enumerate(initial.split(self.directions)):
            tokens = F.dropout(tokens, self.dropout, self.training and layer > 0)
            tokens = self._through_kernel(layer, tokens, packing, start)
        return tokens

    def summary(self, outputs: Tensor, packing: Packing) -> Tensor:
        """[sequences, directions × hidden] Each direction's output once it has read everything."""
        ends = (packing.last, packing.first)
        parts = outputs.split(self.hidden, -1)
        return torch.cat(
            [part.index_select(0, end) for part, end in zip(parts, ends, strict=False)], -1
        )

    def step(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One token of each sequence: [sequences, inputs] to [sequences, hidden], and the state."""
        states = []
        for layer, was in enumerate(lowered(state)[0].unbind(1)):
            tokens = lowered(F.dropout(tokens, self.dropout, self.training and layer > 0))[0]
            weights = self.stock.all_weights[layer]
            if self.is_lstm:
                tokens, cell = torch.lstm_cell(tokens, was.chunk(2, -1), *weights)
                states.append(torch.cat([tokens, cell], -1))
            else:
                tokens = torch.gru_cell(tokens, was, *weights)
                states.append(tokens)
        return tokens, torch.stack(states, 1)

    def through_stock(self, tokens: Tensor, packing: Packing, initial: Tensor) -> Tensor:
        """Outside autocast, which gives cuDNN fp16, in which small gradients become 0."""
        dtype = self.stock.all_weights[0][0].dtype
        parts = [part.to(dtype).contiguous() for part in initial.split(self.hidden, -1)]
        packed = PackedSequence(tokens.to(dtype), torch.tensor(packing.sizes))
        with torch.autocast(tokens.device.type, enabled=False):
            if self.training and self.dropout:
                return self._layer_by_layer(packed, parts)
            return self.stock(packed, tuple(parts) if self.is_lstm else parts[0])[0].data

    def _layer_by_layer(self, packed: PackedSequence, parts: list[Tensor]) -> Tensor:
        """With torch's dropout. cuDNN's own is slowly rebuilt whenever the generator is set."""
        tokens, sizes = packed.data, packed.batch_sizes
        run: Any = torch.lstm if self.is_lstm else torch.gru
        for layer in range(self.layers):
            own = slice(layer * self.directions, (layer + 1) * self.directions)
            weights = [each for direction in self.stock.all_weights[own] for each in direction]
            start = [part[own] for part in parts] if self.is_lstm else parts[0][own]
            tokens = F.dropout(tokens, self.dropout, layer > 0)
            # With biases, one layer, no dropout, in training.
            tokens = run(tokens, sizes, start, weights, True, 1, 0.0, True, self.directions == 2)[0]
        return tokens

    def _through_kernel(
        self, layer: int, tokens: Tensor, packing: Packing, start: Tensor
    ) -> Tensor:
        own = self.stock.all_weights[layer * self.directions : (layer + 1) * self.directions]
        w_input, w_hidden, b_input, b_hidden = (
            torch.stack(lowered(*each)) for each in zip(*own, strict=True)
        )
        tokens, start = lowered(tokens, start)
        # Backwards is forwards over the turned sequences, which have the same packing.
        inputs = tokens[None]
        if self.directions == 2:
            inputs = torch.stack([tokens, tokens.index_select(0, packing.reverse)])
        if self.is_lstm:
            # A bare sum gives both biases one tensor as their gradient, which clipping would
            # then scale twice. The product makes a second.
            gates = product(inputs, w_input.mT, (b_input + 1 * b_hidden)[:, None])
            outputs = Lstm.apply(gates, w_hidden, start, packing.sizes)
        else:
            gates = product(inputs, w_input.mT, b_input[:, None])
            outputs = Gru.apply(gates, w_hidden, b_hidden[:, None], start, packing.sizes)
        if self.directions == 1:
            return outputs.squeeze(0)
        forwards, backwards = outputs.unbind()
        return torch.cat([forwards, backwards.index_select(0, packing.reverse)], -1)

"""Where each token of a batch of sequences stands in a tensor without padding."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ray_amcl.models.tensors import upload


class Packing:
    """torch's packed order: step by step, and within a step the longest sequence first.

    It is worked out on the host from lengths alone, so no layer has to ask the device for a shape.
    Every sequence has at least one token.
    """

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        self.lengths = lengths
        self.device = device
        self._order = np.argsort(-lengths, kind="stable")
        self._rank = np.argsort(self._order)
        sizes = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
        self._starts = np.cumsum(sizes) - sizes
        self.sizes: list[int] = sizes.tolist()  # [steps] sequences still running
        self.token_steps = np.repeat(np.arange(len(sizes)), sizes)  # [tokens]
        ranks = np.arange(len(self.token_steps)) - self._starts[self.token_steps]
        self.token_rows = self._order[ranks]  # [tokens] the sequence of each

    def __len__(self) -> int:
        return len(self.lengths)

    def index(self, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The packed place of these sequences' tokens at these steps."""
        return self._starts[steps] + self._rank[rows]

    def pack(self, values: np.ndarray) -> Tensor:
        """[tokens] Values that stand sequence after sequence, in packed order."""
        firsts = np.cumsum(self.lengths) - self.lengths
        return upload(values[firsts[self.token_rows] + self.token_steps], self.device)

    def grid(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[rows, longest] Packed places, with a sequence's last as padding; and which are real."""
        steps, lengths = np.arange(self.lengths[rows].max()), self.lengths[rows, None]
        return self.index(rows[:, None], np.minimum(steps, lengths - 1)), steps < lengths

    def pad(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """[tokens, ...] to [sequences, longest, ...], and [sequences, longest] where it is real."""
        places, real = self.grid(np.arange(len(self)))
        padded = tokens.index_select(0, upload(places.ravel(), self.device))
        return padded.unflatten(0, places.shape), upload(real, self.device)

    def spread(self, values: Tensor) -> Tensor:
        """[sequences, ...] to [tokens, ...]: each token gets its sequence's value."""
        return values.index_select(0, self.rows)

    def sum(self, tokens: Tensor) -> Tensor:
        """[tokens, ...] to [sequences, ...]."""
        return tokens.new_zeros(len(self), *tokens.shape[1:]).index_add(0, self.rows, tokens)

    @cached_property
    def counts(self) -> Tensor:
        """[sequences] The lengths, on the device."""
        return upload(self.lengths, self.device)

    @cached_property
    def rows(self) -> Tensor:
        return upload(self.token_rows, self.device)

    @cached_property
    def steps(self) -> Tensor:
        return upload(self.token_steps, self.device)

    @cached_property
    def order(self) -> Tensor:
        """[sequences] Longest first."""
        return upload(self._order, self.device)

    @cached_property
    def first(self) -> Tensor:
        """[sequences] The place of each one's first token."""
        return upload(self._rank, self.device)

    @cached_property
    def last(self) -> Tensor:
        return upload(self.index(np.arange(len(self)), self.lengths - 1), self.device)

    @cached_property
    def reverse(self) -> Tensor:
        """[tokens] The permutation that turns every sequence round; its own inverse."""
        steps = self.lengths[self.token_rows] - 1 - self.token_steps
        return upload(self.index(self.token_rows, steps), self.device)

"""Rows of integers of unequal length, held as one flat array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: np.ndarray  # [total]
    offsets: np.ndarray  # [rows + 1] int64, from 0

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray) -> "Ragged":
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, offsets)

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls.from_lengths(np.fromiter(chain.from_iterable(rows), np.int32), lengths)

    @classmethod
    def joined(cls, parts: Sequence["Ragged"]) -> "Ragged":
        values, lengths = zip(*((each.values, each.lengths) for each in parts), strict=True)
        return cls.from_lengths(np.concatenate(values), np.concatenate(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def rows(self) -> np.ndarray:
        """[total] The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def positions(self) -> np.ndarray:
        """[total] The place of each value in its row."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    def take(self, rows: np.ndarray) -> "Ragged":
        starts = self.offsets[rows]
        return self._spans(starts, self.offsets[rows + 1] - starts)

    def head(self, count: int) -> "Ragged":
        """At most the first `count` values of each row."""
        return self._spans(self.offsets[:-1], np.minimum(self.lengths, count))

    def tail(self, count: int) -> "Ragged":
        """At most the last `count` values of each row."""
        lengths = np.minimum(self.lengths, count)
        return self._spans(self.offsets[1:] - lengths, lengths)

    def where(self, keep: np.ndarray) -> "Ragged":
        """The values at which `keep` [total] is true, each in its old row."""
        kept_before = np.concatenate([[0], np.cumsum(keep)])
        return Ragged(self.values[keep], kept_before[self.offsets])

    def with_values(self, values: np.ndarray) -> "Ragged":
        return Ragged(values, self.offsets)

    def _spans(self, starts: np.ndarray, lengths: np.ndarray) -> "Ragged":
        shift = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return Ragged.from_lengths(self.values[np.arange(len(shift)) + shift], lengths)

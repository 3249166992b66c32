"""Many strings as one buffer, which pickles at the speed of a copy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np


@dataclass(frozen=True, eq=False)
class Texts(Sequence[str]):
    buffer: np.ndarray  # [bytes] uint8, UTF-8
    spans: np.ndarray  # [texts, 2] where each starts and ends

    def __len__(self) -> int:
        return len(self.spans)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> "Texts": ...
    def __getitem__(self, index: int | slice) -> "str | Texts":
        if isinstance(index, slice):
            return Texts(self.buffer, self.spans[index])
        start, end = self.spans[index]
        return self.buffer[start:end].tobytes().decode()

    def __iter__(self) -> Iterator[str]:
        view = self.buffer.data
        for at in range(0, len(self), 4096):
            yield from (str(view[a:b], "utf-8") for a, b in self.spans[at : at + 4096].tolist())

    def take(self, indices: np.ndarray) -> "Texts":
        return Texts(self.buffer, self.spans[indices])

"""Which rows may go through a network together: few enough to fit, and none changing another."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ray_amcl.models.tensors import round_up


@dataclass(frozen=True)
class Passes:
    tokens: int  # the most in a pass, with padding. A longer row goes alone
    positions: int
    # LongRoPE (Phi 3 and 4) takes other frequencies for a whole pass that is wider than this.
    short: int

    @classmethod
    def of(cls, config: Any, tokens: int, positions: int) -> "Passes":
        rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
        switches = rope.get("rope_type") == "longrope"
        short = rope["original_max_position_embeddings"] if switches else positions
        return cls(tokens, positions, short)

    def width(self, length: int) -> int:
        """With padding. Widths are few, since bf16 products on a CPU are compiled for each."""
        return min(round_up(length, 4), self.short if length <= self.short else self.positions)

    def to_read(self, rows: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
        """`rows`, shortest first, as passes. `lengths` has an entry for each row there is."""
        own = lengths[rows].tolist()
        widths = [max(length, self.width(length)) for length in own]
        return _packed(rows, widths, [length > self.short for length in own], self.tokens)

    def to_continue(self, lengths: np.ndarray, reply: int, beams: int) -> list[np.ndarray]:
        """Likewise for prompts. Each beam keeps keys and values for its prompt and its reply."""
        rows = np.argsort(lengths, kind="stable")
        own = lengths[rows].tolist()
        # Those that may outgrow `short` on the way must all do so at the same token.
        switches_at = [min(max(self.short + 1 - length, 0), reply) for length in own]
        return _packed(rows, [(n + reply) * beams for n in own], switches_at, self.tokens)


def _packed(
    rows: np.ndarray, widths: Sequence[int], kinds: Sequence[int], tokens: int
) -> list[np.ndarray]:
    """Runs of one kind that fit in `tokens`, at the width of their last row."""
    passes: list[list[int]] = []
    for _, places in groupby(range(len(rows)), kinds.__getitem__):
        passes.append([])
        for at in places:
            if passes[-1] and (len(passes[-1]) + 1) * widths[at] > tokens:
                passes.append([])
            passes[-1].append(at)
    return [rows[each] for each in passes]

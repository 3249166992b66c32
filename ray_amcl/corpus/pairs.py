"""Context and response pairs, as indices into one table of turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ray_amcl.ragged import Ragged

NO_TURN = -1


@dataclass(frozen=True, eq=False)
class Turns:
    """Every turn of a corpus. None is without words."""

    words: Ragged  # [turns] ids into the corpus's vocabulary
    texts: Sequence[str]  # [turns] as read
    speakers: np.ndarray  # [turns] equal within a dialogue for the same speaker, or SYSTEM
    # For a model that is shown tools: a turn's id, to the JSON of the messages that lead to it.
    exchanges: Mapping[int, str] = field(default_factory=dict)


def _unset() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Pairs:
    """A split, or any selection from one."""

    turns: Turns
    context: Ragged  # [pairs] turn ids: system turns, then the history, oldest first; never empty
    response: np.ndarray  # [pairs] turn id
    following: np.ndarray  # [pairs] the turn after the response, or NO_TURN
    dialogue: np.ndarray  # [pairs]
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # the corpus's numeric columns
    # Where each pair stands. Unless they are given, the pairs count from 1 in a single file.
    record: np.ndarray = field(default_factory=_unset)  # [pairs] its line, or else its row, from 1
    file: np.ndarray = field(default_factory=_unset)  # [pairs] index into the corpus's `files`
    # [pairs, 2] which of its file's conversations it is in, and how many messages follow it there
    place: np.ndarray = field(default_factory=_unset)

    def __post_init__(self) -> None:
        if not len(self.record):
            object.__setattr__(self, "record", np.arange(1, len(self) + 1))
        if not len(self.file):
            object.__setattr__(self, "file", np.zeros(len(self), np.int32))
        if not len(self.place):
            object.__setattr__(self, "place", np.zeros((len(self), 2), np.int32))

    def __len__(self) -> int:
        return len(self.response)

    def take(self, indices: np.ndarray) -> "Pairs":
        return Pairs(
            self.turns,
            self.context.take(indices),
            self.response[indices],
            self.following[indices],
            self.dialogue[indices],
            {name: values[indices] for name, values in self.columns.items()},
            self.record[indices],
            self.file[indices],
            self.place[indices],
        )

    @property
    def last_turn(self) -> np.ndarray:
        """[pairs] The turn that each response answers."""
        return self.context.values[self.context.offsets[1:] - 1]

    @property
    def response_words(self) -> Ragged:
        return self.turns.words.take(self.response)

    @property
    def last_turn_words(self) -> Ragged:
        return self.turns.words.take(self.last_turn)

    def context_text(self, pair: int) -> list[str]:
        return [self.turns.texts[turn] for turn in self.context[pair]]

    def response_text(self, pair: int) -> str:
        return self.turns.texts[self.response[pair]]

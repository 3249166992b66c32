"""What a way of ranking a heap must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ray_amcl.reading.conversation import Conversation

Conversations = Sequence[Conversation]


class Review(NamedTuple):
    """The final scores, all on one scale."""

    shortlist: np.ndarray
    cut: float | None = None  # the least that is kept. Without one, as many as the user has
    own: np.ndarray | None = None  # each as if it had been held out
    sample: np.ndarray | None = None
    related: float | None = None  # below the cut, the least that is still on the user's subject


class SelectionMethod(ABC):
    """It learns from the user's conversations and an even sample of the heap.

    It is then sent to every worker of a scan, so it should keep only what `score` needs.
    """

    cut: float | None = None  # the least `score` that is worth keeping, if the method can tell
    key: str | None = None  # a digest of all that `score` depends on, under which a scan resumes

    def __init__(self, own: Conversations, sample: Conversations, seed: int) -> None:  # noqa: B027
        pass

    @abstractmethod
    def score(self, conversations: Conversations) -> np.ndarray:
        """[conversations] Higher is better, and NaN is never kept. No score may depend on which
        other conversations are in the batch."""

    def review(
        self, own: Conversations, sample: Conversations, shortlist: Conversations
    ) -> Review | None:
        """A second and costlier look at those that scored highest, which come best first."""
        return None

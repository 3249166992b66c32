"""The user's conversations as landmarks: which is nearest to another, and which have no match."""

from collections.abc import Sequence

import numpy as np

from ray_amcl.selection.kinds import kinds_of
from ray_amcl.selection.method import Conversations
from ray_amcl.selection.shingles import BATCH
from ray_amcl.selection.space import Space, inner_products
from ray_amcl.selection.texts import text_of

FELLOWS = 10  # own conversations that are nearer to one than any chosen is, where it has no match
SCARCE = 0.4  # matches for each own conversation of a kind


class Neighbours:
    def __init__(self, own: Conversations, sample: Conversations) -> None:
        self.space, texts = Space(own, sample), [[*map(text_of, each)] for each in (own, sample)]
        self.kinds = kinds_of(*map(self.space.vectors, texts))  # [own]
        self._own = self.space.topics(texts[0])
        among = inner_products(self._own, self._own)
        np.fill_diagonal(among, 0)
        among = -np.sort(-among, 1)  # [own, own] cosines with the others, the nearest first
        sizes = np.bincount(self.kinds)
        usual = [np.quantile(among[self.kinds == kind, 0], 0.25) for kind in range(len(sizes))]
        self._usual = np.array(usual)[self.kinds]
        self._farther = among[np.arange(len(own)), np.minimum(sizes[self.kinds] // 2, FELLOWS)]

    def nearest(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """[texts] The nearest own conversation, and whether it is as near as its kind's are."""
        cosines = self._cosines(texts)
        nearest = cosines.argmax(1)
        return nearest, cosines.max(1) >= self._usual[nearest]

    def unmatched(self, texts: Sequence[str]) -> np.ndarray:
        """The own conversations that are nearer to many of their fellows than to any of `texts`;
        and, of a kind that has few of those, all that are the nearest of none."""
        cosines = self._cosines(texts)
        matches = np.bincount(cosines.argmax(1), minlength=len(self.kinds))
        is_scarce = np.bincount(self.kinds, matches) < SCARCE * np.bincount(self.kinds)
        is_far = (cosines.max(0, initial=0) <= self._farther) | is_scarce[self.kinds]
        return np.flatnonzero(is_far & (matches == 0))

    def _cosines(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, own]"""
        batches = (self.space.topics(texts[at : at + BATCH]) for at in range(0, len(texts), BATCH))
        cosines = [inner_products(each, self._own) for each in batches]
        return np.concatenate([np.zeros((0, len(self.kinds)), np.float32), *cosines])

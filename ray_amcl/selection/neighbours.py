"""The user's conversations as landmarks: which is nearest to another, and which have no match."""

from collections.abc import Sequence

import numpy as np

from ray_amcl.selection.kinds import kinds_of
from ray_amcl.selection.runs import BATCH
from ray_amcl.selection.space import Space, inner_products, unit

FELLOWS = 10


class Neighbours:
    def __init__(self, own: Sequence[str], sample: Sequence[str]) -> None:
        self.space = Space(own, sample)
        vectors = self.space.vectors(own)
        self.kinds = kinds_of(vectors, self.space.vectors(sample))  # [own]
        self._own = unit(vectors)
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
        """The own conversations that are nearer to many of their fellows than to any of `texts`."""
        best = self._cosines(texts).max(0, initial=0)
        return np.flatnonzero(best <= self._farther)

    def _cosines(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, own]"""
        batches = (self.space.vectors(texts[at : at + BATCH]) for at in range(0, len(texts), BATCH))
        cosines = [inner_products(unit(each), self._own) for each in batches]
        return np.concatenate([np.zeros((0, len(self.kinds)), np.float32), *cosines])

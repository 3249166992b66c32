"""The user's conversations as landmarks: which is nearest to another, and which have no match."""

from collections.abc import Sequence

import numpy as np

from ray_amcl.selection.kinds import kinds_of
from ray_amcl.selection.runs import BATCH
from ray_amcl.selection.space import Space, inner_products, unit


class Neighbours:
    def __init__(self, own: Sequence[str], sample: Sequence[str]) -> None:
        self.space = Space(own, sample)
        vectors = self.space.vectors(own)
        self.kinds = kinds_of(vectors, self.space.vectors(sample))  # [own]
        self._own = unit(vectors)
        among = inner_products(self._own, self._own)
        np.fill_diagonal(among, 0)
        self._usual = among.max(1)  # [own] the cosine with its nearest among the others

    def nearest(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """[texts] The nearest own conversation, and whether it is as near as its kind's are."""
        cosines = self._cosines(texts)
        nearest = cosines.argmax(1)
        return nearest, cosines.max(1) >= self._least(0.25)[nearest]

    def unmatched(self, texts: Sequence[str]) -> np.ndarray:
        """The own conversations that are far from all of `texts`, the farthest first."""
        nearness = self._cosines(texts).max(0, initial=0) / self._least(0.1).clip(1e-9)
        return np.argsort(nearness, kind="stable")[: (nearness < 0.75).sum()]

    def _least(self, share: float) -> np.ndarray:
        """[own] The cosine with their nearest that all but this share of its kind reach."""
        kinds = range(self.kinds.max() + 1)
        return np.array([np.quantile(self._usual[self.kinds == k], share) for k in kinds])[
            self.kinds
        ]

    def _cosines(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, own]"""
        batches = (self.space.vectors(texts[at : at + BATCH]) for at in range(0, len(texts), BATCH))
        cosines = [inner_products(unit(each), self._own) for each in batches]
        return np.concatenate([np.zeros((0, len(self.kinds)), np.float32), *cosines])

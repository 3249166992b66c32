"""Nearest neighbours among the user's conversations."""

from collections.abc import Sequence

import numpy as np

from ray_amcl.selection.clusters import clusters_of
from ray_amcl.selection.features import Features, inner_products
from ray_amcl.selection.method import Conversations
from ray_amcl.selection.shingles import BATCH
from ray_amcl.selection.texts import text_of


class Neighbours:
    def __init__(self, own: Conversations, sample: Conversations) -> None:
        self.features, texts = (
            Features(own, sample),
            [[*map(text_of, each)] for each in (own, sample)],
        )
        self.clusters = clusters_of(*map(self.features.vectors, texts))  # [own]
        self._own = self.features.topics(texts[0])
        among = inner_products(self._own, self._own)
        np.fill_diagonal(among, 0)
        among = -np.sort(-among, 1)  # [own, own] cosines with the others, the nearest first
        sizes = np.bincount(self.clusters)
        usual = [
            np.quantile(among[self.clusters == cluster, 0], 0.25) for cluster in range(len(sizes))
        ]
        self._usual = np.array(usual)[self.clusters]

    def nearest(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """[texts] The nearest of the user's conversations, and whether the cosine reaches the
        lower quartile of those between nearest neighbours in its cluster."""
        cosines = self._cosines(texts)
        nearest = cosines.argmax(1)
        return nearest, cosines.max(1) >= self._usual[nearest]

    def _cosines(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, own]"""
        batches = (
            self.features.topics(texts[at : at + BATCH]) for at in range(0, len(texts), BATCH)
        )
        cosines = [inner_products(each, self._own) for each in batches]
        return np.concatenate([np.zeros((0, len(self.clusters)), np.float32), *cosines])

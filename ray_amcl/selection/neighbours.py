"""Nearest neighbours among the user's conversations."""

from collections.abc import Sequence

import numpy as np

from ray_amcl.copies.shingles import batches
from ray_amcl.reading.texts import text_of
from ray_amcl.selection.clusters import clusters_of
from ray_amcl.selection.features import Features
from ray_amcl.selection.method import Conversations
from ray_amcl.words.terms import inner_products


class Neighbours:
    def __init__(self, own: Conversations, sample: Conversations) -> None:
        self.features = Features(own, sample)
        style = self.features.vectors([*own, *sample])[0]
        self.clusters = clusters_of(style[: len(own)], style[len(own) :])  # [own]
        self._own = self.features.topics([*map(text_of, own)])
        among = inner_products(self._own, self._own)
        np.fill_diagonal(among, 0)
        nearest = among.max(1)
        usual = [np.quantile(nearest[self.clusters == each], 0.25) for each in self.clusters]
        self._usual = np.array(usual)

    def nearest(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """[texts] The nearest of the user's conversations, and whether the cosine reaches the
        lower quartile of those between nearest neighbours in its cluster."""
        found = (inner_products(self.features.topics(each), self._own) for each in batches(texts))
        cosines = np.concatenate([np.zeros((0, len(self.clusters)), np.float32), *found])
        nearest = cosines.argmax(1)
        return nearest, cosines.max(1) >= self._usual[nearest]

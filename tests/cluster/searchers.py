"""Searchers of a user's."""

import numpy as np
from ray.tune.search import Searcher


class Unseeded(Searcher):
    """It learns nothing from earlier trials, and notes what it is told."""

    told = []  # noqa: RUF012

    def __init__(self, key="model.learning_rate"):
        super().__init__()
        self.key = key

    def suggest(self, trial_id):
        return {self.key: np.random.default_rng().uniform(1e-3, 1e-2, 1)[0]}

    def on_trial_complete(self, trial_id, result=None, error=False):
        self.told.append("error" if error else result)

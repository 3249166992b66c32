"""A corpus in memory with its vectors, and what is worked out from those alone."""

import logging
import threading
import time
from collections.abc import Iterable

import numpy as np

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.chosen import Ranking
from ray_amcl.corpus.mixing import load_with_sources
from ray_amcl.difficulty.attributes import built_in, score_attribute
from ray_amcl.errors import UserError
from ray_amcl.training.prepared import fingerprints
from ray_amcl.words.vectors import load_vectors

log = logging.getLogger(__name__)


class LoadedData:
    """Any number of runs share one, from any number of threads."""

    def __init__(self, config: DataConfig, shows_tools: bool, ranking: Ranking | None) -> None:
        self.corpus = load_with_sources(config, shows_tools, ranking.ranked if ranking else None)
        self.cut = ranking.cut if ranking else None
        self.leaks = ranking.leaks if ranking else 0
        self.vectors = load_vectors(self.corpus, config)
        self.fingerprints = fingerprints(self.corpus, self.vectors)
        self._lock = threading.Lock()
        # Not on disk: these take seconds, and a user's function may have been edited.
        self._scores: dict[str, tuple[np.ndarray, float]] = {}
        self._dropped: set[str] = set()

    def takes_a_model(self, attribute: str) -> bool:
        return built_in(attribute, self.corpus.train) == "confidence"

    def scores(self, attribute: str) -> tuple[np.ndarray, float]:
        """[training pairs] of an attribute that takes no model, and the seconds that they cost."""
        with self._lock:
            if attribute not in self._scores:
                began = time.perf_counter()
                scores = score_attribute(attribute, self.corpus, self.vectors)
                self._scores[attribute] = scores, time.perf_counter() - began
            return self._scores[attribute]

    def settled(self, curriculum: CurriculumConfig) -> CurriculumConfig:
        """As this corpus can have it: without attributes that no pair has, and `closing` known."""
        curriculum = curriculum.given_sources(bool(self.corpus.sources))
        curricula = curriculum.listed()
        undefined = self._undefined(each.attribute for each in curricula)
        if not undefined:
            return curriculum
        kept = [i for i, each in enumerate(curricula) if each.attribute not in undefined]
        weights = curriculum.weights([str(each.name) for each in curricula])
        mixture = weights and tuple(weights[i] for i in kept)
        if not kept or (mixture and not any(mixture)):
            raise UserError(
                f"No pair of this corpus has a {' or '.join(sorted(undefined))} to sort by."
            )
        with self._lock:
            for name in sorted(undefined - self._dropped):
                log.warning("No pair of this corpus has a %s, so that attribute is dropped.", name)
            self._dropped |= undefined
        return curriculum.model_copy(
            update={"curricula": tuple(curricula[i] for i in kept), "mixture": mixture}
        )

    def _undefined(self, attributes: Iterable[str]) -> set[str]:
        of_text = [name for name in attributes if not self.takes_a_model(name)]
        return {name for name in of_text if np.isnan(self.scores(name)[0]).all()}

"""A curriculum is a pool: it says which pairs may be drawn now."""

import math
from dataclasses import dataclass, field

import numpy as np

from ray_amcl.config.curriculum import Curriculum, Order, easy_end
from ray_amcl.errors import UserError

PLAIN_FIT = 0.08  # above chance; about that of transcribed speech, the weakest sound source


@dataclass(frozen=True, eq=False)
class Pool:
    """The same pairs throughout: the whole corpus, a source, or a band of scores."""

    name: str
    pairs: np.ndarray  # [size] indices of all that it ever admits
    fit: float = field(default=1.0, kw_only=True)  # the pairs' mean, where it was measured

    @property
    def mismatch_penalty(self) -> float:
        """From 0 where its replies plainly fit their contexts, to 1 where they seem random."""
        # A small pool is allowed two standard errors. By chance, `fit` is uniform: variance 1/12.
        above_chance = self.fit - 0.5 + 2 / math.sqrt(12 * len(self.pairs))
        return min(max(1 - above_chance / PLAIN_FIT, 0.0), 1.0)

    def admitted(self, progress: int) -> np.ndarray:
        """The pairs that may be drawn after `progress` batches."""
        return self.pairs


@dataclass(frozen=True, eq=False)
class PacedPool(Pool):
    """Cai et al.'s curriculum: a growing prefix of sorted pairs."""

    start: float
    duration: int
    corpus_size: int  # what the pace is a share of
    fewest: int  # admitted however slow the pace

    @classmethod
    def of(
        cls,
        curriculum: Curriculum,
        difficulty: np.ndarray,
        duration: int,
        batch_size: int,
        rng: np.random.Generator,
        among: np.ndarray,
    ) -> "PacedPool":
        """`curriculum` is one of `CurriculumConfig.listed`; `duration` stands in for `auto`.

        `difficulty` is of every pair, and `among` are the pairs that it may have.
        """
        assert curriculum.name and curriculum.order and curriculum.start and curriculum.cap
        ordering, size = among[order_pairs(difficulty[among], curriculum.order, rng)], len(among)
        passing = ordering[_passes(curriculum, difficulty[ordering])]
        pairs = passing[: max(batch_size, int(curriculum.cap * size))]
        # Where all is admitted at once, T is not measured.
        duration = curriculum.duration or duration or 1
        return cls(curriculum.name, pairs, curriculum.start, duration, size, batch_size)

    def admitted(self, progress: int) -> np.ndarray:
        paced = int(pace(progress, self.duration, self.start) * self.corpus_size)
        return self.pairs[: max(self.fewest, paced)]


def pace(progress: int, duration: int, start: float) -> float:
    """Cai et al.'s progressing function f(t)."""
    return min(1.0, math.sqrt(progress * (1 - start**2) / duration + start**2))


def order_pairs(difficulty: np.ndarray, order: Order, rng: np.random.Generator) -> np.ndarray:
    """Sort by `difficulty` [pairs], low being easy. Ties and undefined scores fall at random."""
    shuffled = rng.permutation(len(difficulty))
    if order == "shuffled":
        return shuffled
    scores = difficulty[shuffled] if order == "easy_first" else -difficulty[shuffled]
    defined = ~np.isnan(scores)
    # The undefined keep their shuffled places, and the rest are sorted around them.
    shuffled[defined] = shuffled[defined][np.argsort(scores[defined], kind="stable")]
    return shuffled


def _passes(curriculum: Curriculum, difficulty: np.ndarray) -> np.ndarray:
    """[pairs] Which are within the threshold. A pair without a score is within none."""
    if curriculum.threshold is None:
        return np.ones(len(difficulty), bool)
    sign = 1 if easy_end(curriculum.attribute) == "low" else -1
    limit = sign * curriculum.threshold
    within = difficulty <= limit if curriculum.order == "easy_first" else difficulty >= limit
    if not within.any():
        raise UserError(
            f"The threshold {curriculum.threshold:g} admits no pair: {curriculum.attribute} goes "
            f"from {np.nanmin(sign * difficulty):.3g} to {np.nanmax(sign * difficulty):.3g}."
        )
    return within

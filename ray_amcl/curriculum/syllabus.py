"""One curriculum made concrete: an order of the pairs, and how much of it is admitted when."""

import math
from dataclasses import dataclass

import numpy as np

from ray_amcl.config.curriculum import Curriculum, Order, easy_end
from ray_amcl.errors import UserError


@dataclass(frozen=True, eq=False)
class Syllabus:
    name: str
    ordering: np.ndarray  # [pairs] pair indices, those admitted first at the front
    start: float
    most: int  # the pairs that it ever admits
    duration: int

    @classmethod
    def of(
        cls, curriculum: Curriculum, difficulty: np.ndarray, duration: int, rng: np.random.Generator
    ) -> "Syllabus":
        """`curriculum` is one of `CurriculumConfig.listed`; `duration` stands in for `auto`."""
        assert curriculum.name and curriculum.order and curriculum.start and curriculum.cap
        ordering = order_pairs(difficulty, curriculum.order, rng)
        most = min(int(curriculum.cap * len(ordering)), _within(curriculum, difficulty[ordering]))
        # Where all is admitted at once, T is not measured.
        duration = curriculum.duration or duration or 1
        return cls(curriculum.name, ordering, curriculum.start, most, duration)

    def admitted(self, progress: int, batch_size: int) -> int:
        """How many pairs may be drawn after `progress` batches: never fewer than a batch."""
        pairs = len(self.ordering)
        paced = int(pace(progress, self.duration, self.start) * pairs)
        return min(pairs, max(batch_size, min(paced, self.most)))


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


def _within(curriculum: Curriculum, ordered: np.ndarray) -> int:
    """How many of the difficulties [pairs], in its order, come before the threshold is passed."""
    if curriculum.threshold is None:
        return len(ordered)
    sign = 1 if easy_end(curriculum.attribute) == "low" else -1
    harder = ordered - sign * curriculum.threshold
    past = harder > 0 if curriculum.order == "easy_first" else harder < 0
    if np.all(past | np.isnan(ordered)):
        raise UserError(
            f"The threshold {curriculum.threshold:g} admits no pair: {curriculum.attribute} goes "
            f"from {np.nanmin(sign * ordered):.3g} to {np.nanmax(sign * ordered):.3g}."
        )
    return int(past.argmax()) if past.any() else len(ordered)

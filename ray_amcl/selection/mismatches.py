"""Conversations whose replies answer some other prompt, known by a `fit` that yours seldom have."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ray_amcl.selection.fit import fit
from ray_amcl.selection.templates import Templates
from ray_amcl.selection.texts import Exchanges

BANDS = 1, 2, 4, 8  # exchanges, at which a band of lengths begins
LOSS = 2  # the cost of dropping a real conversation, in false ones kept
MOST_LOST = 0.1  # of the real ones
SURE = 0.95  # no fit above it is dropped. Of swapped replies, 5% have one
ENOUGH = 50  # real ones, to know how low they go
RARE, MARGIN = 0.01, 0.2  # an outlier's fit is this far under that quantile of theirs


def mismatched(
    own: Sequence[Exchanges],
    own_clusters: np.ndarray,
    candidates: Sequence[Exchanges],
    clusters: np.ndarray,
    templates: Templates | None = None,
) -> np.ndarray:
    """[candidates] Which have false replies, by the measure of the own of their cluster."""
    is_false, lengths = np.zeros(len(candidates), bool), np.array([*map(len, candidates)], int)
    bands = np.digitize(lengths, BANDS)
    for band in np.unique(bands[lengths > 0]):
        # More turns give more evidence, so each is compared with as many turns of the user's.
        turns, judged = int(np.median(lengths[bands == band])), []
        for cluster in np.unique(clusters[bands == band]):
            these = (bands == band) & (clusters == cluster)
            ours = [each[:turns] for each in compress(own, own_clusters == cluster) if each]
            scores = fit(*sides([*ours, *compress(candidates, these)]), templates=templates)
            judged.append((these, scores[: len(ours)], scores[len(ours) :]))
        every = np.concatenate([real for _, real, _ in judged])
        for these, real, found in judged:
            if len(real):
                is_false[these] = _too_many(found, real) | (found < _floor(real, every))
    return is_false


def sides(conversations: Sequence[Exchanges]) -> list[list[str]]:
    """Each conversation's prompts as one text, and its replies as another."""
    return [["\n".join(e[side] for e in each) for each in conversations] for side in (0, 1)]


def _floor(real: np.ndarray, every: np.ndarray) -> float:
    """The fit under which even a lone one is false. A small cluster needs `every` one to agree."""
    if len(every) < ENOUGH:
        return 0
    measures = [real] if len(real) >= ENOUGH else [real, every]
    return min(float(np.quantile(each, RARE)) for each in measures) - MARGIN


def _too_many(found: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Those under a bar, which is where many more fall under it than real ones would.

    So a clean heap loses next to nothing, and nor does small talk, whose real replies fit little
    better than false ones.
    """
    bars = np.sort(found)
    share_lost = (np.searchsorted(np.sort(real), bars, "right") + 0.5) / len(real)
    lost = share_lost * len(found)
    gains = np.searchsorted(bars, bars, "right") - LOSS * lost
    is_chance = gains < 3 + 2 * np.sqrt(lost)
    gains[is_chance | (share_lost > MOST_LOST) | (bars > SURE)] = 0
    return found <= (bars[gains.argmax()] if gains.any() else -np.inf)

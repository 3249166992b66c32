"""Conversations whose replies answer some other prompt, known by a `fit` that yours seldom have."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ray_amcl.reading.texts import Exchanges
from ray_amcl.selection.fit import cosines, fit
from ray_amcl.selection.templates import Templates

BANDS = 1, 2, 4, 8  # exchanges, at which a band of lengths begins
LOSS = 2  # the cost of dropping a real conversation, in false ones kept
MOST_LOST = 0.1  # of the real ones
ENOUGH = 50  # real ones, to know how low they go
RARE, MARGIN = 0.01, 0.2  # an outlier's fit is this far under that quantile of theirs


def mismatched(
    own: Sequence[Exchanges], candidates: Sequence[Exchanges], templates: Templates | None = None
) -> np.ndarray:
    """[candidates] Which have false replies, by the measure of the `own`."""
    is_false, lengths = np.zeros(len(candidates), bool), np.array([*map(len, candidates)], int)
    bands = np.digitize(lengths, BANDS)
    for band in np.unique(bands[lengths > 0]) if any(own) else ():
        # More turns give more evidence, so each is compared with as many turns of the user's.
        these = bands == band
        ours = [each[: int(np.median(lengths[these]))] for each in own if each]
        texts = sides([*ours, *compress(candidates, these)])
        real, found = np.split(fit(*texts, templates=templates), [len(ours)])
        floor = np.quantile(real, RARE) - MARGIN if len(real) >= ENOUGH else 0
        # Few conversations teach `fit` mostly noise, so its cosine is also tried by itself.
        by_cosine = _too_many(*np.split(cosines(*texts, templates=templates), [len(ours)]))
        is_false[these] = (found < floor) | ((_too_many(real, found) | by_cosine) & (found < 1))
    return is_false


def sides(conversations: Sequence[Exchanges]) -> list[list[str]]:
    """Each conversation's prompts as one text, and its replies as another."""
    return [["\n".join(e[side] for e in each) for each in conversations] for side in (0, 1)]


def _too_many(real: np.ndarray, found: np.ndarray) -> np.ndarray:
    """[found] Those under a bar, which is where many more fall under it than real ones would.

    So a clean heap loses next to nothing, and nor does small talk, whose real replies fit little
    better than false ones.
    """
    bars = np.sort(found)
    share_lost = (np.searchsorted(np.sort(real), bars, "right") + 0.5) / len(real)
    lost = share_lost * len(found)
    gains = np.searchsorted(bars, bars, "right") - LOSS * lost
    gains[(gains < 3 + 2 * np.sqrt(lost)) | (share_lost > MOST_LOST)] = 0  # the first is chance
    return found <= (bars[gains.argmax()] if gains.any() else -np.inf)

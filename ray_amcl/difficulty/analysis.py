"""How each attribute is distributed, and how far the attributes agree (Cai et al., Table 2)."""

from collections.abc import Mapping
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy.stats import kendalltau

from ray_amcl.config.curriculum import BUILT_IN, easy_end
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.errors import UserError

QUANTILES = (0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0)
EXAMPLES = 5
LARGEST_SCORE = 1e100  # sums of squares, as in a plot of the distribution, must not overflow


def analyse(scores: Mapping[str, np.ndarray], pairs: Pairs) -> dict[str, Any]:
    """Plain JSON from each attribute's scores [pairs]. What is undefined is None, never NaN."""
    for name, values in scores.items():
        if (largest := np.abs(values[np.isfinite(values)]).max(initial=0)) > LARGEST_SCORE:
            raise UserError(
                f"{name} has a score of size {largest:.3g}, and the limit is {LARGEST_SCORE:g}. "
                "Scale it down, or leave a cell empty where the score is undefined."
            )
    tau: dict[str, dict[str, float | None]] = {name: {} for name in scores}
    for a, b in combinations_with_replacement(scores, 2):
        tau[a][b] = tau[b][a] = _kendall_tau(scores[a], scores[b])
    return {
        "pairs": len(pairs),
        "attributes": {name: _describe(name, values, pairs) for name, values in scores.items()},
        "kendall_tau": tau,
    }


def _describe(name: str, scores: np.ndarray, pairs: Pairs) -> dict[str, Any]:
    defined = np.flatnonzero(np.isfinite(scores))
    values = scores[defined]
    difficulty = values if easy_end(name) == "low" else -values
    easy_first = defined[np.argsort(difficulty, kind="stable")]
    return {
        "easy_end": easy_end(name),
        "defined": len(defined),
        "mean": float(values.mean()) if len(values) else None,
        "quantiles": {
            f"{level:g}": float(np.quantile(values, level)) if len(values) else None
            for level in QUANTILES
        },
        "easiest": _examples(name, easy_first, scores, pairs),
        "hardest": _examples(name, easy_first[::-1], scores, pairs),
    }


def _examples(
    name: str, order: np.ndarray, scores: np.ndarray, pairs: Pairs
) -> list[dict[str, Any]]:
    """The first pairs of `order` whose responses differ: one "Yes." shows as much as five."""
    examples: dict[str, dict[str, Any]] = {}
    for pair in order:
        response = pairs.response_text(pair)
        if response not in examples:
            examples[response] = {
                "context": pairs.context_text(pair),
                "response": response,
                "score": float(scores[pair]),
            }
            if name.removeprefix(BUILT_IN) == "continuity":  # which compares it with the response
                examples[response]["next"] = pairs.turns.texts[pairs.following[pair]]
        if len(examples) == EXAMPLES:
            break
    return list(examples.values())


def _kendall_tau(a: np.ndarray, b: np.ndarray) -> float | None:
    """Tau-b over the pairs that have both scores; None unless both vary there."""
    both = np.isfinite(a) & np.isfinite(b)
    a, b = a[both], b[both]
    if not both.any() or np.ptp(a) == 0 or np.ptp(b) == 0:
        return None
    return float(kendalltau(a, b).statistic)

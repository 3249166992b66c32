"""A metric of the user's own: one function of (context, reply, reference)."""

import math
from collections.abc import Sequence

import numpy as np

from ray_amcl.errors import UserError
from ray_amcl.plugins import number_from, resolve

Exchange = tuple[list[str], str, str]  # the context's turns, the reply, the reference


def own_scores(path: str, exchanges: Sequence[Exchange]) -> np.ndarray:
    """[exchanges]"""
    function, scores = resolve("metric", path), np.empty(len(exchanges))
    for row, exchange in enumerate(exchanges):
        reply = f"the reply {exchange[1]!r}"
        scores[row] = number_from(f"The metric {path}", function, exchange, reply)
        if math.isnan(scores[row]):
            raise UserError(f"The metric {path} gave no number for {reply}.")
    return scores

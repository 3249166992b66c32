"""What each metric is: its direction, its bounds, and what it takes to compute."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from ray_amcl.config.section import fold_case
from ray_amcl.plugins import is_import_path

# `frequencies` are those of the training words; `samples` are several replies a context.
Need = Literal["loss", "reply", "samples", "vectors", "frequencies", "models"]


@dataclass(frozen=True)
class Metric:
    """Two runs compare on a metric if all that it `needs` is alike in both."""

    name: str
    needs: tuple[Need, ...] = ("reply",)
    bounds: tuple[float, float] = (0, 1)
    direction: int = 1  # +1 where more is better, -1 where less is


def _family(names: str, *fields: Any) -> dict[str, Metric]:
    return {name: Metric(name, *fields) for name in names.split()}


_COSINE, _POSITIVE = (-1, 1), (0, math.inf)
# Cai et al.'s 13, in the order of their tables.
REPLY_METRICS = (
    _family("bleu dist_1 dist_2 dist_3 intra_1 intra_2 intra_3")
    | _family("average", ("reply", "vectors", "frequencies"), _COSINE)
    | _family("extrema greedy", ("reply", "vectors"), _COSINE)
    | _family("coherence", ("reply", "vectors", "frequencies"), _COSINE)
    | _family("entropy_1 entropy_2", ("reply", "frequencies"), _POSITIVE)
)
ROUND_METRICS = (
    _family("loss", ("loss",), _POSITIVE, -1)
    | REPLY_METRICS
    | _family("length", ("reply",), _POSITIVE)
)
# Lei et al.'s.
SAMPLED_METRICS = (
    _family("bleu_recall bleu_precision bleu_f1", ("samples",))
    | _family("bow_greedy bow_extrema bow_average", ("samples", "vectors"), _COSINE)
    | _family("intra_dist_1 intra_dist_2 inter_dist_1 inter_dist_2", ("samples",))
    | _family("legacy_bleu_recall legacy_bleu_precision legacy_bleu_f1", ("samples",), _POSITIVE)
    | _family("legacy_bow_greedy", ("samples", "vectors"), _COSINE)
)
# Computed only where it is asked for, by these models of huggingface.co at these commits.
RELEVANCE = Metric("relevance", ("reply", "models"), (-4, 4))
RELEVANCE_MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
}
RELEVANCE_TURNS = 3  # the most of a context that it reads
# A latent model's loss once it has seen the response: it can select weights, but not judge arms.
METRICS = ROUND_METRICS | SAMPLED_METRICS | _family("reconstruction", ("loss",), _POSITIVE, -1)
METRICS[RELEVANCE.name] = RELEVANCE


# The start of a metric's name, to what it measures. The first that fits counts.
_MEANINGS = {
    "loss reconstruction": "how surprised the model is by the true replies",
    "bleu": "how far the model's replies use the true replies' phrases",
    "dist intra inter": "how little the model's replies repeat words or phrases",
    "average extrema greedy bow": "how close the model's words are in meaning to the true reply's",
    "coherence": "how close a reply's words are in meaning to those that it answers",
    "entropy": "how unusual the words of the model's replies are",
    "length": "how many words a reply has",
    "legacy": "a score by DialogWAE's recipe, to set beside published tables",
    "relevance": "how well a reply answers its context, as two pretrained models judge",
}


def meaning(name: str) -> str:
    """For a reader who has never met the metric."""
    found = (text for starts, text in _MEANINGS.items() if name.startswith((*starts.split(),)))
    return next(found) if name in METRICS else "your own function of the model's replies"


def relevance_signature(history: int = RELEVANCE_TURNS) -> str:
    """What has to be alike for two scores of `relevance` to compare."""
    models = " and ".join(f"{name}@{commit[:8]}" for name, commit in RELEVANCE_MODELS.items())
    return f"{models}, on up to {min(history, RELEVANCE_TURNS)} turn(s)"


def metric_named(name: str) -> Metric:
    """Any name but ours is of a user's function, which a report knows without importing it."""
    return METRICS.get(name) or Metric(name, bounds=(-math.inf, math.inf))


def metric_key(name: Any) -> Any:
    """What results call a metric: `Dist_2` is `dist_2`, and `mine:questions` is `questions`."""
    if isinstance(name, str) and is_import_path(name):
        return name.rpartition(":")[2]
    return fold_case(name) if str(name).lower() in METRICS else name

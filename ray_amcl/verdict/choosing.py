"""Which of a search's settings stands for its arm: the one-standard-error rule.

The best of several means on validation is often best by noise alone. So the simplest setting wins
whose mean is within one standard error of the best, the error being that of their difference.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import variance
from typing import Any

from ray_amcl.config.metrics import metric_named
from ray_amcl.store.sweep_folder import Entry
from ray_amcl.verdict.runs import Run, sampling_error_of, unlike_on_a_seed


@dataclass(frozen=True, eq=False)
class Setting:
    """The trials that differ in the seed alone."""

    entries: list[Entry]
    runs: list[Run]
    validation: float | None  # the sweep's metric, once every seed of the search has finished

    @property
    def by_seed(self) -> dict[int, Run]:
        return {entry.seed: run for entry, run in zip(self.entries, self.runs, strict=True)}

    @property
    def pruned(self) -> bool:
        return any(run.state == "pruned" for run in self.runs)


def choose(settings: Sequence[Setting], metric: str, search: Mapping[str, Any]) -> Setting | None:
    """`settings` are in the order in which they were tried, and `search` is the manifest's."""
    # On validation, whatever the sweep's split: a choice made on test would bias the verdict.
    sign = metric_named(metric).direction
    merits = {each: sign * each.validation for each in settings if each.validation is not None}
    if not merits:
        return None
    best = max(merits, key=merits.__getitem__)
    return next(
        each
        for each in sorted(merits, key=lambda each: _complexity(each, search))
        if each is best
        or merits[best] - merits[each] <= _standard_error(each, best, metric, search.get("seed"))
    )


def _complexity(setting: Setting, search: Mapping[str, Any]) -> tuple[int, int, list[float]]:
    """Least is simplest. Under `one_seed`, a setting that ran on the other seeds stays chosen."""
    sampled, space = setting.entries[0].sampled, search.get("space", {})
    # A coordinate search starts from the user's own values, so its order of trial breaks the ties.
    places = [
        values.index(sampled[key]) if isinstance(values, list) else sampled[key]
        for key, values in space.items()
        if search["method"] != "walk"
    ]
    return -len(setting.entries), setting.runs[0].added, places


def _standard_error(one: Setting, other: Setting, metric: str, only_seed: int | None) -> float:
    """Of the difference of their means: the seeds' scatter, and the conversations' sampling error.

    A part that cannot be estimated counts as 0, so with neither the best mean wins.
    """
    ours, theirs = one.by_seed, other.by_seed
    seeds = [seed for seed in ours if seed in theirs and only_seed in (None, seed)]
    pairs = [(ours[seed], theirs[seed]) for seed in seeds]
    sides = [{seed: side[seed] for seed in seeds} for side in (ours, theirs)]
    if not pairs or unlike_on_a_seed(sides, "validation", metric):
        return 0.0
    gaps = [a.scores("validation")[metric] - b.scores("validation")[metric] for a, b in pairs]
    scatter = variance(gaps) / len(gaps) if len(gaps) > 1 else 0.0
    sampling = sampling_error_of(pairs, "validation", metric)
    return math.sqrt(scatter + (sampling.variance if sampling else 0.0))

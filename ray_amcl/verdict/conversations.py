"""The sampling error of the held-out conversations, by the jackknife.

Seeds that are tested on the same conversations err together, so more seeds do not average this
error away. The variance of their mean is that of the seeds' own scatter, plus the covariance of two
seeds. The jackknife estimates that covariance by leaving out one conversation at a time, with all
its pairs, since they are not independent. It is zero where no two seeds share a conversation.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ray_amcl.verdict.statistics import SamplingError
from ray_amcl.words.tokeniser import tokenise

_DISTINCT = {"dist_1": 1, "dist_2": 2, "dist_3": 3}

Said = tuple[str, ...]  # a pair's turns


@dataclass(frozen=True)
class Parts:
    """A score that is a ratio, such as nats over tokens, split up by conversation."""

    dialogues: np.ndarray  # [conversations] their numbers, in order
    above: np.ndarray  # [conversations] what the numerator loses without each
    below: np.ndarray  # [conversations] and the denominator
    total: float  # the numerator. For Dist-n it is more than the sum: shared n-grams are never lost

    @property
    def score(self) -> float:
        return float(self.total / self.below.sum())

    def left_out(self) -> np.ndarray:
        """[conversations] The score without each. With nothing to average, it is 0."""
        rest = self.below.sum() - self.below
        return np.divide(self.total - self.above, rest, np.zeros(len(rest)), where=rest > 0)


def parts_of(
    generations: Iterable[Mapping[str, Any]], metric: str, group: str = "scores"
) -> Parts | None:
    """From the lines of a run's generations. None where they do not give the metric."""
    rest = iter(generations)
    if "dialogue" not in (first := next(rest, {})):
        return None
    lines = [first, *rest]
    dialogues, owners = np.unique([line["dialogue"] for line in lines], return_inverse=True)
    if metric in _DISTINCT and all("reply" in line for line in lines):
        return _distinct(dialogues, owners, [line["reply"] for line in lines], _DISTINCT[metric])
    if metric == "loss":
        terms = [(line["nats"], line["tokens"]) for line in lines]
    elif metric in first.get(group, ()):
        values = (line[group][metric] for line in lines)
        terms = [(value or 0, value is not None) for value in values]
    else:
        return None
    above, below = (np.bincount(owners, each) for each in np.array(terms, float).T)
    return Parts(dialogues, above, below, above.sum())


def _distinct(dialogues: np.ndarray, owners: np.ndarray, replies: list[str], n: int) -> Parts:
    distinct: list[set[tuple[str, ...]]] = [set() for _ in dialogues]
    counts = np.zeros(len(dialogues))
    for owner, words in zip(owners, map(tokenise, replies), strict=True):
        ngrams = list(zip(*(words[start:] for start in range(n)), strict=False))
        distinct[owner].update(ngrams)
        counts[owner] += len(ngrams)
    holders = Counter(ngram for each in distinct for ngram in each)
    alone = np.array([sum(holders[ngram] == 1 for ngram in each) for each in distinct], float)
    return Parts(dialogues, alone, counts, len(holders))


def said_in(line: Mapping[str, Any]) -> Said:
    return (*line["context"], line["response"])


def without(
    generations: Iterable[Mapping[str, Any]], pairs: Collection[Said]
) -> Iterator[Mapping[str, Any]]:
    """The lines, less each conversation that has most of its pairs among `pairs`.

    It takes most of them, since unrelated conversations may share one, such as a greeting.
    """
    lines, votes = list(generations), Counter[int]()
    for line in lines:
        votes[line["dialogue"]] += 1 if said_in(line) in pairs else -1
    return (line for line in lines if votes[line["dialogue"]] <= 0)


def matched(sets: Iterable[Iterable[Mapping[str, Any]]]) -> Iterator[list[Hashable]]:
    """Recognise a conversation across held-out sets, each of which numbers its own.

    For each set's lines, it gives a name for each conversation, in order of number. Two of
    different sets get one name if they share a pair that no other conversation of those sets has.
    """
    known: dict[Said, Hashable] = {}
    for index, lines in enumerate(sets):
        pairs: dict[int, list[Said]] = {}
        for line in lines:
            pairs.setdefault(line["dialogue"], []).append(said_in(line))
        holders = Counter(pair for each in pairs.values() for pair in set(each))
        names = []
        for number, each in sorted(pairs.items()):
            telling = [pair for pair in each if holders[pair] == 1]
            names.append(next((known[p] for p in telling if p in known), (index, number)))
            known.update(dict.fromkeys(telling, names[-1]))
        yield names


def sampling_error(
    seeds: Sequence[tuple[Parts, Parts]], names: Sequence[Sequence[Hashable]]
) -> SamplingError:
    """From the arm's and the baseline's parts on each seed.

    `names` has each seed's conversations, equal where two seeds have the same one. Of one seed,
    this is the plain jackknife variance.
    """
    column = {name: at for at, name in enumerate(dict.fromkeys(n for each in names for n in each))}
    # [seeds, conversations] each: how far leaving one out moves the difference, and its size.
    influences, weights = np.zeros((2, len(seeds), len(column)))
    for seed, ((arm, baseline), held) in enumerate(zip(seeds, names, strict=True)):
        at, without = [column[name] for name in held], arm.left_out() - baseline.left_out()
        np.add.at(influences[seed], at, (without - without.mean()) * np.sqrt(1 - 1 / len(held)))
        np.add.at(weights[seed], at, arm.below + baseline.below)

    def across_seeds(values: np.ndarray) -> np.ndarray:
        """[conversations] The mean product of the values of two different seeds."""
        if len(seeds) == 1:
            return values[0] ** 2
        return (values.sum(0) ** 2 - (values**2).sum(0)) / (len(seeds) * (len(seeds) - 1))

    # A conversation's part in the variance goes with its weight squared, so a few long ones leave
    # few degrees of freedom: Satterthwaite's count for a sum of squares of unequal scales.
    scales = np.maximum(across_seeds(weights), 0)
    effective = scales.sum() ** 2 / (scales**2).sum() if scales.any() else 0
    variance = max(float(across_seeds(influences).sum()), 0)
    return SamplingError(min(map(len, names)), variance, max(float(effective) - 1, 1))

"""Is anything in the heap worth adding? The answer of a sweep whose baseline adds nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from scipy.special import ndtri

from ray_amcl.verdict.advice import group_to_use
from ray_amcl.verdict.comparison import Comparison
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.settling import POWER
from ray_amcl.verdict.statistics import ALPHA
from ray_amcl.verdict.sweeps import Group, Sweep

WORTHWHILE = 0.01  # nats: a true reply's tokens become 1% likelier


@dataclass(frozen=True)
class Addition:
    answer: Literal["add", "add nothing", "too few conversations"]
    arm: str  # the one to use, or the most promising
    own: int  # the user's conversations
    conversations: int = 0  # to add
    trial: str | None = None  # whose choice they are
    method: str | None = None  # by which they were chosen
    gain: float | None = None  # the arm's, in nats
    own_to_tell: int | None = None  # the user's conversations that it would take


def what_to_add(sweep: Sweep, comparisons: Sequence[Comparison]) -> Addition | None:
    """None for any other sweep, and until this one has its verdict."""
    rulings = [each.ruling for each in comparisons]
    baselines = {each.baseline for each in comparisons}
    if sweep.metric != "loss" or len(baselines) != 1 or sweep.count("unfinished"):
        return None
    if not all(each and each.estimate.interval and not each.withheld for each in rulings):
        return None
    if not (baseline := baselines.pop()) or _first(baseline).settings.get("train.amount") != 0:
        return None
    if not all(_first(each.group).settings.get("train.amount") is not None for each in comparisons):
        return None
    own = sum(_first(baseline).inputs["audit"]["dialogues"].values())
    adding = [each for each in comparisons if chosen_by(_first(each.group))]
    used = group_to_use(sweep, comparisons)
    if winner := next((each for each in adding if each.group is used), None):
        run = _first(used)
        count, method = chosen_by(run), run.settings["selection.method"]
        return Addition("add", used.name, own, count, run.folder.path.name, method, _gain(winner))
    hopeful = [each for each in adding if _gain(each) + _margin(each) > WORTHWHILE]
    if not hopeful:
        return Addition("add nothing", baseline.name, own)
    lead = max(hopeful, key=_gain)
    undecided = Addition("too few conversations", lead.group.name, own, gain=_gain(lead))
    return replace(undecided, own_to_tell=_own_to_tell(lead, own))


def chosen_by(run: Run) -> int:
    return len(run.inputs["audit"].get("chosen") or ())


def _own_to_tell(comparison: Comparison, own: int) -> int:
    """To show the gain four times in five, or else to rule out a worthwhile one.

    It takes the whole error to fall with the root of the conversations. Where the seeds hold out
    different ones, their luck cannot be told from that of training.
    """
    size = max(_gain(comparison), WORTHWHILE - _gain(comparison))
    with_power = _margin(comparison) * (1 + ndtri(POWER) / ndtri(1 - ALPHA / 2))
    # An interval may exclude zero where the verdict, which is corrected, does not.
    return math.ceil(own * max(with_power / size, math.sqrt(2)) ** 2)


def _first(group: Group) -> Run:
    """That of the first seed, on which a search chose."""
    return next(iter(group.finished.values()))


def _gain(comparison: Comparison) -> float:
    assert comparison.ruling
    return -(comparison.ruling.estimate.difference or 0)


def _margin(comparison: Comparison) -> float:
    assert comparison.ruling and comparison.ruling.estimate.interval
    low, high = comparison.ruling.estimate.interval
    return (high - low) / 2

"""What to do next: which arm to use, what to add from the heap, and which sources to keep.

The pages, verdict.json and `export` all ask here, so they cannot disagree.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Literal

from ray_amcl.config.data import OWN
from ray_amcl.config.metrics import metric_named
from ray_amcl.errors import UserError
from ray_amcl.verdict.comparison import Comparison, best_first, compare
from ray_amcl.verdict.runs import unlike_on_a_seed
from ray_amcl.verdict.settling import growth_to_settle
from ray_amcl.verdict.sweeps import Group, Sweep
from ray_amcl.verdict.worth import Standing, Worth, has_advice, worth_of_pools

# The smallest gain worth having, in nats: a true reply's tokens become 1% likelier. It is a
# judgement. A lower one would need more conversations before "add nothing" could be said.
WORTHWHILE = 0.01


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


class Advice:
    def __init__(self, sweep: Sweep, comparisons: Sequence[Comparison] | None = None) -> None:
        self.sweep = sweep
        self.comparisons = compare(sweep) if comparisons is None else comparisons

    @cached_property
    def picks(self) -> list[Group]:
        """For each cell of the grid, the arm that beat its baseline by most, or else the baseline.

        An arm that fails a check is passed over. A cell is left out until that one has a result.
        """
        sweep = self.sweep
        winners = [each for each in best_first(sweep, self.comparisons) if each.wins]
        picks = (
            next((each.group for each in winners if each.baseline is group), group)
            for group in sweep.groups
            if group is sweep.baseline_of(group)
        )
        return [group for group in picks if group.finished]

    @cached_property
    def use(self) -> Group | None:
        """The best of the `picks` on validation, or where they do not compare, the first winner."""
        sweep, picks = self.sweep, [group for group in self.picks if not group.failed] or self.picks
        sides = [group.finished for group in picks]
        if len(picks) < 2 or unlike_on_a_seed(sides, "validation", sweep.metric):
            return min(picks, key=lambda group: group is sweep.baseline_of(group), default=None)
        sign = metric_named(sweep.metric).direction
        return max(picks, key=lambda group: sign * fmean(group.values("validation", sweep.metric)))

    def require_use(self) -> Group:
        if self.use is None:
            what = f"its baseline, {self.sweep.baseline}," if self.sweep.count("finished") else "it"
            raise UserError(
                f"{self.sweep.folder.path} has no arm to use: no trial of {what} has finished. "
                "Repeat the sweep's command to finish it."
            )
        return self.use

    @cached_property
    def addition(self) -> Addition | None:
        """Is anything in the heap worth adding? None unless the sweep asks that, and has ended."""
        if not (baseline := self._baseline_that_adds_nothing()):
            return None
        own = sum(baseline.first.inputs["audit"]["dialogues"].values())
        adding = [each for each in self.comparisons if each.group.first_to_add.added]
        if winner := next((each for each in adding if each.group is self.use), None):
            run, arm = winner.group.first_to_add, winner.group.name
            trial, method = run.folder.path.name, run.settings["selection.method"]
            return Addition("add", arm, own, run.added, trial, method, _gain(winner))
        # An equivalence test: "add nothing" takes intervals that all rule out a worthwhile gain.
        sound = (each for each in adding if not each.fails)
        hopeful = [each for each in sound if _gain(each) + _margin(each) > WORTHWHILE]
        if not hopeful:
            return Addition("add nothing", baseline.name, own)
        gain = _gain(lead := max(hopeful, key=_gain))
        # Either way of settling it will do: to show the gain, or to rule out a worthwhile one.
        needed = math.ceil(own * growth_to_settle(_margin(lead), max(gain, WORTHWHILE - gain)))
        name = lead.group.name
        return Addition("too few conversations", name, own, gain=gain, own_to_tell=needed)

    def _baseline_that_adds_nothing(self) -> Group | None:
        """If the sweep compares it on the loss with arms that add, and each has its interval."""
        rulings = [each.ruling for each in self.comparisons]
        baselines = {each.baseline for each in self.comparisons}
        if self.sweep.metric != "loss" or len(baselines) != 1 or self.sweep.count("unfinished"):
            return None
        if not all(each and each.estimate.interval and not each.withheld for each in rulings):
            return None
        if not (baseline := baselines.pop()) or baseline.first.settings.get("train.amount") != 0:
            return None
        runs = [each.group.first for each in self.comparisons]
        return baseline if all(run.settings.get("selection.method") for run in runs) else None

    @cached_property
    def mixer(self) -> Group | None:
        """The group whose policy ranks the sources.

        It is the one that leaves out the fewest sources, with ties going to the one to use.
        """
        able = [group for group in self.sweep.baseline_first if has_advice(group.runs)]
        return min(able, key=lambda each: (len(_left_out(each)), each != self.use), default=None)

    @cached_property
    def sources(self) -> dict[str, Worth]:
        """The `mixer`'s ranking, overruled wherever an arm without the source got a verdict."""
        if self.mixer is None:
            return {}
        tested: dict[str, Standing] = {}
        for each in (each for each in self.comparisons if each.wins or each.outcome == "worse"):
            assert each.baseline
            missing = _left_out(each.group) - _left_out(each.baseline)
            if each.group is self.use:
                tested |= dict.fromkeys(missing, "drop")
            elif len(missing) == 1:
                is_needed = each.outcome == "worse"
                tested.setdefault(missing.pop(), "keep" if is_needed else "little use")
        return {
            name: replace(worth, advice=tested[name], tested=True) if name in tested else worth
            for name, worth in worth_of_pools(self.mixer.runs).items()
        }


def _left_out(group: Group) -> set[str]:
    """The sources that a group with a result never trains on."""
    inputs = group.first.inputs
    if list(inputs["pools"]) == [OWN]:
        return set(inputs["audit"].get("sources", ())) - {OWN}
    return set(inputs["curriculum"].get("without", ()))


def _gain(comparison: Comparison) -> float:
    assert comparison.ruling
    return -(comparison.ruling.estimate.difference or 0)


def _margin(comparison: Comparison) -> float:
    assert comparison.ruling and comparison.ruling.estimate.interval
    low, high = comparison.ruling.estimate.interval
    return (high - low) / 2

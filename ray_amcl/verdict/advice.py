"""What to do next: which arm to use, and which sources to keep. Pages and exports both ask here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from ray_amcl.config.data import OWN
from ray_amcl.config.metrics import metric_named
from ray_amcl.errors import UserError
from ray_amcl.verdict.comparison import Comparison, best_first, compare
from ray_amcl.verdict.runs import Run, unlike_on_a_seed
from ray_amcl.verdict.sweeps import Group, Sweep

FAVOURED, SHUNNED = 1.2, 0.7  # of `Worth.favour`
DOUBTED = 0.5  # of a pool's doubt that its replies answer their contexts

Advice = Literal["keep", "neutral", "little use", "drop"]


@dataclass(frozen=True)
class Worth:
    """Of a source or a band. What moves with the seed is a mean over the seeds."""

    pairs: int
    size: float  # its share of the pairs
    drawn: float  # the steered draws that it gave
    share: float  # of the steered draws
    of_training: float  # its steered draws over all the draws, those of the other stages too
    favour: float  # the policy's weight on it, over its size
    fit: float  # 0.5 where replies have nothing to do with their contexts
    advice: Advice
    tested: bool = False  # the advice comes from an arm that did without it


def worth_of_pools(runs: Sequence[Run]) -> dict[str, Worth]:
    """From the runs of one setting, most favoured first. Empty where they have no pools.

    Only a policy that probed the pools has an opinion of them. Under any other, a pool is
    `neutral` unless its replies do not fit their contexts.
    """
    runs = [run for run in runs if run.state == "finished" and run.inputs["pools"]]
    if not runs:
        return {}
    pools = runs[0].inputs["pools"]
    drawn = {name: fmean(run.draws["pools"][name]["drawn"] for run in runs) for name in pools}
    pairs, draws = sum(each["pairs"] for each in pools.values()), sum(drawn.values()) or 1
    trained = fmean(run.result["steps"] * run.settings["train.batch_size"] for run in runs)
    # What the policy asked for, since the limit on passes may have sent draws elsewhere.
    asked = [line["mixture"] for run in runs for line in run.probed_rounds]
    worths = {}
    for name, pool in pools.items():
        size, share = pool["pairs"] / pairs, drawn[name] / draws
        favour = (fmean(mixture[name] for mixture in asked) if asked else share) / size
        advice: Advice = "neutral"
        if len(pools) > 1 and pool["doubt"] > DOUBTED:
            advice = "drop"
        elif asked and not SHUNNED <= favour <= FAVOURED:
            advice = "keep" if favour > FAVOURED else "little use"
        shares = (size, drawn[name], share, drawn[name] / trained)
        worths[name] = Worth(pool["pairs"], *shares, favour, pool["fit"], advice)
    return dict(sorted(worths.items(), key=lambda item: -item[1].favour))


def has_advice(runs: Sequence[Run]) -> bool:
    """Whether these runs of one setting have anything to say of their pools."""
    worths = worth_of_pools(runs).values()
    probed = len(worths) > 1 and any(run.probed_rounds for run in runs)
    return probed or any(each.advice == "drop" for each in worths)


def adviser(sweep: Sweep, comparisons: Sequence[Comparison]) -> Group | None:
    """The group that a sweep's advice on its sources is read from: one that leaves out the
    fewest, and of those the one to use if it can."""
    able = [group for group in sweep.baseline_first if has_advice(group.runs)]
    used = group_to_use(sweep, comparisons) if picks_by_cell(sweep, comparisons) else None
    return min(able, key=lambda group: (len(_left_out(group)), group is not used), default=None)


def worth_in_sweep(
    sweep: Sweep, comparisons: Sequence[Comparison] | None = None
) -> dict[str, Worth]:
    """As the sweep's report has it: where the verdict tested a source, it overrules the policy."""
    comparisons = compare(sweep) if comparisons is None else comparisons
    if (group := adviser(sweep, comparisons)) is None:
        return {}
    worths = worth_of_pools(group.runs)
    tested: dict[str, Advice] = {}
    ruled = [each for each in comparisons if each.outcome in ("better", "worse")]
    for each in ruled:
        assert each.baseline
        missing = _left_out(each.group) - _left_out(each.baseline)
        if each.group is group_to_use(sweep, comparisons):
            tested |= dict.fromkeys(missing, "drop")
        elif len(missing) == 1:
            tested.setdefault(missing.pop(), "keep" if each.outcome == "worse" else "little use")
    return {
        name: replace(worth, advice=tested[name], tested=True) if name in tested else worth
        for name, worth in worths.items()
    }


def _left_out(group: Group) -> set[str]:
    """The sources that a group with a result never trains on."""
    inputs = next(iter(group.finished.values())).inputs
    if list(inputs["pools"]) == [OWN]:
        return set(inputs["audit"].get("sources", ())) - {OWN}
    return set(inputs["curriculum"].get("without", ()))


def group_to_use(sweep: Sweep, comparisons: Sequence[Comparison] | None = None) -> Group:
    """The baseline, unless an arm is `better`. In a grid, the best such cell on validation."""
    picks = picks_by_cell(sweep, compare(sweep) if comparisons is None else comparisons)
    if not picks:
        what = f"its baseline, {sweep.baseline}," if sweep.count("finished") else "it"
        raise UserError(
            f"{sweep.folder.path} has no arm to use: no trial of {what} has finished. "
            "Repeat the sweep's command to finish it."
        )
    picks = [group for group in picks if not group.failed] or picks
    sides = [group.finished for group in picks]
    if len(picks) == 1 or unlike_on_a_seed(sides, "validation", sweep.metric):
        return min(picks, key=lambda group: group is sweep.baseline_of(group))
    sign = metric_named(sweep.metric).direction
    return max(picks, key=lambda group: sign * fmean(group.values("validation", sweep.metric)))


def picks_by_cell(sweep: Sweep, comparisons: Sequence[Comparison]) -> list[Group]:
    """For each baseline, the arm that beat it by most, or else itself if it has a result."""
    winners = [each for each in best_first(sweep, comparisons) if each.outcome == "better"]
    picks = (
        next((each.group for each in winners if each.baseline is group), group)
        for group in sweep.groups
        if group is sweep.baseline_of(group)
    )
    return [group for group in picks if group.finished]

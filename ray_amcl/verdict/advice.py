"""What to do next: which arm to use, and which sources to keep. Pages and exports both ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from ray_amcl.config.metrics import metric_named
from ray_amcl.errors import UserError
from ray_amcl.verdict.comparison import Comparison, best_first, compare
from ray_amcl.verdict.runs import Run, unlike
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
    favour: float  # the policy's weight on it, over its size
    fit: float  # 0.5 where replies have nothing to do with their contexts
    advice: Advice


def worth_of_pools(runs: Sequence[Run]) -> dict[str, Worth]:
    """From the runs of one setting, most favoured first. Empty where they have no pools.

    Only a policy that probed the pools has an opinion of them. Under any other, a pool is
    `neutral` unless its replies do not fit their contexts.
    """
    runs = [run for run in runs if run.state == "finished" and run.inputs.get("pools")]
    if not runs:
        return {}
    pools = runs[0].inputs["pools"]
    drawn = {name: fmean(run.draws["pools"][name]["drawn"] for run in runs) for name in pools}
    pairs, draws = sum(each["pairs"] for each in pools.values()), sum(drawn.values()) or 1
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
        worths[name] = Worth(pool["pairs"], size, drawn[name], share, favour, pool["fit"], advice)
    return dict(sorted(worths.items(), key=lambda item: -item[1].favour))


def group_to_use(sweep: Sweep, comparisons: Sequence[Comparison] | None = None) -> Group:
    """The baseline, unless an arm is `better`. In a grid, the best such cell on validation."""
    picks = picks_by_cell(sweep, compare(sweep) if comparisons is None else comparisons)
    if not picks:
        what = f"its baseline, {sweep.baseline}" if sweep.count("finished") else "it"
        raise UserError(
            f"{sweep.folder.path} has no arm to use: no trial of {what} has finished. "
            "Repeat the sweep's command to finish it."
        )
    runs = [run for group in picks for run in group.finished.values()]
    if len(picks) == 1 or unlike(runs, "validation", sweep.metric):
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

"""What the runs of one setting made of each source or band."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from ray_amcl.verdict.runs import Run

# Bounds on `Worth.favour`, between which a pool is `neutral`. They were not measured, and only word
# the ranking: narrower ones would pass more of the policy's noise off as advice.
FAVOURED, SHUNNED = 1.2, 0.7
MISMATCHED = 0.5  # of the full mismatch penalty: nearer to random replies than to sound ones

Standing = Literal["keep", "neutral", "little use", "drop"]


@dataclass(frozen=True)
class Worth:
    """Of a source or a band. What moves with the seed is a mean over the seeds."""

    pairs: int
    size: float  # its share of the pairs
    drawn: float  # the pairs that the policy drew from it
    share: float  # of all that the policy drew
    of_training: float  # `drawn` over all the run's draws, those of the closing stage too
    favour: float  # the policy's weight on it, over its size
    fit: float  # 0.5 where replies have nothing to do with their contexts
    advice: Standing
    tested: bool = False  # the advice comes from an arm that did without it


def worth_of_pools(runs: Sequence[Run]) -> dict[str, Worth]:
    """Most favoured first, and empty where the runs have no pools.

    Only a policy that probed the pools has an opinion of them. Under any other, a pool is
    `neutral` unless its replies do not fit their contexts.
    """
    runs = [run for run in runs if run.state == "finished" and run.inputs["pools"]]
    runs = [run for run in runs if not run.is_single_pass]  # which `taking.py` describes
    # Seeds that rotate make their own selections, so a source may be in only some of them.
    names = dict.fromkeys(name for run in runs for name in run.inputs["pools"])
    worths = {name: _worth(name, runs) for name in names}
    return dict(sorted(worths.items(), key=lambda item: -item[1].favour))


def _worth(name: str, runs: Sequence[Run]) -> Worth:
    """Shares count every run, so that they add up to 1. The rest count those that have the pool."""
    having = [run for run in runs if name in run.inputs["pools"]]
    pairs, fit, penalty = (
        fmean(run.inputs["pools"][name][key] for run in having) for key in ("pairs", "fit", "doubt")
    )
    drawn = fmean(run.draws["pools"][name]["drawn"] for run in having)
    trained = sum(run.result["steps"] * run.settings["train.batch_size"] for run in runs)

    def share_of(key: str, among: Sequence[Run]) -> float:
        records = [(run.inputs if key == "pairs" else run.draws)["pools"] for run in among]
        total = sum(pool[key] for pools in records for pool in pools.values())
        return sum(pools[name][key] for pools in records if name in pools) / (total or 1)

    # What the policy asked for, since the limit on passes may have sent draws elsewhere.
    asked = [line["mixture"][name] for run in having for line in run.probed_rounds]
    favour = (fmean(asked) if asked else share_of("drawn", having)) / share_of("pairs", having)
    advice: Standing = "neutral"
    if penalty > MISMATCHED and any(len(run.inputs["pools"]) > 1 for run in having):
        advice = "drop"
    elif asked and not SHUNNED <= favour <= FAVOURED:
        advice = "keep" if favour > FAVOURED else "little use"
    size, share = share_of("pairs", runs), share_of("drawn", runs)
    of_training = drawn * len(having) / trained
    return Worth(round(pairs), size, drawn, share, of_training, favour, fit, advice)


def has_advice(runs: Sequence[Run]) -> bool:
    """Whether these runs of one setting have anything to say of their pools."""
    worths = worth_of_pools(runs).values()
    probed = len(worths) > 1 and any(run.probed_rounds for run in runs)
    return probed or any(each.advice == "drop" for each in worths)

"""A warning that a policy which learns has drawn much as `random` would."""

from collections.abc import Mapping, Sequence

import numpy as np

from ray_amcl.report.formatting import counted, listing
from ray_amcl.verdict.runs import Run

BARELY = 0.05  # of a run's draws: three batches in a round of 60
FIXED_MIXTURES = ("none", "random", "fixed")


def even_mixture_notes(arms: Mapping[str, Sequence[Run]]) -> list[str]:
    """One note, for the arms that barely left the even mixture on any of their seeds."""
    learners = {name: runs for name, runs in arms.items() if runs and all(map(_chooses, runs))}
    moved = {name: max(map(share_moved, runs)) for name, runs in learners.items()}
    if not (still := [name for name in moved if moved[name] < BARELY]):
        return []
    names = listing([f"“{name}”" for name in still])
    most = max(0.001, *(moved[name] for name in still))
    rounds = max(len(run.rounds) for name in still for run in arms[name])
    return [
        f"The policy of {names} barely left the even mixture: in {counted(rounds, 'round')}, it "
        f"moved at most {most:.1%} of its draws. The result is in effect that of a random policy. "
        "More rounds, or a higher curriculum.learning_rate, would let it move further."
    ]


def share_moved(run: Run) -> float:
    """The total variation distance from the even mixture, over the batches that were steered."""
    shares = np.array([[line["mixture"][name] for name in run.curricula] for line in run.rounds])
    gaps = np.abs(shares - shares.mean(1, keepdims=True))  # [rounds, curricula]
    return float(gaps.sum() / 2 / (shares.sum() or 1))


def _chooses(run: Run) -> bool:
    """Among curricula. Sources and bands start at their sizes, and have tables of their own."""
    learns = bool(run.rounds) and run.inputs["curriculum"]["policy"] not in FIXED_MIXTURES
    return learns and not run.inputs.get("pools") and len(run.curricula) > 1

"""How soon a group comes to its baseline's loss."""

from bisect import bisect_right
from dataclasses import dataclass
from statistics import fmean

from ray_amcl.verdict.runs import Run, unlike
from ray_amcl.verdict.sweeps import Group


@dataclass(frozen=True)
class Speed:
    """The means are over the seeds that `reached` the loss."""

    seeds: int
    reached: int
    steps: float | None = None
    seconds: float | None = None
    seconds_with_scoring: float | None = None


def speed(group: Group, baseline: Group) -> Speed | None:
    """Each run is timed to the final loss of the baseline's on its seed, if losses compare."""
    targets = baseline.finished
    pairs = [(run, targets[seed]) for seed, run in group.finished.items() if seed in targets]
    if not pairs or any(unlike(pair, "validation", "loss") for pair in pairs):
        return None
    if any(a.inputs.get("round_pairs") != b.inputs.get("round_pairs") for a, b in pairs):
        return None
    arrivals = [(run, at) for run, target in pairs if (at := _arrival(run, target)) is not None]
    if not arrivals:
        return Speed(len(pairs), 0)
    seconds = fmean(run.seconds[index] for run, index in arrivals)
    steps = fmean(run.rounds[index]["step"] for run, index in arrivals)
    scoring = fmean(run.inputs["scoring_seconds"] for run, _ in arrivals)
    return Speed(len(pairs), len(arrivals), steps, seconds, seconds + scoring)


def at_equal_time(group: Group, baseline: Group) -> float | None:
    """Its best validation loss by the time that the baseline ended, less the baseline's best."""
    differences = []
    for seed, run in group.finished.items():
        if other := baseline.finished.get(seed):
            ours, theirs = ([*each.curve("metrics", "loss").values()] for each in (run, other))
            in_time = bisect_right(run.seconds, other.seconds[-1])
            differences.append(min(ours[: max(in_time, 1)]) - min(theirs))
    return fmean(differences) if differences else None


def _arrival(run: Run, target: Run) -> int | None:
    """The first round of its last phase with the target's final loss."""
    loss = target.rounds[-1]["metrics"]["loss"]
    reached = (line for line in run.last_phase if line["metrics"]["loss"] <= loss)
    return next(map(run.rounds.index, reached), None)

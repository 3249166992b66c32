"""Checkpoints, saved policies, a run's counts of its pairs, and a `CurriculumSampler`'s state."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.store.formats import FORMAT, check_version
from ray_amcl.store.migrations.records import finished_in_format_1, round_line

State = dict[str, Any]
Load = Callable[[Path], State]

log = logging.getLogger(__name__)


def saved_state(state: State, path: Path, load: Load) -> State:
    """Any `.pt` file's. They are told apart by their keys, since a policy may have any name."""
    version = state["format"]
    if version == FORMAT:
        return state
    if "trainer" in state:
        state = _checkpoint(state, path, load)
    elif "learnt" in state and version < 3:
        state = {"agreement": False} | state
    return state | {"format": FORMAT}


def _checkpoint(state: State, path: Path, load: Load) -> State:
    if state["format"] == 1:
        sampler, environment = state["trainer"]["sampler"], state["environment"]
        best = load(path.with_name("best.pt")) if state["best"]["round"] else {}
        state = state | {
            "trainer": state["trainer"] | {"sampler": _sampler(sampler)},
            "scheduler": _scheduler(environment | {"policy": state["policy"]}, _progress(sampler)),
            "best": state["best"] | best,
        }
    trainer, rounds = {"average": []} | state["trainer"], [*map(round_line, state["rounds"])]
    added: State = {"validations": [], "probe_seconds": 0.0, "untrained": {}}
    return added | state | {"trainer": trainer, "rounds": rounds}


def can_be_replayed(checkpoint: State) -> bool:
    """A run that began in format 1 lacks the validations of its first rounds."""
    return len(checkpoint["validations"]) == len(checkpoint["rounds"])


def pair_counts(run: Path, load: Load) -> dict[str, np.ndarray] | None:
    """In place of pairs.pt, for a run that has the counts in its last checkpoint alone."""
    for path in sorted(run.glob("checkpoints/step-*.pt"))[-1:] if finished_in_format_1(run) else ():
        seen = np.frombuffer(load(path)["trainer"]["sampler"]["seen"], np.int64)
        return {"seen": seen, "favour": seen}
    return None


def pair_hashes(run: Path) -> np.ndarray | None:
    """In place of those in pairs.pt, for a run that kept none."""
    if not finished_in_format_1(run):
        return None
    log.warning("%s is too old to tell whether it was trained on these pairs.", run)
    return np.zeros(0, np.int64)


def loop_state(state: State, begin: int) -> State:
    """A `CurriculumSampler`'s, of which the first `begin` batches were no curriculum's."""
    version = check_version(state, Path("The sampler's state"))["format"]
    if version == FORMAT:
        return state
    if version < 2:
        state = _loop_of_format_1(state, begin)
    if version < 3:
        # It kept one digest of its scores and sources, so only the very same can be recognised.
        added: State = {"sources": None, "sorted_by": {}}
        state = state | added | {"settings": {"closing": 0} | state["settings"]}
    return state | {"format": FORMAT}


def _loop_of_format_1(state: State, begin: int) -> State:
    old = state["scheduler"]
    step, one_hot = old["status"]["step"], np.eye(len(old["status"]["progress"]), dtype=int)
    waiting = [
        ((one_hot[pool] * (place >= begin)).tolist(), batch)
        for place, (pool, batch) in enumerate(state["waiting"], step)
    ]
    ahead = sum((np.array(drawn) for drawn, _ in waiting), 0 * one_hot[0])
    scheduler = _scheduler(old, (_progress(state["sampler"]) - ahead).tolist())
    scheduler["decisions"] = [
        {"seen": seen, "batches": sum(drawn), "drawn": drawn}
        for seen, drawn in zip(old["observations"], old["drawn"], strict=True)
    ]
    drawn = np.sum(old["drawn"], 0)
    first = step - int(drawn.sum())
    # Which curricula gave the round's batches from `begin` on is known only if that is all of them.
    drawn *= first >= begin
    scheduler["round"] = [first, drawn.astype(float).tolist(), drawn.tolist()]
    new = {"sampler": _sampler(state["sampler"]), "scheduler": scheduler, "waiting": waiting}
    return state | new | {"losses": old["losses"]}


def _progress(sampler: State) -> list[int]:
    return sampler["paced" if "paced" in sampler else "progress"]


def _sampler(old: State) -> State:
    steps, steered = sum(old["progress"]), _progress(old)
    size = int(np.frombuffer(old["seen"], np.int64).sum()) // max(steps, 1)
    taken = {"opening": [(steps - sum(steered)) * size], "steered": [n * size for n in steered]}
    return old | {"taken": taken}


def _scheduler(old: State, progress: list[int]) -> State:
    return old | {
        "status": old["status"] | {"progress": progress},
        "decisions": [],
        "probes": [],
        "values": [0.0] * len(progress),
        "round": [old["status"]["step"], [0.0] * len(progress), [0] * len(progress)],
        "scores": old["reward"]["scores"][-2:],
    }

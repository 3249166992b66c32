"""State that format 1 stored, in today's shape. The other files of format 1 need no change."""

from typing import Any

import numpy as np

State = dict[str, Any]


def run_checkpoint(state: State, best_weights: State | None) -> State:
    """`best_weights` is the run's best.pt, which format 1 kept apart from its checkpoints."""
    sampler, environment = state["trainer"]["sampler"], state["environment"]
    return state | {
        "trainer": state["trainer"] | {"sampler": _sampler(sampler)},
        "scheduler": _scheduler(environment | {"policy": state["policy"]}, _progress(sampler)),
        "best": state["best"] | (best_weights or {}),
    }


def loop_state(state: State, begin: int) -> State:
    """A `CurriculumSampler`'s, of which the first `begin` batches were no curriculum's."""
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

"""Another run's rounds, played to this run's scheduler as if they were being trained."""

from typing import Any

import numpy as np

from ray_amcl.curriculum.status import Status, Validation
from ray_amcl.curriculum.timeline import SHUFFLED


class Replay:
    """A trainer's `train` and `validate`, from the checkpoint of a run with the same batches."""

    def __init__(self, state: dict[str, Any], names: list[str], admitted: dict[str, float]) -> None:
        """`admitted` is for this run's curricula while they have not begun."""
        self._rounds = list(zip(state["rounds"], state["validations"], strict=True))
        self._names, self._admitted = names, admitted
        self._last, self._step = Status(**state["scheduler"]["status"]), 0
        self._progress = np.zeros(len(names), int)

    def train(self, mixture: np.ndarray, batches: int) -> Status:
        """Only the last round's losses are known, and no policy that learns sees the others."""
        self._step, line = self._step + batches, self._rounds[0][0]
        drawn = [line["drawn"].get(name, 0) * (self._step == line["step"]) for name in self._names]
        self._progress = self._progress + drawn
        return self._last._replace(step=self._step, progress=self._progress.tolist(), drawn=drawn)

    def validate(self) -> Validation:
        line, saved = self._rounds.pop(0)
        details = dict(saved["details"])
        if line["drawn"].get(SHUFFLED) == sum(line["drawn"].values()):
            details["admitted"] = self._admitted
        return Validation(**saved | {"details": details})

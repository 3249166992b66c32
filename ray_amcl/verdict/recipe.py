"""What a sweep found for the arm to use, as settings that need no validation to repeat it."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from ray_amcl.config.data import OWN
from ray_amcl.config.layers import Layer
from ray_amcl.errors import UserError
from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.taking import offered_to


@dataclass(frozen=True)
class Recipe:
    arm: str
    trial: Run  # whose settings and choice stand for the arm, as they do in `export`
    seeds: Sequence[Run]
    dropped: Collection[str]  # the sources and bands that the verdict says to drop

    @classmethod
    def of(cls, advice: Advice) -> "Recipe":
        sweep, group = advice.sweep, advice.require_use()
        if waiting := sweep.count("unfinished"):
            raise UserError(
                f"{sweep.folder.path} has {waiting:,} unfinished trial(s), so its verdict may "
                "still change. Repeat the sweep's command to finish it."
            )
        dropped = [name for name, each in advice.sources.items() if each.advice == "drop"]
        return cls(group.name, group.first_to_add, [*group.finished.values()], dropped)

    @property
    def steps(self) -> int:
        """After which the median seed's weights were best. At 0, the model was best as it came."""
        return math.ceil(median(run.result["selected_step"] for run in self.seeds))

    @property
    def passes(self) -> int:
        """Over the own conversations at the end, up to the median seed's best weights."""
        passes = math.ceil(
            median(run.own_passes[run.result["selected_step"]] for run in self.seeds)
        )
        return max(passes, 1) if self.trial.is_single_pass else passes

    def changes(self) -> Layer:
        """To the trial's settings, by dotted key."""
        if not self.steps:
            raise UserError(
                "There is nothing to train: no pass over your conversations improved the model."
            )
        settings, inputs = self.trial.settings, self.trial.inputs
        changes: Layer = {"data.held_out": 0, "data.share": 1}
        changes |= {"train.select": None, "train.patience": None}
        changes |= self._length() | self._policy()
        if inputs["duration"]:
            changes["curriculum.duration"] = inputs["duration"]
        if not settings.get("selection.method"):
            return changes
        # Choosing again, by all the own conversations, would add some that were never tested.
        changes |= {"train.amount": None, "curriculum.without": []}
        if self.trial.added:
            return changes | {"selection.taken_by": str(self.trial.folder.path)}
        return changes | {"data.sources": None, "data.only": None}

    def _length(self) -> Layer:
        if self.trial.is_single_pass:
            return {"train.own_epochs": self.passes, "curriculum.closing": self.passes}
        closing = {"curriculum.closing": min(self.passes, self._curriculum["closing"])}
        if epochs := self.trial.settings.get("train.epochs"):
            return closing | {"train.epochs": epochs * self.steps / self.trial.inputs["steps"]}
        return closing | {"train.steps": self.steps}

    def _policy(self) -> Layer:
        """One that learns has nothing to learn from, so what it drew takes its place."""
        trial, mixture = self.trial, dict[str, float]()
        settled = {"curriculum.policy_from": None, "curriculum.frozen": False}
        if trial.is_single_pass and trial.settings.get("selection.method"):
            return settled | {"curriculum.policy": "none"}
        if self._curriculum["policy"] in ("none", "random", "fixed"):
            return {}
        if offered := offered_to(trial):
            mixture = {name: 1 for name, each in offered.items() if each.taken > 0.5} or {OWN: 1}
        else:
            drawn = Counter[str]()
            for run in self.seeds:
                drawn.update({name: each["drawn"] for name, each in run.draws["pools"].items()})
            kept = [name for name in trial.draws["pools"] if name not in self.dropped]
            mixture = {name: drawn[name] / drawn.total() for name in kept if drawn[name]}
        return settled | {"curriculum.policy": "fixed", "curriculum.mixture": mixture}

    @property
    def _curriculum(self) -> dict[str, Any]:
        return self.trial.inputs["curriculum"]

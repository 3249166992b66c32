"""A run as a report sees it, finished or not. Each file is read once, when first needed."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import Any

from ray_amcl.config.data import OWN
from ray_amcl.config.layers import flatten
from ray_amcl.config.metrics import ROUND_METRICS, SAMPLED_METRICS, metric_named
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.verdict.conversations import (
    Parts,
    Said,
    matched,
    parts_of,
    said_in,
    sampling_error,
    without,
)
from ray_amcl.verdict.statistics import SamplingError

EXAMPLES = 8
EXAMPLES_AMONG = 400  # the first lines of the replies; a large sweep has millions in all

# For each need of a metric, the parts of two runs' signatures that must agree, and their names.
_ALIKE = {
    "loss": {"loss": "units of loss", "vocabulary": "vocabularies"},
    "vectors": {"vectors": "word vectors"},
    "frequencies": {"frequencies": "frequencies of the training words"},
    "models": {"relevance": "models or the turns that they read"},
}


class Run:
    def __init__(self, folder: RunFolder) -> None:
        folder.require_whole("rounds", "generations")
        self.folder = folder
        self.state = folder.state  # once: a sweep may be going on while it is reported
        self._parts: dict[tuple[str, str, str], Parts | None] = {}
        self._chosen_on: frozenset[Said] = frozenset()

    @cached_property
    def result(self) -> dict[str, Any]:
        return (self.folder.read("result") or {}) if self.state == "finished" else {}

    @cached_property
    def inputs(self) -> dict[str, Any]:
        return self.folder.read("inputs") or {}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """By dotted key."""
        return flatten(self.inputs.get("config") or self.folder.settings())

    @cached_property
    def rounds(self) -> list[dict[str, Any]]:
        return self.folder.rounds()

    @property
    def probed_rounds(self) -> list[dict[str, Any]]:
        """Those in which each pool's gradient was measured against the target's."""
        return [line for line in self.rounds if line.get("agreement")]

    @cached_property
    def draws(self) -> dict[str, Any]:
        return self.folder.read("draws") or {}

    @cached_property
    def seconds(self) -> list[float]:
        """Spent by the end of each round."""
        return (self.folder.read("timing") or {}).get("rounds", [])

    @property
    def signature(self) -> dict[str, str]:
        return self.result.get("signature") or self.inputs.get("signature", {})

    @property
    def cause(self) -> str:
        """Why there is no result."""
        if self.state == "failed":
            return (self.folder.read("failure") or {}).get("cause", "")
        if self.state == "pruned":
            return f"Stopped early at step {(self.folder.read('pruned') or {}).get('step')}."
        if self.state == "unfinished":
            return f"At step {self.rounds[-1]['step']:,}." if self.rounds else "Not started."
        return ""

    @property
    def last_phase(self) -> list[dict[str, Any]]:
        """Its rounds. Before them, a model that trains in phases has untrained parts."""
        return [line for line in self.rounds if line.get("phase") == self.rounds[-1].get("phase")]

    @property
    def curricula(self) -> list[str]:
        return list(self.rounds[0]["admitted"]) if self.rounds else []

    @property
    def has_curricula(self) -> bool:
        return self.inputs["curriculum"]["policy"] != "none"

    @property
    def added(self) -> int:
        """The conversations that it took of a selection, or until it ends, those on offer."""
        return self.result.get("added", len(self.inputs["audit"].get("chosen") or ()))

    @property
    def is_single_pass(self) -> bool:
        """Whether it goes once through what it takes of the sources, and then through the own."""
        return bool(self.settings.get("train.own_epochs"))

    @cached_property
    def own_passes(self) -> dict[int, float]:
        """By step, how often it had gone through the own pairs as a pool or a stage."""
        pairs, size = self.inputs["audit"]["used_pairs"]["train"], self.settings["train.batch_size"]
        batches = accumulate(line["drawn"].get(OWN, 0) for line in self.rounds)
        so_far = zip(self.rounds, batches, strict=True)
        return {0: 0.0} | {line["step"]: done / math.ceil(pairs / size) for line, done in so_far}

    @property
    def is_pretrained(self) -> bool:
        return self.settings.get("model.name") == "pretrained"

    @property
    def heap_losses(self) -> list[dict[str, Any]]:
        """On the conversations of the heap's sample that it did not train on."""
        return self.result.get("heap_sample", [])

    def scores(self, split: str) -> dict[str, float]:
        return self.result.get(split, {})

    def set_aside(self, searcher: "Run") -> None:
        """Leave out of its test set the conversations on which `searcher` was validated.

        They chose this run's settings, and where seeds rotate they may be in its test split.
        """
        if searcher.signature["validation"] != self.signature["validation"]:
            self._chosen_on = frozenset(map(said_in, searcher.folder.generations("validation")))

    def judged_lines(self, split: str) -> Iterator[Mapping[str, Any]]:
        lines = self.folder.generations(split)
        return without(lines, self._chosen_on) if self._chosen_on and split == "test" else lines

    def judged_score(self, split: str, metric: str) -> float:
        """Its score, less what was set aside, if that can be told by conversation."""
        if self._chosen_on and (parts := self.parts(split, metric)) and parts.below.any():
            return parts.score
        return self.scores(split)[metric]

    def parts(self, split: str, metric: str, group: str = "scores") -> Parts | None:
        """That score by conversation, if the run stored what it takes."""
        if (key := (split, metric, group)) not in self._parts:
            self._parts[key] = parts_of(self.judged_lines(split), metric, group)
        return self._parts[key]

    def references(self, split: str) -> dict[str, dict[str, float]]:
        """The scores of `random`, of `true` and of any other kind of replies."""
        return {kind: each[split] for kind, each in self.inputs.get("references", {}).items()}

    def untrained(self, split: str) -> dict[str, float]:
        return self.result.get("untrained" if split == "test" else f"untrained_{split}", {})

    def curve(self, group: str, key: str) -> dict[int, float]:
        """By step, one value of each round's `metrics`, `mixture` or `admitted`."""
        if group == "mixture" and self.inputs.get("pools"):
            # What was really drawn, since the limit on passes may overrule the policy's weights.
            drawn = {line["step"]: line["drawn"] for line in self.rounds}
            is_pool = "own" in self.inputs["pools"]  # or else it is drawn only in the closing stage
            steered = {s: each for s, each in drawn.items() if is_pool or not each.get("own")}
            return {s: each[key] / sum(each.values()) for s, each in steered.items() if key in each}
        return {line["step"]: line[group][key] for line in self.rounds if key in line[group]}

    def examples(self, split: str) -> list[dict[str, Any]]:
        """Replies at fixed places, so that nobody has picked them and all runs give the same."""
        lines = list(islice(self.folder.replies(split), EXAMPLES_AMONG))
        return lines[:: max(len(lines) // EXAMPLES, 1)][:EXAMPLES]


def ranked(runs: Iterable[Run]) -> list[str]:
    """The metrics that arms are compared on. What else a model logs is only shown."""
    own = dict.fromkeys(name for run in runs for name in run.inputs.get("metrics", ()))
    return [*ROUND_METRICS, *own, *SAMPLED_METRICS]


def sampling_error_of(
    pairs: Sequence[tuple[Run, Run]], split: str, metric: str, group: str = "scores"
) -> SamplingError | None:
    """Of the difference within each seed's pair. None unless all have `metric` by conversation."""
    seeds = []
    for pair in pairs:
        ours, theirs = (run.parts(split, metric, group) for run in pair)
        if not (ours and theirs and len(ours.dialogues) == len(theirs.dialogues)):
            return None
        seeds.append((ours, theirs))
    sets = {run.signature[split]: run for run, _ in pairs}
    if len(sets) == 1:
        return sampling_error(seeds, [ours.dialogues.tolist() for ours, _ in seeds])
    lines = (run.judged_lines(split) for run in sets.values())
    names: dict[str, list[Hashable]] = dict(zip(sets, matched(lines), strict=True))
    return sampling_error(seeds, [names[run.signature[split]] for run, _ in pairs])


def unlike_on_a_seed(sides: Sequence[Mapping[int, Run]], split: str, metric: str) -> str:
    """As `unlike`, of runs by seed. Different seeds may hold out different conversations."""
    seeds = dict.fromkeys(seed for side in sides for seed in side)
    reasons = (unlike([s[seed] for s in sides if seed in s], split, metric) for seed in seeds)
    return next(filter(None, reasons), "")


def unlike(runs: Iterable[Run], split: str, metric: str) -> str:
    """Why these runs' scores on `metric` cannot be compared, or "" if they can."""
    parts = {split: f"{split} sets", "tokeniser": "tokenisers"}
    for need in metric_named(metric).needs:
        parts |= _ALIKE.get(need, {})
    signatures = [run.signature for run in runs]
    for part, name in parts.items():
        found = dict.fromkeys(each[part] for each in signatures if part in each)
        if len(found) > 1:
            return f"the {name} differ ({' against '.join(found)})"
    return ""

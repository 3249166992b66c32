"""One run: the environment under its policy, round by round, into a run folder."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, Protocol, cast

import numpy as np

from ray_amcl.atomic import write_bytes
from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.metrics import metric_named
from ray_amcl.config.run import RunConfig
from ray_amcl.config.validation import validate
from ray_amcl.curriculum.environment import TrainerEnv
from ray_amcl.curriculum.policies.base import save_policy, start_policy
from ray_amcl.curriculum.status import Trains
from ray_amcl.store.checkpoints import Checkpoints, shared_state, write_pairs
from ray_amcl.store.formats import versioned
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.events import Events
from ray_amcl.training.prepared import HELD_OUT
from ray_amcl.training.replay import Replay


class RunTrainer(Trains, Protocol):
    """What a run needs of a `Trainer`, or of the object that stands for one in a Ray actor."""

    def evaluate(self, split: str) -> tuple[dict[str, float], list[dict[str, Any]]]: ...
    def heap_losses(self) -> list[dict[str, Any]]: ...
    def untrained(self) -> dict[str, Any]: ...
    def hardware_used(self) -> dict[str, str]: ...
    def draws(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]: ...
    def signature(self) -> dict[str, str]: ...
    def export(self) -> dict[str, bytes]: ...
    def weights(self) -> dict[str, Any]: ...
    def load_weights(self, weights: Mapping[str, Any]) -> None: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class TrainingLoop:
    """Goes on from the last checkpoint in a folder, which the caller has locked and enrolled."""

    def __init__(
        self,
        config: RunConfig,
        inputs: dict[str, Any],
        folder: RunFolder,
        trainer: RunTrainer,
        source: tuple[RunFolder, int | None] | None = None,
        branches: Collection[int] = (),
        is_trial: bool = False,
    ) -> None:
        """`source` is a run that trained the same up to a step, or to its end. At the steps of
        `branches`, this one keeps its state for others."""
        self.branches, self._keeps_all = branches, config.train.keep_optimiser or not is_trial
        self.settings, self.inputs, self.folder = config.train, inputs, folder
        self.held_out = [split for split in HELD_OUT if inputs["audit"]["used_pairs"][split]]
        self._validates = "validation" in self.held_out
        curriculum = validate(CurriculumConfig, inputs["curriculum"], "curriculum.")
        prior = [pool["prior"] for pool in inputs["pools"].values()]
        new_policy = partial(start_policy, curriculum, trainer.curricula(), config.seed, prior)
        self.trainer, self.env = trainer, TrainerEnv(trainer, config, new_policy)
        self.env.reset(seed=config.seed)
        self.scheduler = self.env.scheduler
        self.rounds: list[dict[str, Any]] = []
        self.validations: list[dict[str, Any]] = []
        self.seconds: list[float] = []  # spent by the end of each round
        self.best: dict[str, Any] = {"round": None, "score": -np.inf}  # and its step and weights

        folder.write("inputs", {"config": config.storable(), **inputs})  # seeds share the rest
        self.checkpoints = Checkpoints(folder.checkpoints)
        own = self.checkpoints.latest()
        state = own or (shared_state(*source) if source else None)
        self.untrained = (state and state["untrained"]) or trainer.untrained()
        if own:
            self._load(own)
        elif source and state:
            is_twin = source[1] is None and (curriculum.learns or self.env.timeline.may_stop)
            self._load(state if is_twin else self._as_if_trained_here(state, source[1]))
            self._checkpoint(self.scheduler.status.step)
        elif self.env.timeline.closing and self.untrained and self._validates:
            self._enter_untrained()
        folder.write_rounds(self.rounds)

    def _enter_untrained(self) -> None:
        """The weights that a model came with compete for the best."""
        is_known = self.settings.validation_pairs == self.settings.evaluation_pairs
        scores = (
            self.untrained["untrained_validation"] if is_known else self.trainer.validate().metrics
        )
        found = {"round": 0, "score": self._score(scores), "step": 0}
        self.best = found | {"weights": self.trainer.weights()}

    def _score(self, metrics: Mapping[str, float]) -> float:
        """Higher is better."""
        metric = metric_named(self.settings.select or "loss")
        return metric.direction * metrics[metric.name]

    def _load(self, state: dict[str, Any]) -> None:
        self.trainer.load_state_dict(state["trainer"])
        self.scheduler.load_state_dict(state["scheduler"])
        self.rounds, self.seconds, self.best = state["rounds"], state["seconds"], state["best"]
        self.validations = state["validations"]
        self.env.probe_seconds = state["probe_seconds"]

    def _as_if_trained_here(self, state: dict[str, Any], parting: int | None) -> dict[str, Any]:
        """Another run's state, with the books that this one's scheduler would have kept."""
        trainer, admitted = state["trainer"], self.trainer.validate().details["admitted"]
        if parting:
            stage = self.env.timeline.stage(0)
            taken = {stage: [parting * self.settings.batch_size]}
            trainer = trainer | {"sampler": trainer["sampler"] | {"taken": taken}}
        self.env.trainer = cast(Trains, Replay(state, self.env.curricula, admitted))
        rounds = [self._play_round() for _ in state["rounds"]]
        self.env.trainer = self.trainer
        own = {"rounds": rounds, "validations": self.validations}
        return state | own | {"trainer": trainer, "scheduler": self.scheduler.state_dict()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Train to the end, giving each round's line once it is stored; then write the result."""
        with closing(Events(self.folder.path, self.rounds)) as events:
            while not self.is_over():
                began = time.perf_counter()
                line = self._play_round()
                self.rounds.append(line)
                self.folder.add_round(line)
                events.add(line)
                self._keep_if_best(line)
                self.seconds.append(sum(self.seconds[-1:]) + time.perf_counter() - began)
                if len(self.rounds) % self.settings.checkpoint_every == 0 or self.is_over():
                    self._checkpoint(line["step"])
                if line["step"] in self.branches:
                    self.checkpoints.add_branch(line["step"], self._state())
                yield line
        self._finish()

    def _play_round(self) -> dict[str, Any]:
        info: dict[str, Any] = {}
        decisions = []
        while "round" not in info:
            *_, info = self.env.step(self.scheduler.act())
            decisions.append(self._decision(info))
        assert self.scheduler.validation
        self.validations.append(self.scheduler.validation._asdict())
        reward = info["round"].pop("reward")
        earned = {"reward": reward or 0.0, "rewarded": reward is not None}
        by_pool = {key: each for key, each in info["round"].items() if each}
        line = {"step": info["step"], **by_pool, **earned, "metrics": info["metrics"]}
        if self.env.timeline.may_stop:  # its rounds are few, and its length is not known before
            line |= {"decisions": decisions, "planned": self.env.timeline.steps}
        return versioned(line | dict(self.scheduler.validation.details))

    def _decision(self, info: Mapping[str, Any]) -> dict[str, Any]:
        """The batches that each pool gave, and the values of a probe that followed."""
        parts = {"drawn": info["drawn"], "agreement": info.get("values")}
        return {"step": info["step"]} | {
            key: dict(zip(self.env.curricula, each.tolist(), strict=True))
            for key, each in parts.items()
            if each is not None
        }

    def _keep_if_best(self, line: dict[str, Any]) -> None:
        is_judged = self.scheduler.validation and self.scheduler.validation.judged
        if is_judged and (score := self._score(line["metrics"])) > self.best["score"]:
            found = {"round": len(self.rounds), "score": score, "step": line["step"]}
            self.best = found | {"weights": self.trainer.weights()}

    def _state(self) -> dict[str, Any]:
        return {
            "trainer": self.trainer.state_dict(),
            "scheduler": self.scheduler.state_dict(),
            "rounds": self.rounds,
            "validations": self.validations,
            "seconds": self.seconds,
            "probe_seconds": self.env.probe_seconds,
            "best": self.best,
            "untrained": self.untrained,
        }

    def _checkpoint(self, step: int) -> None:
        state = self._state()
        if self.is_over() and not self._keeps_all:
            # Enough to end again, and for an equal trial. The best weights are then written once.
            is_best = self.settings.select and self._validates
            weights = self.best["weights"] if is_best else self.trainer.weights()
            state["trainer"] |= {"weights": weights, "optimisers": {}, "average": []}
        self.checkpoints.add(step, state)
        self._write_timing()
        is_new = (self.best["round"] or -np.inf) > len(self.rounds) - self.settings.checkpoint_every
        if is_new and self._keeps_all:
            self.checkpoints.copy_best(self.best)

    def _write_timing(self) -> None:
        self.folder.write("timing", {"rounds": self.seconds, "agreement": self.env.probe_seconds})

    def is_over(self) -> bool:
        timeline, patience, best = self.env.timeline, self.settings.patience, self.best["round"]
        waited = 0 if best is None else len(self.rounds) - best
        if timeline.closing and self._validates:  # a fall before must not cost it those passes
            passes = [self._score(r["metrics"]) for r in self.rounds if r["step"] > timeline.end]
            waited = len(passes) - 1 - int(np.argmax(passes)) if passes else 0
        return waited >= (patience or np.inf) or self.scheduler.status.step >= timeline.steps

    def finish_early(self) -> None:
        """Between rounds, write the result of those so far. Its checkpoint lets the run go on."""
        self._checkpoint(step := self.scheduler.status.step)
        if self.best["round"] is None:  # a phased model, before the phase that is judged
            self.best |= {"step": step, "weights": self.trainer.weights()}
        self._finish()

    def _finish(self) -> None:
        folder, trainer, steps = self.folder, self.trainer, self.scheduler.status.step
        result: dict[str, Any] = {"steps": steps, "selected_step": steps}
        if self._validates and self._keeps_all:
            self.checkpoints.copy_best(self.best)
        if self.settings.select and self._validates:
            trainer.load_weights(self.best["weights"])
            result["selected_step"] = self.best["step"]
        result |= self.untrained
        before = result.pop("untrained_replies", ())
        for split in self.held_out:
            result[split], lines = trainer.evaluate(split)
            for line, said in zip(lines, before if split == "test" else (), strict=False):
                line |= {"untrained_reply": said[0]} if said else {}
            folder.write_generations(split, lines)
        if on_heap := trainer.heap_losses():
            result["heap_sample"] = on_heap
        result["hardware"] = trainer.hardware_used()
        for name, content in trainer.export().items():
            (folder.model / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(folder.model / name, content)
        assert self.scheduler.policy
        save_policy(folder.path, self.scheduler.policy, self.env.curricula)
        draws, pairs = trainer.draws()
        if sources := draws.pop("sources"):
            result["sources"] = sources
        result["cut"], result["added"] = draws.pop("cut"), draws.pop("added")
        folder.write("draws", draws)
        write_pairs(folder.path, pairs)
        self._write_timing()
        folder.seal()
        signature = self.inputs["signature"] | trainer.signature()
        folder.write("result", result | {"vectors": self.inputs["vectors"], "signature": signature})
        self.checkpoints.keep(1)

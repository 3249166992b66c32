"""One model and its sampler. A plain object, which `cluster/` can put in a Ray actor."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ray_amcl.config.data import OWN
from ray_amcl.config.metrics import metric_named
from ray_amcl.config.run import RunConfig
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.curriculum.agreement import Gradients, LossOf, probe
from ray_amcl.curriculum.sampler import Sampler
from ray_amcl.curriculum.schedule import make_stages
from ray_amcl.curriculum.status import Status, Validation
from ray_amcl.curriculum.timeline import SHUFFLED, Timeline
from ray_amcl.errors import RunError
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.models.base import DialogueModel, Setup, model_class
from ray_amcl.seeds import derive, generator
from ray_amcl.store.checkpoints import from_bytes, to_bytes
from ray_amcl.training import micro_batches
from ray_amcl.training.average import WeightAverage
from ray_amcl.training.checks import checked_generations, heap_losses
from ray_amcl.training.draws import describe_draws, favour, pair_hashes, pool_of, trained_on
from ray_amcl.training.evaluation import Evaluator, Scored
from ray_amcl.training.hardware import Hardware
from ray_amcl.training.micro_batches import ALONE, Worker
from ray_amcl.training.prepared import PreparedData, held_out_pairs, phase_ends
from ray_amcl.training.saved_model import model_files

WOBBLE = 0.1  # nats by which a few steps may raise a loss without harm


class Trainer:
    """Call `reset` first. The same seed gives the same numbers, whatever else the process does."""

    def __init__(self, config: RunConfig, prepared: PreparedData, worker: Worker = ALONE) -> None:
        """Unless it is one `worker` of several, it does the work of all `train.workers` itself."""
        self.config, self.prepared, self.worker = config, prepared, worker
        self.settings, self._decoding, corpus = config.train, config.decoding, prepared.corpus
        self._model_settings, self._data_seed = config.model, config.data.seed
        self._extra_metrics, self._samples = config.extra_metrics, config.samples
        needs = {need for name in config.round_metrics for need in metric_named(name).needs}
        self._round_samples = config.samples if "samples" in needs else int("reply" in needs)
        self.hardware = Hardware.of(config.train)
        self._timeline = prepared.timeline(config.train)
        self.setup = Setup(
            vocabulary=corpus.words[: np.count_nonzero(corpus.counts)],
            words=corpus.words,
            device=self.hardware.device,
            train=corpus.train,
            steps=self._timeline.steps if config.train.own_epochs else self._timeline.end,
            phase_ends=phase_ends(config, corpus),
            vectors=prepared.vectors,
            exemplars=prepared.exemplars,
            closing_rate=prepared.curriculum.closing_rate,
            bf16=self.hardware.bf16,
        )
        self.validation_pairs = self._held_out("validation", config.train.validation_pairs)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.prepared.corpus, self.prepared.vectors, self._extra_metrics)

    def curricula(self) -> list[str]:
        pools = self.prepared.pools or self.prepared.curriculum.listed()
        return [str(each.name) for each in pools] or [SHUFFLED]

    def timeline(self) -> Timeline:
        return self._timeline

    def reset(self, seed: int) -> None:
        """Start again, with new weights. The old go first, since two models may not fit."""
        vars(self).update(model=None, average=None, evaluator=None)
        prepared, size = self.prepared, self.settings.batch_size
        self.model, self._random_state = self._new_model(seed)
        self.hardware = self.hardware.suited_to(self.model)
        if self.worker.count > 1:
            for each in self.model.optimisers.values():
                each.synchronise = self.worker.average_gradients
        self.average = WeightAverage(self.model, self.settings.average)
        self.evaluator, self._seed = self._evaluator_of(self.model), seed
        supply, pairs = prepared.supply(self.settings), prepared.corpus.train
        stages = make_stages(prepared.curriculum, supply, self._timeline, size, seed)
        dialogues = pairs.dialogue if self.settings.by_conversation else None
        self.sampler = Sampler(stages, self._timeline, len(pairs), size, seed, dialogues)
        self.step, self._total_loss = 0, 0.0
        self._logs: dict[str, list[float]] = {}  # a value a batch, since the last validation

    def train(self, mixture: np.ndarray, batches: int) -> Status:
        """Train on `batches` batches, each from a curriculum drawn by `mixture` [curricula]."""
        before = self.sampler.progress
        logs: dict[str, list[Tensor]] = {}
        self.model.train()
        with self.hardware.own_randomness(), self.hardware.computing():
            self.hardware.set_random_state(self._random_state)
            for _ in range(batches):
                found = self._learn(self.sampler.draw(mixture))
                self.step += 1
                # The closing stage is too short for an average to follow.
                self.average.update(0 if self.step > self.setup.steps else self.step)
                for name, value in found.items():
                    logs.setdefault(name, []).append(value)
            self._random_state = self.hardware.random_state()
        # Only here does the host wait for the device.
        values = {name: torch.stack(each).tolist() for name, each in logs.items()}
        for name, each in values.items():
            self._require_finite(f"training {name}", sum(each))
            self._logs.setdefault(name, []).extend(each)
        self._total_loss += sum(values["loss"])
        return Status(
            self.step,
            mean_loss=self._total_loss / self.step,
            loss=values["loss"][-1],
            margin=values["margin"][-1],
            progress=self.sampler.progress.tolist(),
            drawn=(self.sampler.progress - before).tolist(),
        )

    def probe(self) -> np.ndarray:
        """[curricula] Each one's agreement with the own pairs. Those are validation's where
        the training ones are a pool themselves.

        It teaches nothing and keeps no state, so a run trains the same with or without it.
        """
        corpus, sampler, settings = self.prepared.corpus, self.sampler, self.settings

        def loss_on(pairs: Pairs) -> LossOf:
            return partial(micro_batches.losses_in_parts, self.model, pairs, self.step)

        target = loss_on(corpus.validation), np.arange(len(corpus.validation))
        if corpus.sources and not self._timeline.may_stop:
            target = loss_on(corpus.train), corpus.sources[OWN]
        optimiser = next(iter(self.model.optimisers.values())).optimiser
        at_once = math.ceil(settings.batch_size / settings.micro_batches)
        gradients = Gradients(loss_on(corpus.train), optimiser, at_once, self.model.unprobed())
        rng = generator(self._seed, f"probe {self.step}")
        self.model.train()
        whole_replies = self.model.reading_anywhere(derive(self._seed, f"windows {self.step}"))
        with self.hardware.own_randomness(), self.hardware.computing(), whole_replies:
            self.hardware.seed(int(rng.integers(2**31)))
            return probe(sampler, gradients, target, self.prepared.curriculum.probe_pairs, rng)

    @property
    def phase(self) -> int:
        """Of the last batch, from 1."""
        return 1 + bisect_left(self.setup.phase_ends, self.step)

    @property
    def in_last_phase(self) -> bool:
        return self.phase > len(self.setup.phase_ends)

    def validate(self) -> Validation:
        """Score the fixed validation subset, which ends a round."""
        sampler, metrics = self.sampler, dict[str, float]()
        if len(pairs := self.validation_pairs):
            with self.average.in_place():
                metrics = self.evaluator.score(pairs, self.scorer, self._round_samples).metrics
            self._require_finite("validation loss", metrics["loss"])
        details = {
            "admitted": {
                name: len(sampler.admitted(pool)) / len(sampler.seen)
                for pool, name in enumerate(sampler.names)
            },
            "training": {name: sum(each) / len(each) for name, each in self._logs.items()},
            **({"phase": self.phase} if self.setup.phase_ends else {}),
        }
        self._logs, judged = {}, self.in_last_phase and bool(metrics)
        return Validation(metrics, self.scorer.unit(metrics), judged, details)

    def evaluate(self, split: str) -> tuple[dict[str, float], list[dict[str, Any]]]:
        """The final scores on `validation` or `test`, and the replies."""
        with self.average.in_place():
            scored = self._scored(pairs := self._final_pairs(split))
            lines = checked_generations(self.evaluator, pairs, scored)
        self._require_finite(f"{split} loss", loss := scored.metrics["loss"])
        if loss > (uniform := self.model.uniform_loss()) and not self._began_as_high(loss, pairs):
            raise RunError(
                f"Training diverged: the {split} loss ends at {loss:.3g}, and a uniform guess has "
                f"{uniform:.3g}. Try a lower model.learning_rate."
            )
        return scored.metrics, lines

    def heap_losses(self) -> list[dict[str, Any]]:
        with self.average.in_place():
            return heap_losses(self.evaluator, self.prepared, self.sampler.seen)

    def untrained(self) -> dict[str, Any]:
        """Before the first step, if the model came trained: the final scores, and test replies."""
        found: dict[str, Any] = {}
        if self._model_settings.trained and len(pairs := self._final_pairs("validation")):
            found["untrained_validation"] = self._scored(pairs, quotes=False).metrics
        if self._model_settings.trained and len(pairs := self._final_pairs("test")):
            found["untrained"], found["untrained_replies"], *_ = self._scored(pairs)
        return found

    def hardware_used(self) -> dict[str, str]:
        return self.hardware.describe()

    def draws(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """What was drawn and what was cut; and arrays [training pairs] for later commands."""
        corpus, sampler = self.prepared.corpus, self.sampler
        splits = {"train": trained_on(sampler, corpus), "test": corpus.test}
        cut = {name: self.model.count_cut(each) for name, each in splits.items() if len(each)}
        arrays = {"seen": sampler.seen, "favour": favour(sampler), "pool": pool_of(sampler)}
        arrays["hash"] = pair_hashes(corpus.train, corpus.words)
        return describe_draws(sampler, corpus) | {"cut": cut}, arrays

    def signature(self) -> dict[str, str]:
        """What has to be alike for two losses to compare."""
        return {"loss": self.model.loss_units(), "vocabulary": self.model.loss_vocabulary()}

    def export(self) -> dict[str, bytes]:
        with self.average.in_place():
            return model_files(self.model)

    def weights(self) -> dict[str, Any]:
        """A copy, on the CPU, in which tied weights are still one."""
        with self.average.in_place():
            return from_bytes(to_bytes(dict(self.model.state_dict())))

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        self.model.load_state_dict(weights)
        self.average.update(0)

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": dict(self.model.state_dict()),
            "optimisers": {
                name: each.optimiser.state_dict() for name, each in self.model.optimisers.items()
            },
            "average": self.average.means,
            "sampler": self.sampler.state_dict(),
            "random": self._random_state,
            "step": self.step,
            "total_loss": self._total_loss,
            "logs": {name: list(each) for name, each in self._logs.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """After a `reset` with the same seed."""
        self.load_weights(state["weights"])
        for name, saved in state["optimisers"].items():  # a finished trial has none, nor an average
            self.model.optimisers[name].optimiser.load_state_dict(saved)
        for mean, saved in zip(self.average.means, state["average"], strict=False):
            mean.copy_(saved)
        self.sampler.load_state_dict(state["sampler"])
        self._random_state = state["random"]
        self.step, self._total_loss, self._logs = state["step"], state["total_loss"], state["logs"]

    def _learn(self, batch: np.ndarray) -> dict[str, Tensor]:
        """One step, and its logs as scalars."""
        count, pairs = self.settings.micro_batches, self.model.training_pairs(batch)
        if count > 1 or len(self.model.micro_batches(pairs)) > 1:
            parts = np.array_split(batch, count)
            return micro_batches.accumulated_step(
                self.model, parts, self.step, self._seed, self.hardware, self.worker
            )
        loss, margin, others = micro_batches.train_step(self.model, batch, self.step)
        return {"loss": loss.mean(), "margin": margin.mean(), **others}

    def _began_as_high(self, loss: float, pairs: Pairs) -> bool:
        """Random weights may start above a uniform guess, and a short run stay there."""
        fresh = self._evaluator_of(self._new_model(self._seed)[0])
        return loss < fresh.mean_losses(pairs)["loss"] + WOBBLE

    def _new_model(self, seed: int) -> tuple[DialogueModel, Any]:
        """And the random state that making it left."""
        with self.hardware.own_randomness(), self.hardware.computing():
            self.hardware.seed(seed)
            model = model_class(self._model_settings)(self._model_settings, self.setup)
            return model.to(self.setup.device), self.hardware.random_state()

    def _evaluator_of(self, model: DialogueModel) -> Evaluator:
        together = self.settings.by_conversation
        return Evaluator(model, self.hardware, self._decoding, self._data_seed, together)

    def _scored(self, pairs: Pairs, quotes: bool = True) -> Scored:
        if (examples := self._decoding.examples) is None:
            return self.evaluator.score(pairs, self.scorer, self._samples)
        return self.evaluator.sketch(pairs, self._samples, examples * quotes)

    def _final_pairs(self, split: str) -> Pairs:
        return self._held_out(split, self.settings.evaluation_pairs)

    def _held_out(self, split: str, cap: int | None) -> Pairs:
        return held_out_pairs(self.prepared.corpus, split, cap, self._data_seed)

    def _require_finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            raise RunError(
                f"Training diverged: the {what} is {value} by step {self.step}. "
                "Try a lower model.learning_rate."
            )

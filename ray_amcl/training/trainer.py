"""One model and its sampler. A plain object, which `cluster/` can put in a Ray actor."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ray_amcl.config.run import RunConfig
from ray_amcl.curriculum.sampler import make_sampler
from ray_amcl.errors import RunError
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.models.base import Setup, model_class
from ray_amcl.training.evaluation import Examiner, generations
from ray_amcl.training.hardware import Hardware
from ray_amcl.training.materials import Materials, held_out_pairs, phase_ends
from ray_amcl.training.saved_model import model_files
from ray_amcl.training.status import Status, Validation

EXAMPLES = 10  # of the most and of the least drawn pairs


class Trainer:
    """Call `reset` first. The same seed gives the same numbers, whatever else the process does."""

    def __init__(self, config: RunConfig, materials: Materials) -> None:
        self.config, self.materials, corpus = config, materials, materials.corpus
        self.hardware = Hardware.of(config.train)
        self.setup = Setup(
            vocabulary=corpus.words[: np.count_nonzero(corpus.counts)],
            words=corpus.words,
            device=self.hardware.device,
            train=corpus.train,
            steps=config.train.steps,
            phase_ends=phase_ends(config, corpus),
            vectors=materials.vectors,
            exemplars=materials.exemplars,
        )
        self.validation_pairs = held_out_pairs(
            corpus, "validation", config.train.validation_pairs, config.data.seed
        )

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.materials.corpus, self.materials.vectors)

    def curricula(self) -> list[str]:
        return [str(each.name) for each in self.materials.curriculum.listed()] or ["shuffled"]

    def reset(self, seed: int) -> None:
        """Start again, with new weights."""
        config, materials = self.config, self.materials
        with self.hardware.own_randomness(), self.hardware.computing():
            torch.manual_seed(seed)
            self.model = model_class(config.model)(config.model, self.setup).to(
                self.hardware.device
            )
            self._random_state = self.hardware.random_state()
        self.examiner = Examiner(self.model, self.hardware, config.decoding, config.data.seed)
        self.sampler = make_sampler(
            materials.curriculum,
            materials.difficulty,
            len(materials.corpus.train),
            steps=config.train.steps,
            duration=materials.duration,
            batch_size=config.train.batch_size,
            seed=seed,
        )
        self.step, self._total_loss = 0, 0.0
        self._logs: dict[str, list[float]] = {}  # a value a batch, since the last validation

    def train(self, mixture: np.ndarray, batches: int) -> Status:
        """Train on `batches` batches, each from a curriculum drawn by `mixture` [curricula]."""
        before = self.sampler.progress.copy()
        logs: dict[str, list[Tensor]] = {}
        self.model.train()
        with self.hardware.own_randomness(), self.hardware.computing():
            self.hardware.set_random_state(self._random_state)
            for _ in range(batches):
                loss, margin, others = self.model.update(self.sampler.draw(mixture)[1], self.step)
                self.step += 1
                for name, value in {"loss": loss.mean(), "margin": margin.mean(), **others}.items():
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

    @property
    def phase(self) -> int:
        """Of the last batch, from 1."""
        return 1 + bisect_left(self.setup.phase_ends, self.step)

    @property
    def in_last_phase(self) -> bool:
        return self.phase > len(self.setup.phase_ends)

    def validate(self) -> Validation:
        """Score the fixed validation subset, which ends a round."""
        metrics, _ = self.examiner.score(self.validation_pairs, self.materials.corpus, self.scorer)
        self._require_finite("validation loss", metrics["loss"])
        pairs = len(self.sampler.seen)
        details = {
            "admitted": {
                name: self.sampler.admitted(i) / pairs for i, name in enumerate(self.sampler.names)
            },
            "training": {name: sum(each) / len(each) for name, each in self._logs.items()},
            **({"phase": self.phase} if self.setup.phase_ends else {}),
        }
        self._logs = {}
        return Validation(metrics, self.scorer.unit(metrics), self.in_last_phase, details)

    def evaluate(self, split: str) -> tuple[dict[str, float], list[dict[str, Any]]]:
        """The final scores on `validation` or `test`, and the replies."""
        config, corpus = self.config, self.materials.corpus
        pairs = held_out_pairs(corpus, split, config.train.evaluation_pairs, config.data.seed)
        metrics, replies = self.examiner.score(pairs, corpus, self.scorer, config.samples)
        self._require_finite(f"{split} loss", metrics["loss"])
        return metrics, generations(pairs, replies)

    def draws(self) -> dict[str, Any]:
        """How often pairs were drawn, with examples from both ends (Cai et al.'s Table 7)."""
        seen, train = self.sampler.seen, self.materials.corpus.train
        # Ties would otherwise all come from the first dialogue.
        ranked = np.lexsort((np.random.default_rng(0).random(len(seen)), seen)).tolist()
        most, least = (
            [
                {
                    "context": train.context_text(i),
                    "response": train.response_text(i),
                    "drawn": int(seen[i]),
                }
                for i in end
            ]
            for end in (ranked[: -EXAMPLES - 1 : -1], ranked[:EXAMPLES])
        )
        return {"pairs": len(seen), "never": int(np.sum(seen == 0)), "most": most, "least": least}

    def loss_units(self) -> str:
        return self.model.loss_units()

    def export(self) -> dict[str, bytes]:
        return model_files(self.model)

    def weights(self) -> dict[str, Any]:
        return dict(self.model.state_dict())

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        self.model.load_state_dict(weights)

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.weights(),
            "optimisers": {
                name: each.optimiser.state_dict() for name, each in self.model.descents.items()
            },
            "sampler": self.sampler.state_dict(),
            "random": self._random_state,
            "step": self.step,
            "total_loss": self._total_loss,
            "logs": {name: list(each) for name, each in self._logs.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """After a `reset` with the same seed."""
        self.load_weights(state["weights"])
        for name, descent in self.model.descents.items():
            descent.optimiser.load_state_dict(state["optimisers"][name])
        self.sampler.load_state_dict(state["sampler"])
        self._random_state = state["random"]
        self.step, self._total_loss, self._logs = state["step"], state["total_loss"], state["logs"]

    def _require_finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            raise RunError(
                f"Training diverged: the {what} is {value} by step {self.step}. "
                "Try a lower model.learning_rate."
            )

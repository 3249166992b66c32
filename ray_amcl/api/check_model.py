"""`check_model`: whether a model keeps to what the trainer and a resumed run assume."""

import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ray_amcl.api.checks import ConformanceError, import_path
from ray_amcl.config.loading import load_config
from ray_amcl.config.run import RunConfig
from ray_amcl.corpus.corpus import corpus_from_dialogues
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.difficulty.attributes import score_attribute
from ray_amcl.errors import UserError
from ray_amcl.models.base import DialogueModel, model_class
from ray_amcl.models.noise import FixedNoise
from ray_amcl.store.checkpoints import from_bytes, to_bytes
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.evaluation import Evaluator
from ray_amcl.training.micro_batches import train_step
from ray_amcl.training.prepared import PreparedData, phase_ends
from ray_amcl.training.run import TrainingLoop
from ray_amcl.training.saved_model import open_model
from ray_amcl.training.trainer import Trainer
from ray_amcl.words.exemplars import find_exemplars
from ray_amcl.words.vectors import WordVectors

# Of unlike lengths. Some last turns share words, so that pairs have exemplars.
_PAIRS = (
    (["hello"], "good morning"),
    (["where is the station ?"], "turn left at the bank ."),
    (["i am hungry .", "me too .", "where is the bread ?"], "in the kitchen"),
    (["do you like tea ?"], "no"),
    (["it is cold today .", "do you want my coat ?"], "yes , thank you very much !"),
    (["how much is this old red bicycle by the door ?"], "fifty pounds ."),
    (["who called ?", "my sister .", "how is she ?"], "she has a new job ."),
    (["goodbye", "see you"], "take care"),
)
_SHORT_RUN = 12  # steps
_ONLY_CURRICULUM = np.ones(1)


def check_model(model: str | type[DialogueModel], *, steps: int = 150, **settings: Any) -> None:
    """Train a model on eight pairs, on the CPU, and raise a `ConformanceError` at its first fault.

    `model` is a built-in's name, `package.module:Name` or a class. `settings` are the keys of its
    `model` section, and `steps` is how many it gets to learn the pairs by heart. `exemplar_wae`
    needs `posterior="choose"` for that, or it learns its exemplars' responses too.
    """
    checks = Conformance(model, steps, settings)
    for check in checks.CHECKS:
        checks.run(check)


class Conformance:
    """The checks, one a method. Those of a trained model share one."""

    CHECKS = (
        "keeps_the_interface",
        "resumes",
        "uses_its_context",
        "overfits",
        "does_not_see_the_response",
        "ignores_its_neighbours",
        "runs_under_a_policy",
    )

    def __init__(self, model: str | type, steps: int, settings: dict[str, Any]) -> None:
        self.name = model if isinstance(model, str) else import_path(model)
        self.steps, self.settings = steps, settings
        config = self._config(steps)
        records = [{"context": context, "response": response} for context, response in _PAIRS]
        corpus = corpus_from_dialogues(records, config.data)
        self.pairs = corpus.train
        self.corpus = replace(corpus, validation=self.pairs, test=self.pairs)
        size = len(corpus.words), getattr(config.model, "embedding", 8)
        matrix = np.random.default_rng(0).standard_normal(size, np.float32)
        self.vectors = WordVectors.named(matrix, "random", "0")
        model_class(config.model).check_settings(config.model, self.vectors)
        if (ends := phase_ends(config, corpus)) and ends[-1] >= min(steps, _SHORT_RUN):
            raise UserError(
                f"The early phases of {self.name} take {ends[-1]} steps of one epoch each, but "
                f"check_model has runs of {min(steps, _SHORT_RUN)}. Pass it shorter phases."
            )
        # Each response with the next pair's context.
        others = np.roll(np.arange(len(self.pairs)), -1)
        self.mismatched = replace(self.pairs, context=self.pairs.context.take(others))

    @cached_property
    def evaluator(self) -> Evaluator:
        """Of the trained model."""
        trainer = self._trainer(self.steps)
        trainer.train(_ONLY_CURRICULUM, self.steps)
        return trainer.evaluator

    def run(self, check: str) -> None:
        try:
            getattr(self, check)()
        except ConformanceError:
            raise
        except Exception as error:
            error.add_note(f"While check_model tested that {self.name} {check.replace('_', ' ')}.")
            raise

    def keeps_the_interface(self) -> None:
        trainer, pairs = self._trainer(_SHORT_RUN), self.pairs.take(np.arange(3))
        model, noise = trainer.model, FixedNoise(pairs.response, 0, trainer.hardware.device)
        with trainer.hardware.own_randomness():
            loss, margin, logs = train_step(model, np.arange(3), 0)
            with torch.no_grad():
                nats, tokens, sums = model.eval().held_out(pairs, noise)
                replies = model.reply(pairs, trainer.config.decoding, noise)
        method = "training_loss" if type(model).update is DialogueModel.update else "update"
        self._require_shapes(method, {"loss": loss, "margin": margin}, (3,))
        self._require_shapes(method, dict(logs), ())
        self._require_shapes("held_out", {"nats": nats, "tokens": tokens, **sums}, (3,))
        self._require(
            len(replies) == 3
            and all(isinstance(each, list) for each in replies)
            and all(isinstance(word, str) for each in replies for word in each),
            f"must give a list of words for each of 3 pairs from `reply`, not {replies!r:.100}.",
        )

    def resumes(self) -> None:
        """A run that is rebuilt from a checkpoint every third step equals one that never stops."""
        straight, resumed = self._trainer(_SHORT_RUN), self._trainer(_SHORT_RUN)
        straight.train(_ONLY_CURRICULUM, _SHORT_RUN)
        while resumed.step < _SHORT_RUN:
            state = from_bytes(to_bytes(resumed.state_dict()))
            resumed.reset(0)
            resumed.load_state_dict(state)
            resumed.train(_ONLY_CURRICULUM, 3)
        weights = resumed.weights()
        for name, expected in straight.weights().items():
            self._require(
                torch.equal(weights[name], expected),
                f"does not resume bit for bit: {name} differs. Keep all that changes in a "
                "parameter, a buffer or `make_optimisers`, and draw random numbers from torch.",
            )

    def uses_its_context(self) -> None:
        own, other = self._loss(self.pairs), self._loss(self.mismatched)
        self._require(
            other > own + 0.1,
            f"does not use its context: after {self.steps} steps its loss is {own:.2f} with each "
            f"response's own, and {other:.2f} with another's. If it learns slowly, raise `steps`.",
        )

    def overfits(self) -> None:
        loss, replies = self._loss(self.pairs), self.evaluator.replies(self.pairs)
        responses = self.corpus.decode(self.pairs.response_words)
        right = sum(each == [words] for each, words in zip(replies, responses, strict=True))
        self._require(
            loss < 0.5,
            f"does not overfit: after {self.steps} steps on {len(responses)} pairs, its loss on "
            f"them is {loss:.2f} nats a token, not below 0.5. If it learns slowly, raise `steps`.",
        )
        self._require(
            right >= 0.75 * len(responses),
            f"has a loss of {loss:.2f}, but gives back only {right} of {len(responses)} responses. "
            "Does `reply` compute what `held_out` does, without seeing the next word?",
        )

    def does_not_see_the_response(self) -> None:
        """One context, with one draw of the noise, is given each of the responses."""
        evaluator, firsts = self.evaluator, np.zeros(len(self.pairs), int)
        pairs = replace(self.pairs, context=self.pairs.context.take(firsts))
        noises = [FixedNoise(firsts, 0, evaluator.hardware.device) for _ in range(2)]
        with torch.no_grad():
            nats = evaluator.model.eval().held_out(pairs, noises[0]).nats
            replies = evaluator.model.reply(pairs, evaluator.decoding, noises[1])
        self._require(
            (total := float((-nats).exp().sum())) < 1.05,
            "sees the response in `held_out`: the probabilities that it gives to different "
            f"responses to one context sum to {total:.2f}. Draw latent variables from the prior.",
        )
        self._require(
            all(each == replies[0] for each in replies),
            "gives unlike replies to one context with the same noise. `reply` must not read "
            "the response, and must draw from `noise` alone.",
        )

    def ignores_its_neighbours(self) -> None:
        evaluator, pairs = self.evaluator, self.mismatched  # where a small change shows
        losses, replies = evaluator.losses(pairs), evaluator.replies(pairs)
        advice = "Mask all padding, and draw from `noise`, which has a row for each pair."
        for index in range(len(pairs)):
            pair = pairs.take(np.array([index]))
            for name, (alone,) in evaluator.losses(pair).items():
                self._require(
                    bool(np.isclose(alone, losses[name][index], rtol=1e-3, atol=1e-3)),
                    f"depends on a pair's neighbours: its `{name}` is {alone:.4f} alone, and "
                    f"{losses[name][index]:.4f} in a batch. {advice}",
                )
            self._require(
                evaluator.replies(pair) == [replies[index]],
                f"depends on a pair's neighbours: alone, it gets another reply. {advice}",
            )

    def runs_under_a_policy(self) -> None:
        """A whole run under `reinforce`, in bf16, whose saved model is then opened again."""
        curriculum = {"policy": "reinforce", "attributes": ["specificity", "length"], "duration": 4}
        trainer = self._trainer(_SHORT_RUN, {"curriculum": curriculum, "train.precision": "bf16"})
        config, hardware = trainer.config, trainer.hardware
        with tempfile.TemporaryDirectory() as scratch:
            folder = RunFolder(Path(scratch))
            for _ in TrainingLoop(config, trainer.prepared.inputs(config), folder, trainer):
                pass
            reopened = open_model(folder, config, hardware, self.corpus.words)
            again = Evaluator(reopened, hardware, config.decoding, config.data.seed)
            saved, trained = (each.mean_losses(self.pairs) for each in (again, trainer.evaluator))
        self._require(
            bool(np.isclose(saved["loss"], trained["loss"], rtol=1e-3)),
            f"is not the same after `export` and `reopen`: its loss goes from "
            f"{trained['loss']:.4f} to {saved['loss']:.4f}.",
        )

    def _config(self, steps: int, changes: dict[str, Any] | None = None) -> RunConfig:
        train = {"steps": steps, "batch_size": len(_PAIRS), "validate_every": 4}
        values = {
            "model": {"name": self.name, **self.settings},
            "curriculum": {"policy": "none"},
            "train": train | {"device": "cpu", "precision": "fp32"},
            "decoding": {"samples": 1},
        }
        return load_config(values, changes or {})

    def _trainer(self, steps: int, changes: dict[str, Any] | None = None) -> Trainer:
        config, corpus = self._config(steps, changes), self.corpus
        difficulty = {
            each.attribute: score_attribute(each.attribute, corpus, self.vectors)
            for each in config.curriculum.listed()
        }
        needed = config.model.exemplars_needed()
        exemplars = find_exemplars(corpus, needed) if needed else None
        trainer = Trainer(
            config,
            PreparedData(corpus, self.vectors, config.curriculum, difficulty, exemplars=exemplars),
        )
        trainer.reset(0)
        return trainer

    def _loss(self, pairs: Pairs) -> float:
        return self.evaluator.mean_losses(pairs)["loss"]

    def _require_shapes(self, method: str, values: dict[str, Any], shape: tuple[int, ...]) -> None:
        for name, value in values.items():
            self._require(
                isinstance(value, Tensor)
                and value.shape == shape
                and not value.requires_grad
                and bool(value.isfinite().all()),
                f"must give `{name}` from `{method}` on 3 pairs as a finite, detached tensor of "
                f"shape {list(shape)}, not {value!r:.100}.",
            )

    def _require(self, holds: bool, fault: str) -> None:
        if not holds:
            raise ConformanceError(f"{self.name} {fault}")

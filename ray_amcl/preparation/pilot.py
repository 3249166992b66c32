"""A run on shuffled epochs, from which come `confidence` and `duration: auto`."""

import time
from collections.abc import Iterable

import numpy as np

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.models.base import ModelSettings
from ray_amcl.config.models.word import Seq2SeqSettings, WordModelSettings
from ray_amcl.config.run import RunConfig, TrainConfig
from ray_amcl.config.validation import S
from ray_amcl.progress import Progress, quiet
from ray_amcl.seeds import derive
from ray_amcl.training.prepared import PreparedData
from ray_amcl.training.trainer import Trainer

NEARLY_FINAL = 1.1  # Cai et al.: T is where the loss reaches 110% of its final value
HARDWARE = {"device", "precision", "threads"}


def confidence_model(curriculum: CurriculumConfig, model: ModelSettings) -> ModelSettings:
    """The run's own model if it is a Seq2Seq, so that one pilot serves both ends."""
    if curriculum.confidence == "model" or isinstance(model, Seq2SeqSettings):
        return model
    # A wide judge under the small defaults would learn its training pairs by heart.
    sizes = {"vocabulary", "max_words", "embedding", "hidden"}
    keys = sizes | {"dropout", "optimiser", "learning_rate"}
    shared = model.model_dump(include=keys) if isinstance(model, WordModelSettings) else {}
    return Seq2SeqSettings(name="seq2seq", **shared)


def pilot_config(config: RunConfig, model: ModelSettings, train: bool = True) -> RunConfig:
    """All that the pilot is given, and so its key in the cache. What it can do without is left at
    the default, so that more runs share one."""
    unused = {"metrics", "round_metrics", "average", "select", "patience", "checkpoint_every"}
    unused |= {"keep_optimiser", "evaluation_pairs"}
    unused |= set() if train else TrainConfig.model_fields.keys() - HARDWARE
    if train and config.train.select == model.falling != "loss":
        unused.remove("select")  # T is measured by it
    if not train:  # a model that only judges is the same under any optimiser
        model = _at_defaults(model, ModelSettings.model_fields.keys() - {"name"})
    return RunConfig.model_construct(
        # Its own, or one of a sweep's runs would start from the weights that ranked its data.
        seed=derive(config.data.seed, "pilot"),
        data=config.data,
        model=model,
        curriculum=CurriculumConfig(policy="none"),
        train=_at_defaults(config.train, unused),
    )


def _at_defaults(section: S, keys: Iterable[str]) -> S:
    return section.model_copy(update={key: type(section).model_fields[key].default for key in keys})


def run_pilot(
    config: RunConfig, prepared: PreparedData, train: bool, judge: bool, progress: Progress = quiet
) -> dict[str, np.ndarray]:
    """`duration` if it is to `train`, and each training pair's `confidence` if it is to `judge`."""
    began, trainer = time.perf_counter(), Trainer(config, prepared)
    trainer.reset(config.seed)
    found = {}
    if train:
        steps, curve = trainer.timeline().steps, {}
        while trainer.step < steps:
            trainer.train(np.ones(1), min(config.train.validate_every, steps - trainer.step))
            losses = trainer.evaluator.mean_losses(trainer.validation_pairs)
            if trainer.in_last_phase:
                curve[trainer.step] = losses
            progress(
                f"pilot {config.model.name}", trainer.step, steps, f"loss {losses['loss']:.3f}"
            )
        fell = curve[steps]["loss"] < curve[min(curve)]["loss"]
        measure = config.train.select or ("loss" if fell else config.model.falling)
        found["duration"] = np.array(duration_of({s: each[measure] for s, each in curve.items()}))
    if judge:
        sums = trainer.evaluator.losses(prepared.corpus.train, progress)
        found["confidence"] = -sums["loss"] / sums["tokens"]
    return found | {"seconds": np.array(time.perf_counter() - began)}


def duration_of(curve: dict[int, float]) -> int:
    """The first step of `curve` (step to validation loss) that is near its last."""
    final = curve[max(curve)]
    return min(
        (step for step, loss in curve.items() if loss <= NEARLY_FINAL * final), default=max(curve)
    )

"""`ray-amcl check`: models on this machine's device, against its CPU in fp32."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ray_amcl.config.layers import flatten, nest
from ray_amcl.config.loading import Overrides, Source, as_layer, build_config, run_layers
from ray_amcl.config.models import MODELS
from ray_amcl.config.models.word import ExemplarWaeSettings, WordModelSettings
from ray_amcl.config.run import RunConfig
from ray_amcl.models.noise import FixedNoise
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.store.checkpoints import from_bytes, to_bytes
from ray_amcl.training.prepared import PreparedData
from ray_amcl.training.trainer import Trainer

# As shares. bf16 keeps under three digits, and each device draws its own noise in training.
LOSS_TOLERANCE, GRADIENT_TOLERANCE = 0.05, 0.05
DEEP_BF16_TOLERANCE = 0.25  # for a pretrained model's gradient, whose layers compound the rounding

_SHORT = {"curriculum.policy": "none", "train": {"steps": 20, "validation_pairs": 32}}
_ONLY_CURRICULUM = np.ones(1)


def check_device(source: Source = "demo", overrides: Overrides = ()) -> Iterator[dict[str, Any]]:
    """A comparison for each model that learns from scratch, or for the config's own if that is
    another kind or `overrides` name it."""
    given, preparation = as_layer(overrides), Preparation()
    layers = [*run_layers(source), _SHORT, given]
    config = build_config(layers)
    names = [name for name, each in MODELS.items() if issubclass(each, WordModelSettings)]
    if "model.name" in flatten(nest(given)) or config.model.name not in names:
        names = [config.model.name]
    pairs = len(preparation.data(config)[0].train)
    for name in names:
        model: dict[str, Any] = {"name": name}
        if MODELS.get(name) is ExemplarWaeSettings:  # a step of each early phase
            model["phase_epochs"] = [config.train.batch_size / pairs] * 2
        own = build_config([*layers, {"model": model}])
        yield compare(own, preparation.prepare(own))


def compare(config: RunConfig, prepared: PreparedData) -> dict[str, Any]:
    plain = config.train.model_copy(update={"device": "cpu", "precision": "fp32"})
    device, cpu = (
        Trainer(config.model_copy(update={"train": each}), prepared)
        for each in (config.train, plain)
    )
    (speed, midway), (cpu_speed, _) = _train(device), _train(cpu)
    loss, cpu_loss = (each.validate().metrics["loss"] for each in (device, cpu))

    weights = device.weights()
    cpu.load_weights(weights)
    device.reset(config.seed)
    device.load_state_dict(midway)
    device.train(_ONLY_CURRICULUM, device.timeline().steps - device.step)
    resumes = all(torch.equal(each, weights[name]) for name, each in device.weights().items())

    device.load_weights(weights)
    found, expected = _gradient(device), _gradient(cpu)
    error = float((found - expected).norm() / expected.norm())
    limit = (
        DEEP_BF16_TOLERANCE if config.model.trained and device.hardware.bf16 else GRADIENT_TOLERANCE
    )
    return {
        "model": config.model.name,
        **device.hardware.describe(),
        "loss": loss,
        "cpu_loss": cpu_loss,
        "gradient_error": error,
        "agrees": abs(loss / cpu_loss - 1) < LOSS_TOLERANCE and error < limit,
        "resumes_exactly": resumes,
        "tokens_per_s": speed,
        "cpu_tokens_per_s": cpu_speed,
    }


def _train(trainer: Trainer) -> tuple[float, dict[str, Any]]:
    """The responses' tokens a second in the second half of the run, and the state before that."""
    trainer.reset(trainer.config.seed)
    steps = trainer.timeline().steps
    if steps > 1:
        trainer.train(_ONLY_CURRICULUM, steps // 2)
    midway, seen = from_bytes(to_bytes(trainer.state_dict())), trainer.sampler.seen.copy()
    began = time.perf_counter()
    trainer.train(_ONLY_CURRICULUM, steps - trainer.step)
    seconds = time.perf_counter() - began
    lengths = trainer.prepared.corpus.train.response_words.lengths + 1  # with its end
    return float((trainer.sampler.seen - seen) @ lengths / seconds), midway


def _gradient(trainer: Trainer) -> Tensor:
    """[weights] Of all that `held_out` gives, with no dropout and the same noise on any device."""
    model, hardware, train = trainer.model.eval(), trainer.hardware, trainer.config.train
    for layer in model.modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN has a backward pass in training mode alone
            layer.train().dropout = 0.0
    count = min(train.batch_size // train.micro_batches, len(trainer.validation_pairs))
    pairs = trainer.validation_pairs.take(np.arange(count))
    weights = [each for each in model.parameters() if each.requires_grad]
    with hardware.computing():
        nats, tokens, logs = model.held_out(pairs, FixedNoise(pairs.response, 0, hardware.device))
        with torch.autocast(hardware.device.type, enabled=False):
            loss = sum(logs.values(), nats).sum() / tokens.sum()
            parts = torch.autograd.grad(loss, weights, materialize_grads=True)
    return torch.cat([each.flatten().cpu() for each in parts])

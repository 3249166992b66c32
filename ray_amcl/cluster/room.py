"""The memory and disk that tuning a pretrained model needs, and whether this machine has them."""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch

from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import ResourcesConfig
from ray_amcl.errors import UserError
from ray_amcl.models.pretrained.sizes import sizes_of
from ray_amcl.training.hardware import Hardware

LIBRARIES = 0.7e9  # of a process that has imported torch and transformers
MOMENTS = {"adam": 2, "rmsprop": 1, "sgd": 0}
# A trial's state on its way to a checkpoint: the actor's bytes, Ray's, the trial's, and tensors.
COPIES_IN_TRANSIT = 4
PROBE_COPIES = 3  # Adam's scales, the target's gradient and a pool's
RANK, FEW_TOKENS = 16, 1024  # to suggest

log = logging.getLogger(__name__)


class Needs(NamedTuple):
    """In bytes. The first three are on the device, for each worker."""

    weights: float  # with their gradients and the optimiser's state
    passing: float  # a full pass, and a probe
    host: float
    running: float  # on disk
    finished: float
    download: float


@dataclass(frozen=True)
class Machine:
    on_gpu: bool
    bf16: bool
    memory: float  # of the device, for a run; infinite where that is not known
    at_once: int = 1  # runs that share it
    is_trial: bool = False
    host: float = float("inf")  # its memory, where the device is a GPU

    @classmethod
    def for_run(cls, config: RunConfig) -> "Machine":
        hardware = Hardware.of(config.train)
        if hardware.device.type != "cuda":
            return cls(False, hardware.bf16, psutil.virtual_memory().total)
        memory = torch.cuda.get_device_properties(hardware.device).total_memory
        return cls(True, hardware.bf16, memory, host=psutil.virtual_memory().total)

    @classmethod
    def for_trials(
        cls, configs: Sequence[RunConfig], asked: ResourcesConfig, is_local: bool
    ) -> "Machine":
        config = configs[0]
        if not is_local:
            on_gpu = asked.gpu != 0 and config.train.device != "cpu"
            return cls(on_gpu, config.train.precision != "fp32", float("inf"), is_trial=True)
        here = cls.for_run(_changed(config, {"train.device": "cpu"}) if asked.gpu == 0 else config)
        gpu = 1 if asked.gpu == "auto" else asked.gpu
        room = 1 / gpu if here.on_gpu else (os.cpu_count() or 1) / asked.cpu
        return replace(here, at_once=max(1, min(int(room), len(configs))), is_trial=True)

    def needs(self, config: RunConfig) -> Needs:
        model, train = _model(config), config.train
        sizes = sizes_of(model, self.bf16, not self.on_gpu)
        copy = 4 * sizes.learning
        state = copy * (1 + MOMENTS[model.optimiser] + bool(train.average))
        probes = config.curriculum.learns and config.curriculum.reward_kind.probes
        is_lean = self.is_trial and not train.keep_optimiser
        checkpoint = state + copy  # with the best weights
        last = copy * (1 if train.select else 2) if is_lean else checkpoint + copy
        in_transit = COPIES_IN_TRANSIT * state if self.is_trial or train.workers > 1 else copy
        return Needs(
            weights=sizes.frozen + state + copy,
            passing=sizes.a_pass + copy * (self.bf16 / 2 + PROBE_COPIES * probes),
            # Beside a trial's actors are its own process, and the command with Ray.
            host=LIBRARIES * (train.workers + 2 * self.is_trial) + copy + in_transit,
            running=3 * checkpoint + copy * (not is_lean),  # two, and the next as it is written
            finished=last + copy + sizes.tokeniser,
            download=sizes.download,
        )

    def memory_of(self, config: RunConfig, passing: bool = True) -> float:
        """On the device: the most, or without `passing` the least."""
        needs = self.needs(config)
        own = needs.weights + passing * needs.passing
        return own if self.on_gpu else own * config.train.workers + needs.host

    @property
    def name(self) -> str:
        return "the GPU" if self.on_gpu else "this machine"


def describe_needs(configs: Sequence[RunConfig], machine: Machine) -> str:
    """Of trials that all have a pretrained model."""
    largest = max(configs, key=machine.memory_of)
    needs, tokens = machine.needs(largest), _model(largest).micro_batch_tokens
    memory = f"{size(machine.memory_of(largest))} of memory"
    if machine.on_gpu:
        memory += f" on a GPU and {size(needs.host)} on its host"
    finished = sum(machine.needs(each).finished for each in configs)
    return (
        f"A trial needs up to about {memory}, with passes of {tokens:,} tokens. On disk it takes "
        f"{size(needs.running)} while it runs and {size(needs.finished)} after, so "
        f"{len(configs):,} trial(s) leave {size(finished)}."
    ) + (f" The model is a download of {size(needs.download)}." if needs.download else "")


def require_room(configs: Sequence[RunConfig], machine: Machine, out: Path) -> None:
    """Refuse what cannot fit however short its conversations are, and warn of what may not."""
    if not (configs := _pretrained(configs)):
        return
    for config in configs:
        if (least := machine.memory_of(config, passing=False)) > machine.memory:
            raise UserError(
                f"This model needs {size(least)} of memory before it reads a token, and "
                f"{machine.name} has {size(machine.memory)}. {_remedy(config, machine)}"
            )
    largest = max(configs, key=machine.memory_of)
    if (most := machine.memory_of(largest)) * machine.at_once > machine.memory:
        said, remedy = "A full pass", _remedy(largest, machine)
        if most <= machine.memory:
            most, said = most * machine.at_once, f"Running {machine.at_once} trials at once"
            remedy = f"Raise resources.{'gpu' if machine.on_gpu else 'cpu'}, so that fewer do."
        has = f"{machine.name} has {size(machine.memory)}"
        log.warning(f"{said} may take {size(most)} of memory, and {has}. {remedy}")
    needs = [machine.needs(each) for each in configs]
    if (host := max(each.host for each in needs)) > machine.host:
        log.warning(
            f"Checkpoints may take {size(host)} of the host's memory, and it has "
            f"{size(machine.host)}. With model.lora they are small."
        )
    disk = sum(each.finished for each in needs[1:]) + max(needs[0].running, needs[0].finished)
    place = next(each for each in (out.absolute(), *out.absolute().parents) if each.exists())
    # What an interrupted command left is part of that.
    free = shutil.disk_usage(place).free + sum(each.stat().st_size for each in _checkpoints(out))
    if disk > free:
        remedy = "" if _model(largest).lora else f", or set model.lora={RANK}"
        raise UserError(
            f"This needs {size(disk)} of disk, and {place} has {size(free)} free. "
            f"Choose another --out{remedy}."
        )


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"


def _checkpoints(out: Path) -> Iterator[Path]:
    for folder in [*out.glob("checkpoints"), *out.glob("*/checkpoints")]:
        if not (folder.parent / "result.json").exists():
            yield from folder.iterdir()


def _remedy(config: RunConfig, machine: Machine) -> str:
    """The mildest settings under which a full pass fits."""
    saving, fewer = {"model.gradient_checkpointing": True}, {"model.micro_batch_tokens": FEW_TOKENS}
    lora = {"model.lora": _model(config).lora or RANK}
    for weights in ({}, lora, lora | {"model.load_in_4bit": True}):
        for passes in ({}, saving, saving | fewer):
            changes: dict[str, Any] = weights | passes
            if (most := machine.memory_of(_changed(config, changes))) <= machine.memory:
                new = (key for key in changes if _changed(config, {key: changes[key]}) != config)
                words = " ".join(f"{key}={str(changes[key]).lower()}" for key in new)
                return f"With {words} it needs about {size(most)}."
    return "It is too large even in 4 bits: choose a smaller model.path."


def _changed(config: RunConfig, changes: dict[str, Any]) -> RunConfig:
    for key, value in changes.items():
        section, name = key.split(".")
        part = getattr(config, section).model_copy(update={name: value})
        config = config.model_copy(update={section: part})
    return config


def _model(config: RunConfig) -> PretrainedSettings:
    assert isinstance(config.model, PretrainedSettings)
    return config.model


def _pretrained(configs: Sequence[RunConfig]) -> list[RunConfig]:
    return [each for each in configs if isinstance(each.model, PretrainedSettings)]

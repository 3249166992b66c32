"""Where a model computes, and in which number format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ray_amcl.config.run import TrainConfig
from ray_amcl.errors import RunError, UserError

LESS_MEMORY = (
    "Raise train.accumulate, or lower train.batch_size, model.max_context or the model's size. "
    "For a model from Hugging Face, lower model.micro_batch_tokens, or set model.lora and "
    "model.gradient_checkpointing."
)
WEIGHTS_A_THREAD = 4_000_000
# Not cuDNN's, which plans again for each new shape, and ours change with every batch.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool
    threads: int | None = None  # by default, as many as torch has

    @classmethod
    def of(cls, config: TrainConfig) -> "Hardware":
        if config.threads:
            torch.set_num_threads(config.threads)
        found = "cuda" if torch.cuda.is_available() else "cpu"
        device = torch.device(found if config.device == "auto" else config.device)
        if device.type == "cuda":
            if (device.index or 0) >= (gpus := torch.cuda.device_count()):
                raise UserError(f"train.device is {config.device}, but torch finds {gpus} GPU(s).")
            # With buffers of one size, cuBLAS and cuDNN's RNNs repeat their results.
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        bf16 = _has_bf16(device) if config.precision == "auto" else config.precision == "bf16"
        return cls(device, bf16, config.threads)

    def suited_to(self, model: torch.nn.Module) -> "Hardware":
        """Threads gain a small model little, and on a busy machine each waits for the others."""
        useful = 1 + sum(each.numel() for each in model.parameters()) // WEIGHTS_A_THREAD
        return replace(self, threads=self.threads or min(useful, torch.get_num_threads()))

    def describe(self) -> dict[str, str]:
        found = {"device": self.device.type, "precision": "bf16" if self.bf16 else "fp32"}
        return found | ({"gpu": self._library.get_device_name(self.device)} if self._gpus else {})

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Autocast, threads and kernels, with running out of memory as a `RunError`."""
        try:
            with (
                torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16),
                _gpu_kernels() if self._gpus else nullcontext(),
                _threads(self.threads or torch.get_num_threads()),
            ):
                yield
        except (MemoryError, RuntimeError) as error:
            # On a CPU, torch has no class for it.
            typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
            if typed or "DefaultCPUAllocator" in str(error):
                raise RunError(f"Out of memory on {self.device}. {LESS_MEMORY}") from error
            raise

    def seed(self, seed: int) -> None:
        """`torch.manual_seed` would also reset every other GPU, which the caller may be using."""
        torch.default_generator.manual_seed(seed)
        for gpu in self._gpus:
            with self._library.device(gpu):
                self._library.manual_seed(seed)

    def random_state(self) -> list[torch.Tensor]:
        return [torch.get_rng_state(), *(self._library.get_rng_state(gpu) for gpu in self._gpus)]

    def set_random_state(self, state: list[torch.Tensor]) -> None:
        """After this, as after `seed`, cuDNN builds its RNNs' dropout state again when it next
        needs it. That is slow, but the state cannot be saved, so an exact resume depends on it."""
        torch.set_rng_state(state[0])
        for gpu, saved in zip(self._gpus, state[1:], strict=False):
            self._library.set_rng_state(saved, gpu)

    @contextmanager
    def own_randomness(self) -> Iterator[None]:
        """Whatever is drawn or seeded inside, torch's generators are afterwards as they were."""
        before = self.random_state()
        try:
            yield
        finally:
            self.set_random_state(before)

    @property
    def _gpus(self) -> list[torch.device]:
        return [] if self.device.type == "cpu" else [self.device]

    @property
    def _library(self) -> Any:
        return torch.get_device_module(self.device)


def share_gpus(own: str, everyones: Sequence[str]) -> None:
    """Before CUDA starts: see every worker's GPU, as NCCL needs to, and compute on `own`."""
    visible = sorted(everyones)
    name = "HIP_VISIBLE_DEVICES" if torch.version.hip else "CUDA_VISIBLE_DEVICES"
    os.environ[name] = ",".join(visible)
    torch.cuda.set_device(visible.index(own))


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _gpu_kernels() -> Iterator[None]:
    """Deterministic ones where torch has them. A warning names any operation that has none."""
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(before or "warn")
    try:
        with sdpa_kernel(_ATTENTION):
            yield
    finally:
        torch.set_deterministic_debug_mode(before)


def _has_bf16(device: torch.device) -> bool:
    """In hardware, that is: emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()

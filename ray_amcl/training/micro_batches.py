"""Gradient accumulation and data parallelism: one step on a batch split into micro-batches."""

import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed, nn

from ray_amcl.config.run import RunConfig
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.errors import UserError
from ray_amcl.models.base import DialogueModel, Loss, Update, model_class, require_open_step
from ray_amcl.seeds import derive
from ray_amcl.training.hardware import Hardware


@dataclass(frozen=True)
class Worker:
    """One of `count` processes, which hold the same model and draw the same batches."""

    rank: int = 0
    count: int = 1

    def join(self, meeting: Path, device: torch.device) -> None:
        """Wait for the others. They meet through a file, and then talk over loopback alone."""
        loopback = socket.if_indextoname(1)
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        backend = distributed.get_default_backend_for_device(device)
        # Not a file:// address, whose escapes for spaces and other letters torch leaves in.
        store = distributed.FileStore(str(meeting), self.count)
        distributed.init_process_group(backend, store=store, world_size=self.count, rank=self.rank)

    def mean(self, *tensors: Tensor) -> None:
        """Over the workers, in place."""
        if self.count > 1:
            for pending in [distributed.all_reduce(each, async_op=True) for each in tensors]:
                pending.wait()
            for each in tensors:
                each /= self.count

    def average_gradients(self, parameters: list[nn.Parameter]) -> None:
        """In place, at each optimiser's step, so that a model's extra steps are shared too.

        `DistributedDataParallel` expects one backward pass for each forward pass. Under torch 2.13
        the adversarial models' extra steps make it raise, or let the workers drift apart.
        """
        # A weight that no worker used keeps no gradient, or Adam's momentum would move it.
        used = [float(each.grad is not None) for each in parameters]
        self.mean(shares := torch.tensor(used, device=parameters[0].device))
        for each, share in zip(parameters, shares.tolist(), strict=True):
            if share and each.grad is None:
                each.grad = torch.zeros_like(each)
        self.mean(*_separate_gradients(parameters))


ALONE = Worker()


def require_splittable(config: RunConfig) -> None:
    if config.train.micro_batches > 1:
        key = "train.workers" if config.train.workers > 1 else "train.accumulate"
        require_open_step(config.model, key)
        if model_class(config.model).update is not DialogueModel.update:
            raise UserError(f"{key} cannot split the step in {config.model.name}'s own `update`.")


def train_step(model: DialogueModel, indices: np.ndarray, step: int) -> Update:
    if type(model).update is not DialogueModel.update:
        return model.update(indices, step)
    loss = model.training_loss(model.training_pairs(indices), step)
    next(iter(model.optimisers.values()))(loss.scalar(), step)
    logs = {name: value.detach() for name, value in {**loss.logs, **loss.extra_steps()}.items()}
    margins = torch.zeros_like(loss.nats) if loss.margins is None else loss.margins.detach()
    return Update(loss.nats.detach() / loss.tokens, margins / loss.tokens, logs)


def accumulated_step(
    model: DialogueModel,
    micro_batches: list[np.ndarray],
    step: int,
    seed: int,
    hardware: Hardware,
    worker: Worker,
) -> dict[str, Tensor]:
    """Take the step of the whole batch, and give its `loss`, `margin` and logs, as scalars.

    A model's extra steps need the graph of their pairs, so they get the worker's last micro-batch.
    """
    optimiser = next(iter(model.optimisers.values()))
    by_pair, by_token = [], []  # a row of sums for each micro-batch

    def losses() -> Iterator[Loss]:
        for number in range(worker.rank, len(micro_batches), worker.count):
            # So its dropout and its noise are the same, whichever worker takes it.
            hardware.seed(derive(seed, f"piece {number} of step {step}"))
            for part, _ in model.micro_batches(model.training_pairs(micro_batches[number])):
                yield model.training_loss(part, step)

    for loss in losses():
        tokens = loss.tokens.sum().float()
        optimiser.backward(loss.scalar() * tokens)
        gradients = _separate_gradients(optimiser.parameters)
        margins = torch.zeros_like(loss.nats) if loss.margins is None else loss.margins
        by_pair.append((torch.stack([loss.nats, margins]) / loss.tokens).detach().sum(1))
        by_token.append(torch.stack([tokens, *(tokens * v.detach() for v in loss.logs.values())]))

    pair_sums, token_sums = torch.stack(by_pair).sum(0), torch.stack(by_token).sum(0)
    worker.mean(pair_sums, token_sums)
    while gradients:  # emptied, so that the step can free them
        gradients.pop().div_(token_sums[0])
    optimiser.step(step)
    extra = {name: value.detach().clone() for name, value in loss.extra_steps().items()}
    worker.mean(*extra.values())
    pairs = sum(map(len, micro_batches))
    means = [*pair_sums * worker.count / pairs, *token_sums[1:] / token_sums[0]]
    return dict(zip(["loss", "margin", *loss.logs], means, strict=True)) | extra


def losses_in_parts(
    model: DialogueModel, pairs: Pairs, step: int, chosen: np.ndarray
) -> Iterator[Tensor]:
    """Scalars that sum to the loss of the `chosen` pairs. Each is computed when it is asked for."""
    for part, share in model.micro_batches(pairs.take(chosen)):
        yield model.training_loss(part, step).scalar() * share


def _separate_gradients(parameters: list[nn.Parameter]) -> list[Tensor]:
    """Their gradients, once no two share memory, so that each can be changed in place.

    Where a model adds views of two weights, as an LSTM may its biases, autograd gives both one.
    """
    by_address: dict[int, Tensor] = {}
    for each in parameters:
        if each.grad is not None:
            if each.grad.data_ptr() in by_address:
                each.grad = each.grad.clone()
            by_address[each.grad.data_ptr()] = each.grad
    return list(by_address.values())

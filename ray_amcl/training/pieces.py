"""A training step whose batch is split: in pieces to save memory, and over workers."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed, nn

from ray_amcl.config.run import RunConfig
from ray_amcl.errors import UserError
from ray_amcl.models.base import DialogueModel, model_class, require_open_step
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
        # A weight that no worker used keeps no gradient, or Adam's momentum would move it.
        used = [float(each.grad is not None) for each in parameters]
        self.mean(shares := torch.tensor(used, device=parameters[0].device))
        means = {  # of copies, since autograd may give two weights one tensor as their gradient
            each: torch.zeros_like(each) if each.grad is None else each.grad.clone()
            for each, share in zip(parameters, shares.tolist(), strict=True)
            if share
        }
        self.mean(*means.values())
        for each, mean in means.items():
            each.grad = mean


ALONE = Worker()


def require_splittable(config: RunConfig) -> None:
    if config.train.pieces > 1:
        key = "train.workers" if config.train.workers > 1 else "train.accumulate"
        require_open_step(config.model, key)
        if model_class(config.model).update is not DialogueModel.update:
            raise UserError(f"{key} cannot split the step in {config.model.name}'s own `update`.")


def step_in_pieces(
    model: DialogueModel,
    pieces: list[np.ndarray],
    step: int,
    seed: int,
    hardware: Hardware,
    worker: Worker,
) -> dict[str, Tensor]:
    """Take the step of the whole batch, and give its `loss`, `margin` and logs, as scalars.

    A model's extra steps need the graph of their pairs, so they get each worker's last piece.
    """
    optimiser = next(iter(model.optimisers.values()))
    totals: dict[nn.Parameter, Tensor] = {}
    by_pair, by_token = [], []  # a row of sums for each piece
    for number in range(worker.rank, len(pieces), worker.count):
        # So its dropout and its noise are the same, whichever worker takes it.
        hardware.seed(derive(seed, f"piece {number} of step {step}"))
        loss = model.training_loss(model.training_pairs(pieces[number]), step)
        tokens = loss.tokens.sum().float()
        optimiser.optimiser.zero_grad()
        optimiser.backward(loss.scalar() * tokens)
        for each in optimiser.parameters:
            if each.grad is not None:
                totals[each] = totals.get(each, 0) + each.grad
        margins = torch.zeros_like(loss.nats) if loss.margins is None else loss.margins
        by_pair.append((torch.stack([loss.nats, margins]) / loss.tokens).detach().sum(1))
        by_token.append(torch.stack([tokens, *(tokens * v.detach() for v in loss.logs.values())]))

    pair_sums, token_sums = torch.stack(by_pair).sum(0), torch.stack(by_token).sum(0)
    worker.mean(pair_sums, token_sums)
    for each in list(totals):
        each.grad = totals.pop(each).div_(token_sums[0])
    optimiser.step(step)
    extra = {name: value.detach().clone() for name, value in loss.extra_steps().items()}
    worker.mean(*extra.values())
    means = [*pair_sums * worker.count / sum(map(len, pieces)), *token_sums[1:] / token_sums[0]]
    return dict(zip(["loss", "margin", *loss.logs], means, strict=True)) | extra

"""Matrix products over a number of rows that changes with every batch.

On a CPU, torch's bf16 products go through oneDNN, which compiles a kernel for each new shape: some
3 ms and 0.7 MB, often more than the product. Rounding the rows up leaves few shapes to compile.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ray_amcl.models.tensors import round_up


def lowered(*tensors: Tensor) -> list[Tensor]:
    """In autocast's format, where it is on: autocast itself does not reach into our kernels."""
    device = tensors[0].device.type
    if not torch.is_autocast_enabled(device):
        return list(tensors)
    return [tensor.to(torch.get_autocast_dtype(device)) for tensor in tensors]


def steadied(rows: Tensor) -> Tensor:
    """[..., rows, width], with a few more rows of zeros where that saves compiling."""
    count = rows.shape[-2]
    if count <= 64 or not (rows.is_cpu and rows.dtype == torch.bfloat16):
        return rows
    extra = round_up(count, 5 if count > 512 else 4) - count
    return F.pad(rows, (0, 0, 0, extra)) if extra else rows


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """[D, rows, inputs] × [D, inputs, outputs], plus [D, 1, outputs]."""
    steady = steadied(rows)
    result = torch.bmm(steady, weight) if bias is None else torch.baddbmm(bias, steady, weight)
    return result if steady is rows else result[:, : rows.shape[1]]


def summed_outer(left: Tensor, right: Tensor) -> Tensor:
    """[D, rows, m] and [D, rows, n] to [D, m, n]: the gradient of a weight."""
    return steadied(left).mT @ steadied(right)


class Linear(nn.Linear):
    """For [rows, inputs] with a row a token or a turn."""

    def forward(self, rows: Tensor) -> Tensor:
        result = super().forward(steadied(lowered(rows)[0]))
        # The gradient of a slice is a fresh copy, even where it cuts nothing off.
        return result if len(result) == len(rows) else result[: len(rows)]

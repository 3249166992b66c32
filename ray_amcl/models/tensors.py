"""What word models and pretrained models both do to tensors."""

import numpy as np
import torch
from torch import Tensor


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """To the device, without waiting for the work that is queued on it."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def round_up(count: int, bits: int) -> int:
    """The next number with no more than `bits` significant binary digits."""
    unit = 1 << max(0, count.bit_length() - bits)
    return -(-count // unit) * unit


def nucleus(logits: Tensor, top_p: float, draws: Tensor) -> Tensor:
    """[rows] Tokens by inverse transform of `draws` [rows], which are uniform."""
    probabilities = logits.softmax(1)
    if top_p < 1:
        ranked = probabilities.sort(1, descending=True).values
        last = (ranked.cumsum(1) < top_p).sum(1, keepdim=True).clamp_max(logits.shape[1] - 1)
        probabilities = probabilities * (probabilities >= ranked.gather(1, last))
    cumulative = probabilities.cumsum(1)
    tokens = torch.searchsorted(cumulative, draws[:, None] * cumulative[:, -1:])[:, 0]
    # A diverged model's NaN sorts past the last token. The trainer reports it by the loss.
    return tokens.clamp_max(logits.shape[1] - 1)

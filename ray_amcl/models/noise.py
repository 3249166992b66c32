"""Random numbers for a batch, a row for each pair."""

import numpy as np
import torch
from torch import Tensor

from ray_amcl.models.tensors import upload


class Noise:
    """Fresh at every draw, from torch's generator: for training."""

    def __init__(self, rows: int, device: torch.device) -> None:
        self.rows, self.device = rows, device

    def uniform(self, *shape: int) -> Tensor:
        """[rows, *shape], strictly between 0 and 1."""
        return torch.rand(self.rows, *shape, device=self.device).clamp_min(2**-25)

    def normal(self, *shape: int) -> Tensor:
        return torch.special.ndtri(self.uniform(*shape))

    def gumbel(self, *shape: int) -> Tensor:
        return -(-self.uniform(*shape).log()).log()


class FixedNoise(Noise):
    """A function of the seed and each row's key: a pair draws alike in any batch, in any round."""

    def __init__(self, keys: np.ndarray, seed: int, device: torch.device) -> None:
        super().__init__(len(keys), device)
        self._keys = _scramble(keys.astype(np.uint64) + _scramble(np.array([seed], np.uint64)))

    def uniform(self, *shape: int) -> Tensor:
        self._keys = _scramble(self._keys)
        bits = _scramble(self._keys[:, None] + np.arange(1, np.prod(shape) + 1, dtype=np.uint64))
        values = ((bits >> np.uint64(41)).astype(np.float32) + 0.5) / 2**23
        return upload(values.reshape(self.rows, *shape), self.device)


def _scramble(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing function (Steele et al. 2014)."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))

"""Diagonal Gaussians over a latent variable, and mixtures of them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ray_amcl.models.noise import Noise

# Of the Gumbel-softmax. It shapes the gradient alone, since the choice itself is hard.
TEMPERATURE = 0.1


class Gaussian(NamedTuple):
    mean: Tensor  # [rows, latent]
    log_variance: Tensor  # likewise

    def sample(self, noise: Noise) -> Tensor:
        """[rows, latent] By the reparameterisation trick."""
        return self.mean + (self.log_variance / 2).exp() * noise.normal(self.mean.shape[1])

    def kl(self, prior: "Gaussian | None" = None) -> Tensor:
        """[rows] KL(self ‖ prior) in nats. The default prior is the standard normal."""
        mean, log_variance = prior or (torch.zeros_like(self.mean),) * 2
        log_ratio = self.log_variance - log_variance
        distance = (self.mean - mean).square() / log_variance.exp()
        return (log_ratio.expm1() - log_ratio + distance).sum(1) / 2


class LatentNetwork(nn.Sequential):
    """Two tanh layers and a linear one, in fp32: a KL is a sum of small differences."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__(
            *(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()),
            nn.Linear(width, outputs),
        )

    def forward(self, *inputs: Tensor) -> Tensor:
        """Each input is [rows, its width]."""
        with torch.autocast(inputs[0].device.type, enabled=False):
            return super().forward(torch.cat([each.float() for each in inputs], -1))


class GaussianNetwork(nn.Module):
    """A prior or a recognition network."""

    def __init__(self, inputs: int, width: int, latent: int) -> None:
        super().__init__()
        self.layers = LatentNetwork(inputs, width, 2 * latent)

    def forward(self, *inputs: Tensor) -> Gaussian:
        mean, log_variance = self.layers(*inputs).chunk(2, -1)
        # From a variance of 1, the decoder learns to ignore z before the means can outgrow it.
        return Gaussian(mean, log_variance + math.log(0.1))


class Mixture(NamedTuple):
    logits: Tensor  # [rows, components]; -inf for a component that is missing
    mean: Tensor  # [rows, components, latent]
    log_variance: Tensor  # likewise

    def components(self, noise: Noise) -> Tensor:
        """[rows, components, latent] A sample of each, by the reparameterisation trick."""
        return self.mean + (self.log_variance / 2).exp() * noise.normal(*self.mean.shape[1:])

    def choose(self, noise: Noise) -> Tensor:
        """[rows, latent] A sample of the mixture, by straight-through Gumbel-softmax."""
        count = self.logits.shape[1]
        soft = ((self.logits + noise.gumbel(count)) / TEMPERATURE).softmax(1)
        return self._weighted(F.one_hot(soft.argmax(1), count) + (soft - soft.detach()), noise)

    def blend(self, noise: Noise) -> Tensor:
        """[rows, latent] The components' samples, summed by their weights."""
        return self._weighted(self.logits.softmax(1), noise)

    def _weighted(self, weights: Tensor, noise: Noise) -> Tensor:
        return (weights[..., None] * self.components(noise)).sum(1)


class MixtureNetwork(nn.Module):
    """PriNet and RecNet of Lei et al.'s Eqs. 1 and 3: two tanh layers, then each component."""

    def __init__(self, inputs: int, latent: int, components: int, variance: float = 1) -> None:
        """`variance` is that of the components before any training."""
        super().__init__()
        self.latent, self.variance = latent, variance
        width = max(latent, 64)
        self.layers = nn.Sequential(
            *(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()),
            nn.Linear(width, components * (1 + 2 * latent)),
        )

    def forward(self, *inputs: Tensor) -> Mixture:
        """Each input is [rows, width]."""
        outputs = self.layers(torch.cat(inputs, -1)).unflatten(-1, (-1, 1 + 2 * self.latent))
        logits, mean, log_variance = outputs.split([1, self.latent, self.latent], -1)
        return Mixture(logits[..., 0], mean, log_variance + math.log(self.variance))

"""What the conditional variational autoencoders share: a Gaussian z, and its lower bound."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import HeldOut, Loss, Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.word.base import loss_of
from ray_amcl.models.word.conditioned import ConditionedModel
from ray_amcl.models.word.encoding import START, UNKNOWN, Targets
from ray_amcl.models.word.layers.gaussian import GaussianNetwork


class Inferred(NamedTuple):
    """What comes of having seen the response."""

    condition: Tensor  # [pairs, width] with z from the posterior
    kl: Tensor  # [pairs] nats from the posterior to the prior
    logs: Mapping[str, Tensor] = {}  # [pairs] each: parts of `kl` worth watching


class VariationalModel(ConditionedModel):
    """Subclasses give `condition`, which draws from the prior, and `infer`."""

    def __init__(
        self, settings: Any, setup: Setup, context: int, code: int | None = None, **decoder: Any
    ) -> None:
        """`context` is the width of a context's vector, and `code` that of what joins it in the
        condition: by default z itself. A response's vector is 2 × hidden."""
        hidden, latent = settings.hidden, settings.latent_size
        super().__init__(settings, setup, context + (code or latent), **decoder)
        self.prior = GaussianNetwork(context, hidden, latent)
        self.recognition = GaussianNetwork(context + 2 * hidden, hidden, latent)

    def infer(self, pairs: Pairs, noise: Noise) -> Inferred:
        raise NotImplementedError

    def conditioned_on(self, context: Tensor, z: Tensor) -> Tensor:
        return torch.cat([context.float(), z], -1)

    def from_prior(self, context: Tensor, noise: Noise) -> Tensor:
        return self.conditioned_on(context, self.prior(context).sample(noise))

    def from_posterior(self, context: Tensor, response: Tensor, noise: Noise) -> Inferred:
        posterior = self.recognition(context, response)
        condition = self.conditioned_on(context, posterior.sample(noise))
        return Inferred(condition, posterior.kl(self.prior(context)))

    def auxiliary_losses(self, condition: Tensor, targets: Targets) -> dict[str, Tensor]:
        """[pairs] each, by name. They are added to the bound."""
        return {}

    def excess(self, kl: Tensor) -> Tensor:
        """How far the mean of `kl` [pairs] is above `free_nats`: what each pair is charged."""
        return (kl.mean() - self.settings.free_nats).relu()

    def objective(self, pairs: Pairs, noise: Noise, step: int) -> Loss:
        """The negative lower bound, with the KL term's weight rising from 0 to 1."""
        (condition, kl, logs), targets = self.infer(pairs, noise), self.responses(pairs)
        fit = self.fit_given(condition, self._with_words_dropped(targets))
        auxiliary = self.auxiliary_losses(condition, targets)
        weight = min(1.0, (step + 1) / max(1.0, self.settings.kl_annealing * self.setup.steps))
        sums = {"reconstruction": fit.nats, "kl": kl, **logs, **auxiliary}
        bound = fit.per_token(sum(auxiliary.values(), fit.nats + weight * self.excess(kl)))
        return loss_of(fit, bound, logs={name: fit.per_token(each) for name, each in sums.items()})

    def held_out(self, pairs: Pairs, noise: Noise) -> HeldOut:
        unseen, (condition, kl, logs) = self.fit(pairs, noise), self.infer(pairs, noise)
        seen = self.fit_given(condition, self.responses(pairs))
        return HeldOut(unseen.nats, unseen.tokens, {"reconstruction": seen.nats, "kl": kl, **logs})

    def _with_words_dropped(self, targets: Targets) -> Targets:
        inputs = targets.inputs
        dropped = torch.rand(len(inputs), device=inputs.device) < self.settings.word_drop
        return targets._replace(inputs=inputs.masked_fill(dropped & (inputs != START), UNKNOWN))

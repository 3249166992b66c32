"""The collaborative CVAE (Shen et al. 2018).

An autoencoder learns a code for each response. A CVAE, which has no decoder of words to lean on,
learns to generate that code from noise. Scheduled sampling weans the decoder from the true code.
"""

from itertools import chain

import torch
from torch import Tensor

from ray_amcl.config.models.word import CvaeCoSettings
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Loss, Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.optimiser import Optimiser
from ray_amcl.models.word.base import loss_of
from ray_amcl.models.word.layers.gaussian import LatentNetwork
from ray_amcl.models.word.layers.hierarchy import HierarchicalEncoder
from ray_amcl.models.word.variational import Inferred, VariationalModel


class CvaeCo(VariationalModel):
    Settings = CvaeCoSettings

    def __init__(self, settings: CvaeCoSettings, setup: Setup) -> None:
        hidden = settings.hidden
        super().__init__(settings, setup, context=hidden, code=2 * hidden)
        self.encoder = HierarchicalEncoder(self.embedding, self.encoding, hidden)
        self.to_code = LatentNetwork(settings.latent_size, hidden, 2 * hidden)

    def make_optimisers(self) -> dict[str, Optimiser]:
        cvae = [*chain(*(m.parameters() for m in (self.prior, self.recognition, self.to_code)))]
        of_cvae = set(cvae)
        return {
            "autoencoder": self.optimiser_of(p for p in self.parameters() if p not in of_cvae),
            "cvae": self.optimiser_of(cvae),
        }

    def conditioned_on(self, context: Tensor, z: Tensor) -> Tensor:
        # A true code is a GRU's state, and so between -1 and 1.
        return super().conditioned_on(context, self.to_code(z).tanh())

    def condition(self, pairs: Pairs, noise: Noise) -> Tensor:
        return self.from_prior(self.encoder(pairs).context, noise)

    def infer(self, pairs: Pairs, noise: Noise) -> Inferred:
        context, code = self.encoder(pairs, responses=True)
        return self.from_posterior(context, code, noise)

    def keep_rate(self, step: int) -> float:
        """The share of pairs whose decoder gets the true code."""
        return max(0.0, 1 - (step + 1) / max(1.0, self.settings.weaning * self.setup.steps))

    def objective(self, pairs: Pairs, noise: Noise, step: int) -> Loss:
        """The autoencoder's phase, which moves the encoders and the decoder; then the CVAE's."""
        context, code = (each.float() for each in self.encoder(pairs, responses=True))
        generated, kl, _ = self.from_posterior(context, code, noise)
        keep = noise.uniform(1) < self.keep_rate(step)
        condition = torch.where(keep, torch.cat([context, code], -1), generated)
        fit = self.fit_given(condition, self.responses(pairs))

        def cvae_phase() -> dict[str, Tensor]:
            generated, kl, _ = self.from_posterior(context.detach(), code.detach(), noise)
            error = (generated[:, context.shape[1] :] - code.detach()).square().sum(1) / 2
            self.optimisers["cvae"]((kl + error).mean(), step)
            return {"kl": fit.per_token(kl), "code_error": error.mean()}

        # Without the KL, codes would grow so detailed that no draw from the prior is like them.
        bound = fit.per_token(fit.nats + self.excess(kl))
        return loss_of(fit, bound, logs={"reconstruction": fit.per_token()}, extra_steps=cvae_phase)

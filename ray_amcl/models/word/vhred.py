"""VHRED (Serban et al. 2017): HRED with a Gaussian latent variable for the response."""

from torch import Tensor

from ray_amcl.config.models.word import VhredSettings
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.word.layers.hierarchy import HierarchicalEncoder
from ray_amcl.models.word.variational import Inferred, VariationalModel


class Vhred(VariationalModel):
    Settings = VhredSettings

    def __init__(self, settings: VhredSettings, setup: Setup) -> None:
        super().__init__(settings, setup, context=settings.hidden)
        self.encoder = HierarchicalEncoder(self.embedding, self.encoding, settings.hidden)

    def condition(self, pairs: Pairs, noise: Noise) -> Tensor:
        return self.from_prior(self.encoder(pairs).context, noise)

    def infer(self, pairs: Pairs, noise: Noise) -> Inferred:
        context, response = self.encoder(pairs, responses=True)
        return self.from_posterior(context, response, noise)

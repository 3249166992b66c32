"""HRED (Serban et al. 2016): a GRU over each turn's words, one over the turns, and one to reply."""

from torch import Tensor

from ray_amcl.config.models.word import HredSettings
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.word.conditioned import ConditionedModel
from ray_amcl.models.word.layers.hierarchy import HierarchicalEncoder


class Hred(ConditionedModel):
    Settings = HredSettings

    def __init__(self, settings: HredSettings, setup: Setup) -> None:
        super().__init__(settings, setup, width=settings.hidden)
        self.encoder = HierarchicalEncoder(self.embedding, self.encoding, settings.hidden)

    def condition(self, pairs: Pairs, noise: Noise) -> Tensor:
        return self.encoder(pairs).context

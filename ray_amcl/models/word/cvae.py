"""CVAE (Zhao et al. 2017), on the LSTMs that Cai et al. give it."""

from torch import Tensor, nn

from ray_amcl.config.models.word import CvaeSettings
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.word.encoding import Packed, Targets
from ray_amcl.models.word.layers.output import WordOutput
from ray_amcl.models.word.layers.recurrent import Recurrent
from ray_amcl.models.word.variational import Inferred, VariationalModel


class Cvae(VariationalModel):
    Settings = CvaeSettings

    def __init__(self, settings: CvaeSettings, setup: Setup) -> None:
        width, hidden, layers = settings.embedding, settings.hidden, settings.layers
        super().__init__(settings, setup, context=2 * hidden, cell="lstm", layers=layers)
        self.encoder = Recurrent(
            "lstm", width, hidden, layers=layers, bidirectional=True, dropout=settings.dropout
        )
        self.to_bag = nn.Sequential(
            nn.Linear(2 * hidden + settings.latent_size, hidden),
            nn.Tanh(),
            WordOutput(hidden, self.encoding.size),
        )

    def condition(self, pairs: Pairs, noise: Noise) -> Tensor:
        return self.from_prior(self._context(pairs), noise)

    def infer(self, pairs: Pairs, noise: Noise) -> Inferred:
        response = self._summary(self.encoding.turns(pairs.turns, pairs.response))
        return self.from_posterior(self._context(pairs), response, noise)

    def auxiliary_losses(self, condition: Tensor, targets: Targets) -> dict[str, Tensor]:
        """z must predict the response's words without their order, so no decoder can ignore it."""
        if not self.settings.bag_of_words:
            return {}
        log_p = self.to_bag(condition).float().log_softmax(1)  # [pairs, vocabulary]
        places = targets.packing.rows * log_p.shape[1] + targets.outputs
        return {"bag_of_words": -targets.packing.sum(log_p.flatten().index_select(0, places))}

    def _context(self, pairs: Pairs) -> Tensor:
        return self._summary(self.encoding.joined_contexts(pairs, self.settings.max_context))

    def _summary(self, texts: Packed) -> Tensor:
        """[texts, 2 × hidden]"""
        ids, packing = texts
        return self.encoder.summary(self.encoder(self.embedding(ids), packing), packing)

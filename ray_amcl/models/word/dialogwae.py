"""DialogWAE (Gu et al. 2019): a Gaussian posterior, and a Gaussian or a mixture as its prior."""

from functools import partial

from ray_amcl.config.models.word import DialogWaeSettings
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Loss, Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.word.base import loss_of
from ray_amcl.models.word.wae import Wae


class DialogWae(Wae):
    Settings = DialogWaeSettings

    def __init__(self, settings: DialogWaeSettings, setup: Setup) -> None:
        super().__init__(settings, setup, prior=settings.prior_components)

    def objective(self, pairs: Pairs, noise: Noise, step: int) -> Loss:
        context, response = self.encode(pairs)
        z = self.from_response(context, response, noise)
        fit = self.reconstruct(context, z, self.responses(pairs))
        posterior = partial(self.from_response, context.detach(), response.detach(), noise)
        return loss_of(fit, extra_steps=lambda: self.play(context.detach(), posterior, noise, step))

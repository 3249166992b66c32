"""Adversarial dialogue generation (Li et al. 2017): Seq2Seq, rewarded for passing as a person."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from ray_amcl.config.models.word import SeqGanSettings
from ray_amcl.config.run import DecodingConfig
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Loss, Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.optimiser import Optimiser
from ray_amcl.models.word.base import WordEmbedding, loss_of
from ray_amcl.models.word.decoding import decode
from ray_amcl.models.word.encoding import Targets
from ray_amcl.models.word.layers.discriminator import Discriminator
from ray_amcl.models.word.seq2seq import Seq2Seq

# The share of the steps for which the discriminator trains before it gives any reward. With less,
# the first rewards are noise; with more, the run samples replies for longer.
HEAD_START = 0.1


class SeqGan(Seq2Seq):
    """The generator descends the likelihood loss at every step, which is the paper's pretraining
    and then its teacher forcing. The discriminator joins in first, and its reward later."""

    Settings = SeqGanSettings  # type: ignore[assignment]

    def __init__(self, settings: SeqGanSettings, setup: Setup) -> None:
        super().__init__(settings, setup)  # type: ignore[arg-type]
        embedding = WordEmbedding(settings, setup, self.encoding.size)
        self.discriminator = Discriminator(embedding, self.encoding, settings.hidden)

    def make_optimisers(self) -> dict[str, Optimiser]:
        of_discriminator = set(self.discriminator.parameters())
        return {
            "main": self.optimiser_of(p for p in self.parameters() if p not in of_discriminator),
            # It joins late, when the generator's rate is already falling.
            "discriminator": self.optimiser_of(
                self.discriminator.parameters(),
                learning_rate=self.settings.discriminator_rate,
                decay=0,
            ),
        }

    def objective(self, pairs: Pairs, noise: Noise, step: int) -> Loss:
        settings, progress = self.settings, step / self.setup.steps
        if progress < settings.pretraining - HEAD_START:
            return super().objective(pairs, noise, step)
        rewarded = progress >= settings.pretraining
        # The discriminator first meets the likeliest replies too, and learns that they are dull.
        greedy = not rewarded and step % 2 == 1
        real, sampled = self.responses(pairs), self.sample(pairs, greedy)
        advantage, train_discriminator = self.judge(pairs, real, sampled, step)
        encoded = self.encode(pairs)
        fit = self.fit_to(real, *encoded)
        loss = fit.per_token()
        if rewarded:
            # REINFORCE: its gradient makes a sample likelier by as much as it beat the baseline.
            surrogate = advantage * self.fit_to(sampled, *encoded).nats
            loss = loss + fit.per_token(surrogate)
        return loss_of(fit, loss, extra_steps=train_discriminator)

    def sample(self, pairs: Pairs, greedy: bool = False) -> Targets:
        """A response to each context, drawn word by word and cut where a real one would be."""
        noise = Noise(len(pairs), self.setup.device)
        drawing = DecodingConfig.model_construct(
            method="greedy" if greedy else "top_p", top_p=1.0, max_words=self.settings.max_words + 1
        )
        with torch.no_grad():
            # Real responses have unknown words, so their absence would give a sample away.
            replies = decode(self.step, self.begin(pairs, noise), drawing, noise, unknown=True)
        torch.clear_autocast_cache()  # the casts made just now pass no gradient
        return self.encoding.targets_of(replies)

    def judge(
        self, pairs: Pairs, real: Targets, sampled: Targets, step: int
    ) -> tuple[Tensor, Callable[[], dict[str, Tensor]]]:
        """Each sample's reward less its baseline [pairs], and the discriminator's step to come."""
        (of_real, of_sampled), baseline = self.discriminator(pairs, real, sampled)
        cross_entropy = (F.softplus(-of_real) + F.softplus(of_sampled)).mean() / 2
        reward = of_sampled.detach().sigmoid()
        advantage = reward - baseline

        def train_discriminator() -> dict[str, Tensor]:
            self.optimisers["discriminator"](cross_entropy + advantage.square().mean(), step)
            return {"discriminator": cross_entropy, "human": reward.mean()}

        return advantage.detach(), train_discriminator

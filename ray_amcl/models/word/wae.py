"""What the conditional Wasserstein autoencoders share. Equations are Lei et al.'s."""

import math
from collections.abc import Callable
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ray_amcl.config.models.word import WaeSettings
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import HeldOut, Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.optimiser import Optimiser
from ray_amcl.models.word.conditioned import ConditionedModel
from ray_amcl.models.word.encoding import Targets
from ray_amcl.models.word.layers.gaussian import MixtureNetwork
from ray_amcl.models.word.layers.hierarchy import HierarchicalEncoder
from ray_amcl.models.word.layers.output import WordFit


class Wae(ConditionedModel):
    """Reconstruction trains the encoder, RecNet, Q and the decoder. The game against the critic
    then draws the prior (PriNet, G) and the posterior (RecNet, Q) together."""

    def __init__(self, settings: WaeSettings, setup: Setup, prior: int, posterior: int = 1) -> None:
        """`prior` and `posterior` are how many components PriNet and RecNet put out."""
        hidden, latent = settings.hidden, settings.latent_size
        super().__init__(settings, setup, width=hidden + latent)
        self.encoder = HierarchicalEncoder(self.embedding, self.encoding, hidden)
        # The turns' GRU should reach a whole turn. The context's starts from a state of 0, and
        # from an even gate it soon learns to keep that and let nothing in.
        self.encoder.turn.start_keeping(0.88)
        self.encoder.context.start_keeping(0.02)
        self.prior = MixtureNetwork(hidden, latent, prior)
        # From a variance of 1, the decoder learns to ignore z before the means can outgrow it.
        self.recognition = MixtureNetwork(3 * hidden, latent, posterior, variance=0.01)
        self.g, self.q = _generator(latent), _generator(latent)
        self.critic = _three_layers(latent + hidden, hidden, 1)

    def make_optimisers(self) -> dict[str, Optimiser]:
        of_game = set(chain(self.prior.parameters(), self.g.parameters(), self.critic.parameters()))
        generators = nn.ModuleList([self.prior, self.g, self.recognition, self.q])
        game = {"optimiser": "rmsprop", "clip": math.inf}
        return {
            "reconstruction": self.optimiser_of(p for p in self.parameters() if p not in of_game),
            "generators": self.optimiser_of(
                generators.parameters(), learning_rate=self.settings.generator_rate, **game
            ),
            "critic": self.optimiser_of(
                self.critic.parameters(), learning_rate=self.settings.critic_rate, **game
            ),
        }

    def encode(self, pairs: Pairs, responses: bool = True) -> tuple[Tensor, Tensor]:
        """h(c) and h(r), in fp32 for the latent networks."""
        context, response = self.encoder(pairs, responses)
        # Left free, h(c) shrinks toward 0 while z is the easier source, and replies ignore it.
        return F.layer_norm(context.float(), context.shape[-1:]) / 2, response.float()

    def from_prior(self, context: Tensor, noise: Noise) -> Tensor:
        """[pairs, latent] Eq. 3."""
        with in_fp32(context):
            return self.g(self.prior(context).choose(noise))

    def from_response(self, context: Tensor, response: Tensor, noise: Noise) -> Tensor:
        """[pairs, latent] From the posterior of the gold response alone."""
        with in_fp32(context):
            return self.q(self.recognition(context, response).choose(noise))

    def condition(self, pairs: Pairs, noise: Noise) -> Tensor:
        context, _ = self.encode(pairs, responses=False)
        return torch.cat([context, self.from_prior(context, noise)], -1)

    def reconstruct(self, context: Tensor, z: Tensor, targets: Targets) -> WordFit:
        return self.fit_given(torch.cat([context, z], -1), targets)

    def held_out(self, pairs: Pairs, noise: Noise) -> HeldOut:
        (context, response), targets = self.encode(pairs), self.responses(pairs)
        unseen = self.reconstruct(context, self.from_prior(context, noise), targets)
        seen = self.reconstruct(context, self.from_response(context, response, noise), targets)
        return HeldOut(unseen.nats, unseen.tokens, {"reconstruction": seen.nats})

    def play(
        self, context: Tensor, posterior: Callable[[], Tensor], noise: Noise, step: int
    ) -> dict[str, Tensor]:
        """The generators descend Eq. 7 once, and the critic ascends it `critic_steps` times.

        Neither moves the encoder, so every step uses the encodings of the reconstruction step:
        `context` is detached, and `posterior` draws a fresh z [pairs, latent] from such encodings.
        """
        with in_fp32(context):
            gap = self.critic_gap(context, posterior(), self.from_prior(context, noise))
            self.optimisers["generators"](gap, step)
            for _ in range(self.settings.critic_steps):
                with torch.no_grad():
                    samples = posterior(), self.from_prior(context, noise)
                penalty = self.gradient_penalty(context, *samples, noise.uniform(1))
                loss = self.settings.gradient_penalty * penalty - self.critic_gap(context, *samples)
                self.optimisers["critic"](loss, step)
        return {"wasserstein": gap}

    def critic_gap(self, context: Tensor, posterior: Tensor, prior: Tensor) -> Tensor:
        """Eq. 7."""
        scores = self.critic(
            torch.cat([torch.stack([posterior, prior]), context.expand(2, -1, -1)], -1)
        )
        return scores[0].mean() - scores[1].mean()

    def gradient_penalty(
        self, context: Tensor, posterior: Tensor, prior: Tensor, share: Tensor
    ) -> Tensor:
        """How far the critic's slope is from 1, `share` [pairs, 1] of the way between the two."""
        between = posterior.lerp(prior, share).requires_grad_()
        scores = self.critic(torch.cat([between, context], -1))
        (slope,) = torch.autograd.grad(scores.sum(), between, create_graph=True)
        return (slope.norm(dim=1) - 1).square().mean()


def in_fp32(tensor: Tensor) -> torch.autocast:
    """The latent networks are too small to gain from bf16, and the penalty is of small errors."""
    return torch.autocast(tensor.device.type, enabled=False)


def _three_layers(inputs: int, width: int, outputs: int) -> nn.Sequential:
    layers = nn.Linear(inputs, width), nn.Linear(width, width), nn.Linear(width, outputs)
    for layer in layers:  # torch's default would shrink the noise sixfold in variance at each layer
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])


def _generator(latent: int) -> nn.Sequential:
    # Without a bound on z, reconstruction spreads the posterior faster than the prior can follow.
    return _three_layers(latent, max(latent, 64), latent).append(
        nn.LayerNorm(latent, elementwise_affine=False)
    )

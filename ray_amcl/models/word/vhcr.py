"""VHCR (Park et al. 2018): VHRED with a conversation's latent variable, and utterance drop."""

import numpy as np
import torch
from torch import Tensor, nn

from ray_amcl.config.models.word import VhcrSettings
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.tensors import upload
from ray_amcl.models.word.layers.gaussian import Gaussian, GaussianNetwork
from ray_amcl.models.word.layers.hierarchy import HierarchicalEncoder
from ray_amcl.models.word.layers.packing import Packing
from ray_amcl.models.word.layers.recurrent import Recurrent
from ray_amcl.models.word.variational import Inferred, VariationalModel


class Vhcr(VariationalModel):
    """z_conv has a standard normal prior. The context GRU, z_utt and the decoder all see it."""

    Settings = VhcrSettings

    def __init__(self, settings: VhcrSettings, setup: Setup) -> None:
        hidden, latent = settings.hidden, settings.latent_size
        super().__init__(settings, setup, context=hidden + latent)
        self.encoder = HierarchicalEncoder(self.embedding, self.encoding, hidden, extra=latent)
        self.conversation = Recurrent("gru", 2 * hidden, hidden, bidirectional=True)
        self.conversation_recognition = GaussianNetwork(2 * hidden, hidden, latent)
        self.to_context_state = nn.Linear(latent, hidden)
        self.unknown_turn = nn.Parameter(torch.zeros(2 * hidden + 2))

    def condition(self, pairs: Pairs, noise: Noise) -> Tensor:
        history, packing, _ = self.encoder.history(pairs, responses=False)
        z_conv = noise.normal(self.settings.latent_size)
        return self.from_prior(self._context(history, packing, z_conv), noise)

    def infer(self, pairs: Pairs, noise: Noise) -> Inferred:
        history, packing, response = self.encoder.history(pairs, responses=True)
        posterior = self._conversation_posterior(history, packing, response)
        context = self._context(history, packing, posterior.sample(noise))
        condition, kl_utt, _ = self.from_posterior(context, response, noise)
        kl_conv = posterior.kl()
        return Inferred(condition, kl_conv + kl_utt, {"kl_conversation": kl_conv})

    def _conversation_posterior(
        self, history: Tensor, packing: Packing, response: Tensor
    ) -> Gaussian:
        """From each context's turns and then its response, none of them dropped."""
        whole = Packing(packing.lengths + 1, packing.device)
        rows, steps = whole.token_rows, whole.token_steps
        places = len(history) + rows
        earlier = np.flatnonzero(steps < packing.lengths[rows])
        places[earlier] = packing.index(rows[earlier], steps[earlier])
        turns = torch.cat([history[:, : response.shape[1]], response])  # without speakers' flags
        read = self.conversation(turns.index_select(0, upload(places, packing.device)), whole)
        return self.conversation_recognition(self.conversation.summary(read, whole))

    def _context(self, history: Tensor, packing: Packing, z_conv: Tensor) -> Tensor:
        """[pairs, hidden + latent] The context GRU's last state, and z_conv."""
        if self.training:
            draws = torch.rand(len(history), 1, device=history.device)
            history = torch.where(draws < self.settings.utterance_drop, self.unknown_turn, history)
        inputs = torch.cat([history.float(), packing.spread(z_conv)], -1)
        states = self.encoder.context(
            inputs, packing, self.to_context_state(z_conv).tanh()[:, None]
        )
        return torch.cat([self.encoder.context.summary(states, packing).float(), z_conv], -1)

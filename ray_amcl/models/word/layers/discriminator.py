"""Tells people's responses from a model's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.word.encoding import Encoding, Targets
from ray_amcl.models.word.layers.hierarchy import HierarchicalEncoder


class Discriminator(nn.Module):
    """A hierarchical encoder that reads the response as the dialogue's last turn."""

    def __init__(self, embedding: nn.Embedding, encoding: Encoding, hidden: int) -> None:
        super().__init__()
        self.encoder = HierarchicalEncoder(embedding, encoding, hidden)
        self.to_logit = nn.Linear(hidden, 1)
        self.to_baseline = nn.Linear(hidden, 1)

    def forward(self, pairs: Pairs, *responses: Targets) -> tuple[Tensor, Tensor]:
        """[responses, pairs] The logit that a person wrote each; and [pairs] the reward that a
        model's response is expected to earn, from its context alone."""
        context = self.encoder(pairs).context
        logits = torch.stack([self._judge(context, each) for each in responses])
        return logits, self.to_baseline(context.detach())[:, 0].float().sigmoid()

    def _judge(self, context: Tensor, response: Targets) -> Tensor:
        encoder, packing = self.encoder, response.packing
        words = encoder.turn(encoder.embedding(response.outputs), packing)
        # Neither speaker's flag is set, which marks the turn that is on trial.
        turn = F.pad(encoder.turn.summary(words, packing), (0, 2))
        return self.to_logit(encoder.context.step(turn, context[:, None])[0])[:, 0].float()

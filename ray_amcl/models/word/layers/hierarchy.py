"""The hierarchical encoder of HRED and its descendants: words to turns, turns to a context."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ray_amcl.corpus.pairs import Pairs, Turns
from ray_amcl.models.tensors import upload
from ray_amcl.models.word.encoding import Encoding
from ray_amcl.models.word.layers.packing import Packing
from ray_amcl.models.word.layers.recurrent import Recurrent


class Encoded(NamedTuple):
    context: Tensor  # [pairs, hidden] h(c)
    response: Tensor  # [pairs, 2 × hidden] h(r); no rows unless it was asked for


class HierarchicalEncoder(nn.Module):
    def __init__(
        self, embedding: nn.Embedding, encoding: Encoding, hidden: int, extra: int = 0
    ) -> None:
        """A model that joins `extra` numbers to each turn of `history` runs `context` itself."""
        super().__init__()
        self.embedding, self.encoding = embedding, encoding
        self.turn = Recurrent("gru", embedding.embedding_dim, hidden, bidirectional=True)
        self.context = Recurrent("gru", 2 * hidden + 2 + extra, hidden)

    def forward(self, pairs: Pairs, responses: bool = False) -> Encoded:
        history, packing, response = self.history(pairs, responses)
        return Encoded(self.context.summary(self.context(history, packing), packing), response)

    def history(self, pairs: Pairs, responses: bool) -> tuple[Tensor, Packing, Tensor]:
        """The context turns [turns, 2 × hidden + 2], each with a flag for whether the responder
        spoke it; their packing; and the responses as in `Encoded`."""
        context, speakers = pairs.context, pairs.turns.speakers
        wanted = np.concatenate([context.values, pairs.response]) if responses else context.values
        vectors = self.turns(pairs.turns, wanted)
        packing = Packing(context.lengths, self.encoding.device)
        is_own = speakers[context.values] == speakers[pairs.response][context.rows]
        flags = F.one_hot(packing.pack(is_own.astype(np.int64)), 2).to(vectors.dtype)
        history = vectors.index_select(0, packing.pack(np.arange(len(is_own))))
        return torch.cat([history, flags], -1), packing, vectors[len(is_own) :]

    def turns(self, turns: Turns, ids: np.ndarray) -> Tensor:
        """[ids, 2 × hidden] Turns with the same words are encoded once."""
        numbers: dict[bytes, int] = {}
        same = np.array([numbers.setdefault(turns.words[i].tobytes(), len(numbers)) for i in ids])
        tokens, packing = self.encoding.turns(turns, ids[np.unique(same, return_index=True)[1]])
        vectors = self.turn.summary(self.turn(self.embedding(tokens), packing), packing)
        return vectors.index_select(0, upload(same, self.encoding.device))

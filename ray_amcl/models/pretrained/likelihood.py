"""How well a network predicts responses, in as few tokens and as little memory as will do."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from ray_amcl.models.base import OPENING_TOKENS
from ray_amcl.models.pretrained.attention import no_padding_mask
from ray_amcl.models.pretrained.chat import Example
from ray_amcl.models.pretrained.passes import Passes
from ray_amcl.models.pretrained.replies import padded
from ray_amcl.models.pretrained.token_loss import TokenLoss
from ray_amcl.models.tensors import upload

# What one more pass through the network costs, in tokens. A GPU's is a guess.
PASS_ON_CPU, PASS_ON_GPU = 64, 2048
LOGITS_AT_ONCE = 1 << 25
PARTS_KEPT = 4  # of that size. Any more logits are computed again in the backward pass
PLAIN_ATTENTION = 640  # the widest rows that take it for speed: its memory grows with the square


class Fit(NamedTuple):
    """All are [pairs]. The first three are summed over the response's tokens."""

    nats: Tensor
    tokens: Tensor
    margins: Tensor  # the gold token's probability less the best other's
    opening: Tensor  # the mean probability of the first `OPENING_TOKENS`
    ending: Tensor  # the probability of going on at each token, and of ending at the end


class Likelihood:
    """The layers' states are taken on their way into the output layer, at the responses alone."""

    def __init__(self, network: Any, passes: Passes, end: int, plain_attention: bool) -> None:
        self.network, self.passes, self.plain_attention = network, passes, plain_attention
        self.end = end  # the token that ends a reply
        self.causal = not network.config.is_encoder_decoder
        self._head: Callable[[Tensor], Tensor] | None = None  # from states to logits

    def __call__(self, examples: Sequence[Example]) -> Fit:
        device = self.network.device
        rows = [self._row(each) for each in examples]
        hosts, lengths, passes = self._plan(examples)
        cost = PASS_ON_CPU if device.type == "cpu" else PASS_ON_GPU
        states, order = [], []
        for group in (group for each in passes for group in of_like_length(each, lengths, cost)):
            guests = [
                (row, pair)
                for row, host in enumerate(group)
                for pair in np.flatnonzero(hosts == host).tolist()
            ]
            spans = [(row, len(rows[pair]), len(examples[pair].target)) for row, pair in guests]
            states.append(self._states([examples[host] for host in group], spans))
            order += [pair for _, pair in guests]

        counts = np.array([len(target) for _, target in examples])
        owner, step, gold = (  # [tokens] each
            upload(np.concatenate(parts), device)
            for parts in (
                [np.full(counts[pair], pair) for pair in order],
                [np.arange(counts[pair]) for pair in order],
                [examples[pair].target for pair in order],
            )
        )
        # A table, since on a GPU `index_add` sums in an order that differs from run to run.
        table = torch.zeros(4, len(examples), counts.max(), device=device)
        table[:, owner, step] = self._judged_in_parts(torch.cat(states), gold)
        tokens, (_, margins, chances, stops) = upload(counts, device).float(), table.detach()
        opening = chances[:, :OPENING_TOKENS].sum(1) / tokens.clamp(max=OPENING_TOKENS)
        return Fit(table[0].sum(1), tokens, margins.sum(1), opening, stops.sum(1).exp())

    def micro_batches(self, examples: Sequence[Example]) -> list[np.ndarray]:
        """The pairs of each pass. With gradients, one call keeps the graphs of all its passes."""
        hosts, _, passes = self._plan(examples)
        return [np.flatnonzero(np.isin(hosts, each)) for each in passes]

    def _plan(self, examples: Sequence[Example]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """[pairs] The row that each is read within, and its own length; and each pass's rows."""
        lengths = np.array([len(prompt) + len(target) - 1 for prompt, target in examples])
        hosts = np.arange(len(examples))
        if self.causal:  # the first entry keeps a short row out of a long one
            rows = map(self._row, examples)
            hosts = hosts_of([[len(row) > self.passes.short, *row] for row in rows])
        read = np.unique(hosts)
        read = read[np.argsort(lengths[read], kind="stable")]
        return hosts, lengths, self.passes.to_read(read, lengths)

    def _row(self, example: Example) -> list[int]:
        """What the decoder reads. Its last places predict the target."""
        if self.causal:
            return example.prompt + example.target[:-1]
        special = self.network.generation_config
        start = special.decoder_start_token_id
        return [special.bos_token_id if start is None else start, *example.target[:-1]]

    def _inputs(self, examples: list[Example]) -> dict[str, Tensor]:
        tokens, _ = self._padded([self._row(each) for each in examples])
        if self.causal:  # no token sees the padding after it, and attention is faster with no mask
            return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        source, real = self._padded([each.prompt for each in examples])
        return {"input_ids": source, "attention_mask": real, "decoder_input_ids": tokens}

    def _padded(self, rows: list[list[int]]) -> tuple[Tensor, Tensor]:
        width = self.passes.width(max(map(len, rows)))
        return padded(rows, self.network.generation_config.pad_token_id, width, self.network.device)

    def _states(self, examples: list[Example], spans: list[tuple[int, int, int]]) -> Tensor:
        """[tokens, width] From one pass. A span is a row, where it ends in that, and its length."""
        inputs, device = self._inputs(examples), self.network.device
        rows = upload(np.concatenate([np.full(count, row) for row, _, count in spans]), device)
        places = upload(np.concatenate([np.arange(end - n, end) for _, end, n in spans]), device)
        plain = self.plain_attention and inputs["input_ids"].shape[1] <= PLAIN_ATTENTION
        taken: list[Tensor] = []

        def take(states: Tensor) -> Tensor:
            taken.append(states[rows, places])
            return taken[0][None, :1]

        with sdpa_kernel(SDPBackend.MATH) if plain else nullcontext():
            logits = self._logits(inputs, take)
        if not taken:  # a network may use the layer's weight without calling the layer
            self._head = nn.Identity()
            return logits[rows, places]
        if self._head is None:
            layer = self.network.get_output_embeddings()
            is_last = torch.equal(layer(taken[0][None, :1]).float(), logits.float())
            self._head = layer if is_last else self._through_the_network
        return taken[0]

    def _through_the_network(self, states: Tensor) -> Tensor:
        """For one that works on its logits (Gemma caps, BART adds a bias): a pass on one token."""
        return self._logits(self._inputs([Example([0], [0])]), lambda _: states[None])[0]

    def _logits(self, inputs: dict[str, Tensor], swap: Callable[[Tensor], Tensor]) -> Tensor:
        """Of whatever `swap` gives the output layer in place of its states."""
        layer = self.network.get_output_embeddings()
        masking = no_padding_mask(self.network) if self.causal else nullcontext()
        with masking, layer.register_forward_pre_hook(lambda _, arguments: swap(arguments[0])):
            return self.network(**inputs, use_cache=False).logits

    def _judged_in_parts(self, states: Tensor, gold: Tensor) -> Tensor:
        """[4, tokens] All that `TokenLoss` gives."""

        def judged(states: Tensor, gold: Tensor) -> Tensor:
            assert self._head is not None
            return torch.vstack(TokenLoss.apply(self._head(states), gold, self.end))

        size = max(1, LOGITS_AT_ONCE // len(self.network.get_output_embeddings().weight))
        parts = [
            judged(*part) if at < PARTS_KEPT else checkpoint(judged, *part, use_reentrant=False)
            for at, part in enumerate(zip(states.split(size), gold.split(size), strict=True))
        ]
        return torch.cat(parts, 1)


def hosts_of(rows: Sequence[list[int]]) -> np.ndarray:
    """[rows] For each, a row that begins with it and that no other continues: often itself."""
    hosts = np.arange(len(rows))
    # In this order, a row that begins any other begins the one before it.
    for longer, row in pairwise(sorted(range(len(rows)), key=rows.__getitem__, reverse=True)):
        if rows[longer][: len(rows[row])] == rows[row]:
            hosts[row] = hosts[longer]
    return hosts


def of_like_length(rows: np.ndarray, lengths: np.ndarray, cost: int) -> list[np.ndarray]:
    """`rows`, shortest first, cut wherever that saves more than `cost` tokens of padding."""
    saved = np.arange(1, len(rows) + 1) * (lengths[rows[-1]] - lengths[rows])
    if saved.max() <= cost:
        return [rows]
    halves = np.split(rows, [saved.argmax() + 1])
    return [group for half in halves for group in of_like_length(half, lengths, cost)]

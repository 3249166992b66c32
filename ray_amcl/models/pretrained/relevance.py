"""The two networks behind the metric `relevance`. They run on the CPU, and never learn."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ray_amcl.models.pretrained import files

TURN_TOKENS, PROMPT_TOKENS, REPLY_TOKENS = 64, 40, 32  # the most that are read
WINDOW_TOKENS = 128  # the length at which all-MiniLM-L6-v2 was trained
# Tokens that a shorter reply counts as. Any dialogue makes "Yes." far likelier than none does.
FEWEST = 8
BATCH_TOKENS, WORDS = 1024, 1024  # at once
# Few shapes, since bf16 products on a CPU are compiled anew for each.
WIDTH_STEP, ROW_STEP = 4, 32
BF16 = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()

Tokens = tuple[int, ...]


class SentenceEncoder:
    def __init__(self, folder: Path) -> None:
        self.tokeniser, self.network = files.open_tokeniser(folder), files.open_encoder(folder)

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, width] The mean of each text's states, at length 1."""
        spelt = self.tokeniser(list(texts), truncation=True, max_length=TURN_TOKENS).input_ids
        return self._encoded([*map(tuple, spelt)])

    def whole(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, width] The same for texts of any length: the mean of their windows' vectors."""
        spelt = self.tokeniser(
            list(texts), truncation=True, max_length=WINDOW_TOKENS, return_overflowing_tokens=True
        )
        rows = [*map(tuple, spelt.input_ids)]
        windows = self._encoded(rows) * np.array([[len(row)] for row in rows], np.float32)
        firsts = np.searchsorted(spelt.overflow_to_sample_mapping, np.arange(len(texts)))
        sums = np.add.reduceat(windows, firsts)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def _encoded(self, rows: Sequence[Tokens]) -> np.ndarray:
        found: dict[Tokens, np.ndarray] = {}
        with _computing():
            for batch, tokens, real in _batches(rows):
                states = self.network(tokens, attention_mask=real).last_hidden_state.float()
                means = F.normalize((states * real[..., None]).sum(1))
                found |= zip(batch, means.numpy(), strict=True)
        return np.stack([found[row] for row in rows])


class LanguageModel:
    """A GPT-2."""

    def __init__(self, folder: Path) -> None:
        self.tokeniser, network = files.open_tokeniser(folder), files.open_network(folder)
        self.body, output = network.base_model, network.get_output_embeddings().weight.detach()
        # GPT-2's logits lie near -100, where bf16 counts in halves. A softmax ignores the shift.
        self.output = (output - output.mean(0)).to(torch.bfloat16 if BF16 else torch.float32)
        # The same numbers in two thirds of the time: one kernel, and the layout that oneDNN wants.
        for block in self.body.h:
            block.mlp.act = torch.nn.GELU("tanh")
            for layer in (block.attn.c_attn, block.attn.c_proj, block.mlp.c_fc, block.mlp.c_proj):
                layer.weight.data = layer.weight.data.to(self.output.dtype).T.contiguous().T

    def log_likelihoods(self, prompts: Sequence[str], replies: Sequence[str]) -> np.ndarray:
        """[replies] Of each one's first tokens, after the end of its prompt, in nats a token."""
        spelt = (
            self.tokeniser(list(each), add_special_tokens=False, verbose=False).input_ids
            for each in (prompts, replies)
        )
        # A row starts with its reply's length, which the start token then replaces.
        rows = [
            (len(reply[:REPLY_TOKENS]), *prompt[-PROMPT_TOKENS:], *reply[:REPLY_TOKENS])
            for prompt, reply in zip(*spelt, strict=True)
        ]
        found: dict[Tokens, float] = {}
        with _computing():
            for batch, tokens, real in _batches(rows):
                counts, tokens[:, 0] = tokens[:, 0].clone(), self.tokeniser.eos_token_id
                of_reply = real & (real.flip(1).cumsum(1).flip(1) <= counts[:, None])
                states = self.body(tokens, use_cache=False).last_hidden_state
                nats = self._nats(states[:, :-1][of_reply[:, 1:]], tokens[of_reply])
                means = (-n.sum().item() / max(len(n), FEWEST) for n in nats.split(counts.tolist()))
                found |= zip(batch, means, strict=True)
        return np.array([found[row] for row in rows])

    def _nats(self, states: Tensor, gold: Tensor) -> Tensor:
        """[tokens] from [tokens, width] and [tokens]."""
        rows = F.pad(states, (0, 0, 0, -len(gold) % ROW_STEP)).to(self.output.dtype)
        # A part of the vocabulary at a time, so that the logits stay in the processor's cache.
        parts = [F.linear(rows, part).float().logsumexp(1) for part in self.output.split(WORDS)]
        total = torch.stack(parts).logsumexp(0)[: len(gold)]
        return total - (rows[: len(gold)].float() * self.output[gold]).sum(1)


@contextmanager
def _computing() -> Iterator[None]:
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=BF16):
        yield


def _batches(rows: Sequence[Tokens]) -> Iterator[tuple[list[Tokens], Tensor, Tensor]]:
    """Each distinct row once: a batch of them, its tokens [rows, width], and which are real.

    They are sorted, so that not even rounding depends on the order in which they came.
    """
    waiting = sorted(set(rows), key=lambda row: (len(row), row))
    while waiting:
        width = len(waiting[-1]) + -len(waiting[-1]) % WIDTH_STEP
        batch = [waiting.pop() for _ in range(min(BATCH_TOKENS // width, len(waiting)))]
        tokens = torch.tensor([row + (0,) * (width - len(row)) for row in batch])
        yield batch, tokens, torch.arange(width) < torch.tensor([[len(row)] for row in batch])

"""Decoding by the library's `generate`, which knows how each architecture keeps its past."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ray_amcl.config.run import DecodingConfig
from ray_amcl.models.noise import Noise
from ray_amcl.models.pretrained.chat import Chat
from ray_amcl.models.pretrained.files import library
from ray_amcl.models.pretrained.passes import Passes
from ray_amcl.models.tensors import nucleus, upload


def stop_tokens(network: Any) -> list[int]:
    stops = network.generation_config.eos_token_id
    return [] if stops is None else np.ravel(stops).tolist()


def plain_generation(network: Any, chat: Chat) -> Any:
    """The network's special tokens, without the penalties and sampling that it came with."""
    own, tokeniser = network.generation_config, chat.tokeniser
    unknown = tokeniser.unk_token_id
    ends = list(dict.fromkeys([chat.end, chat.end_of_turn, *stop_tokens(network)]))
    return library().GenerationConfig(
        bos_token_id=own.bos_token_id,
        decoder_start_token_id=own.decoder_start_token_id,
        eos_token_id=ends,
        pad_token_id=chat.end if tokeniser.pad_token_id is None else tokeniser.pad_token_id,
        suppress_tokens=None if unknown is None or unknown in ends else [unknown],
    )


def padded(
    rows: Sequence[Sequence[int]], filler: int, width: int, device: torch.device, left: bool = False
) -> tuple[Tensor, Tensor]:
    """[rows, width] each: the tokens, and 1 where they are real."""
    places = np.arange(width)[::-1] if left else np.arange(width)
    real = places < np.array([len(row) for row in rows])[:, None]
    tokens = np.full(real.shape, filler)
    tokens[real] = np.concatenate(rows)
    return upload(tokens, device), upload(real.astype(np.int64), device)


def generate(
    network: Any,
    chat: Chat,
    passes: Passes,
    prompts: list[list[int]],
    decoding: DecodingConfig,
    noise: Noise,
) -> list[list[int]]:
    """A reply's tokens for each prompt, without the end token."""
    longest = min(decoding.max_words, chat.max_reply)
    draws = noise.uniform(longest) if decoding.method == "top_p" else None
    beams = decoding.beams if decoding.method == "beam" else 1
    replies: dict[int, list[int]] = {}
    for each in passes.to_continue(np.array([*map(len, prompts)]), longest, beams):
        rows = each.tolist()
        own, own_draws = [prompts[row] for row in rows], None if draws is None else draws[rows]
        replies |= zip(
            rows, _generate(network, chat, own, decoding, longest, own_draws), strict=True
        )
    return [replies[row] for row in range(len(prompts))]


def _generate(
    network: Any,
    chat: Chat,
    prompts: list[list[int]],
    decoding: DecodingConfig,
    longest: int,
    draws: Tensor | None,  # [prompts, longest]
) -> list[list[int]]:
    special = network.generation_config
    tokens, real = padded(
        prompts, special.pad_token_id, max(map(len, prompts)), network.device, left=chat.causal
    )
    start = tokens.shape[1] if chat.causal else 1

    def choose(so_far: Tensor, logits: Tensor) -> Tensor:
        """Leave `generate` only the drawn token: its own sampling would mix the rows' chances."""
        assert draws is not None
        drawn = nucleus(logits, decoding.top_p, draws[:, so_far.shape[1] - start])
        return torch.full_like(logits, -torch.inf).scatter(1, drawn[:, None], 0.0)

    written = network.generate(
        input_ids=tokens,
        attention_mask=real,
        min_new_tokens=1,
        max_new_tokens=longest,
        num_beams=decoding.beams if decoding.method == "beam" else 1,
        logits_processor=library().LogitsProcessorList([] if draws is None else [choose]),
    )
    return [
        list(takewhile(lambda token: token not in special.eos_token_id, row))
        for row in written[:, start:].tolist()
    ]

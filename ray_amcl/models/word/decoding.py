"""The one decoder loop, and its ways of choosing the next word."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ray_amcl.config.run import DecodingConfig
from ray_amcl.models.noise import Noise
from ray_amcl.models.tensors import nucleus, round_up, upload
from ray_amcl.models.word.encoding import END, START, UNKNOWN

State = Sequence[Tensor]  # each [rows, ...]
# The last tokens [rows] and the state, to logits [rows, vocabulary] and the next state.
Step = Callable[[Tensor, State], tuple[Tensor, State]]


def decode(
    step: Step, state: State, config: DecodingConfig, noise: Noise, unknown: bool = False
) -> list[list[int]]:
    """A reply's tokens for each row of `state`. Finished replies leave the batch.

    No reply is empty, and none has the unknown word unless `unknown` allows it.
    """
    replies, device = len(state[0]), state[0].device
    search = _Beam(replies, config) if config.method == "beam" else _Single(replies, config, noise)
    rows, tokens = np.arange(replies), np.full(replies, START)  # rows of `state` still in use
    for position in range(config.max_words):
        # Rows leave in steps, since dropping one copies all the others and makes a new shape.
        size = round_up(len(rows), 2)
        if size < len(state[0]) or len(np.unique(rows)) < len(rows):
            kept = upload(np.resize(rows, size), device)
            state, rows = [part.index_select(0, kept) for part in state], np.arange(len(rows))
        fed = np.full(len(state[0]), END)
        fed[rows] = tokens
        logits, state = step(upload(fed, device), state)
        logits = logits.index_select(0, upload(rows, device)).float()
        logits[:, START] = -torch.inf
        if not unknown:
            logits[:, UNKNOWN] = -torch.inf
        if position == 0:
            logits[:, END] = -torch.inf
        going, tokens = search.advance(logits, position)
        rows = rows[going]
        if not len(rows):
            break
    return search.replies()


class _Single:
    """One hypothesis a context: the likeliest word, or a draw from the nucleus."""

    def __init__(self, replies: int, config: DecodingConfig, noise: Noise) -> None:
        self._owners = np.arange(replies)
        self._tokens = np.full((replies, config.max_words), END)
        self._top_p = config.top_p
        self._draws = noise.uniform(config.max_words) if config.method == "top_p" else None

    def advance(self, logits: Tensor, position: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that go on, and their new tokens."""
        if self._draws is None:
            tokens = _likeliest(logits)
        else:
            draws = self._draws[upload(self._owners, logits.device), position]
            tokens = nucleus(logits, self._top_p, draws).cpu().numpy()
        self._tokens[self._owners, position] = tokens
        rows = np.flatnonzero(tokens != END)
        self._owners = self._owners[rows]
        return rows, tokens[rows]

    def replies(self) -> list[list[int]]:
        return [row[row != END].tolist() for row in self._tokens]


def _likeliest(logits: Tensor) -> np.ndarray:
    # NumPy's argmax is vectorised on a CPU, and torch's is not.
    return logits.argmax(1).cpu().numpy() if logits.is_cuda else logits.numpy().argmax(1)


class _Beam:
    """Each hypothesis that ends narrows its beam. The best mean log-probability wins."""

    def __init__(self, replies: int, config: DecodingConfig) -> None:
        self._beams = config.beams
        self._room = np.full(replies, config.beams)
        self._owners = np.arange(replies)
        self._scores = np.zeros(replies)
        self._tokens = np.empty((replies, 0), np.int64)
        self._best: list[tuple[float, list[int]]] = [(-np.inf, [])] * replies

    def advance(self, logits: Tensor, position: int) -> tuple[np.ndarray, np.ndarray]:
        width = min(self._beams, logits.shape[1])
        # The first of equal logits, as in greedy decoding: topk leaves ties to chance.
        first = upload(_likeliest(logits), logits.device)[:, None]
        log_p = logits.log_softmax(1)
        others = log_p.scatter(1, first, -torch.inf).topk(width - 1)
        gains = torch.cat([log_p.gather(1, first), others.values], 1).cpu().numpy()
        tokens = torch.cat([first, others.indices], 1).cpu().numpy().ravel()
        scores, owners = (self._scores[:, None] + gains).ravel(), np.repeat(self._owners, width)

        ranked = np.lexsort((-scores, owners))
        place = np.arange(len(ranked)) - np.searchsorted(owners[ranked], owners[ranked])
        chosen = ranked[(place < self._room[owners[ranked]]) & np.isfinite(scores[ranked])]
        for ended in chosen[tokens[chosen] == END]:
            self._room[owners[ended]] -= 1
            self._offer(owners[ended], scores[ended] / (position + 1), self._tokens[ended // width])
        going = chosen[tokens[chosen] != END]
        self._owners, self._scores = owners[going], scores[going]
        self._tokens = np.column_stack([self._tokens[going // width], tokens[going]])
        return going // width, tokens[going]

    def _offer(self, owner: int, score: float, tokens: np.ndarray) -> None:
        if score > self._best[owner][0]:
            self._best[owner] = (score, tokens.tolist())

    def replies(self) -> list[list[int]]:
        for owner, score, tokens in zip(self._owners, self._scores, self._tokens, strict=True):
            self._offer(int(owner), score / len(tokens), tokens)
        return [tokens for _, tokens in self._best]

"""Near-copies: conversations that share most of their runs of words."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.ragged import Ragged
from ray_amcl.selection.runs import RUN, in_batches, letters, plain, runs_of

SHARE = 0.6  # of a text's runs, that a near-copy of it has
STOCK = 2 * RUN  # letters. A shorter exchange is what anyone might say
FORMULA = 24  # runs. An exchange with fewer is stock too, unless nearly all of them are new
LEAD = 4 * RUN  # the letters before a reply that count as part of it
MOST_COPIES = 32  # a run that stands in more conversations is part of a template
_BLOCK = 4096


def near_copies(texts: Iterable[str]) -> np.ndarray:
    """[2, links] Conversations, each above another that holds most of it."""
    runs = Ragged.joined(list(in_batches(texts)))
    # Repeats count once, or a conversation that is repeated often would seem a template.
    sums = np.zeros(len(runs), np.int64)
    np.add.at(sums, runs.rows, runs.values * runs.values)
    _, distinct, first = np.unique(sums, return_index=True, return_inverse=True)
    repeats = np.flatnonzero((distinct[first] != np.arange(len(runs))) & (runs.lengths > 0))
    links = [np.stack([repeats, distinct[first[repeats]]])]

    runs = runs.take(distinct)
    _, columns, holders = np.unique(runs.values, return_inverse=True, return_counts=True)
    runs = runs.with_values(columns)
    is_rare = holders <= np.clip(len(runs) // 10, 3, MOST_COPIES)
    rare = runs.where(is_rare[columns]).lengths
    every = _matrix(runs, len(holders))
    shared = _matrix(runs.where((is_rare & (holders > 1))[columns]), len(holders))
    holding = shared.T.tocsr()
    for at in range(0, len(runs), _BLOCK):
        found = (shared[at : at + _BLOCK] @ holding).tocoo()
        ours, theirs = found.row + at, found.col
        likely = (ours != theirs) & (found.data >= SHARE * rare[ours]) & (runs.lengths[ours] > 8)
        ours, theirs = ours[likely], theirs[likely]
        sure = every[ours].multiply(every[theirs]).sum(1) >= SHARE * runs.lengths[ours]
        links.append(distinct[np.stack([ours[sure], theirs[sure]])])
    return np.hstack(links)


class HeldOut:
    """Finds the texts that hold one of the held-out replies, in whatever role or company.

    A reply counts with the end of the turn before it. What the training conversations say too is
    no evidence, so that a company's standard phrases condemn nothing.
    """

    def __init__(
        self, conversations: Sequence[Sequence[tuple[str, str]]], training: Iterable[str]
    ) -> None:
        """Each of `conversations` is its exchanges, as a turn and the reply."""
        wholes = [_whole(exchanges) for exchanges in conversations]
        parts = [_exchange(*each) for exchanges in conversations for each in exchanges]
        units = wholes + [each for each in parts if len(letters(each)) >= STOCK]
        runs = runs_of(units)
        self._known, columns = np.unique(runs.values, return_inverse=True)
        is_telling = np.ones(len(self._known), bool)
        for batch in in_batches(training):
            is_telling[self._among_known(batch).indices] = False
        runs = runs.with_values(columns)
        telling = runs.where(is_telling[columns])
        self._is_stock = (runs.lengths < FORMULA) & (telling.lengths < 0.8 * runs.lengths)
        self._is_stock[: len(wholes)] = [len(letters(each)) < STOCK for each in wholes]
        self._tests = [
            (_matrix(each, len(self._known)).T.tocsr(), each.lengths) for each in (telling, runs)
        ]

    def copied_by(self, texts: Iterable[str]) -> np.ndarray:
        """[texts]"""
        return np.concatenate([np.zeros(0, bool), *map(self._copied, in_batches(texts))])

    def _copied(self, runs: Ragged) -> np.ndarray:
        held, copied = self._among_known(runs), np.zeros(len(runs), bool)
        (telling, telling_sizes), (every, sizes) = self._tests
        found = (held @ telling).tocoo()
        likely = found.data >= SHARE * telling_sizes[found.col]
        if not likely.any():
            return copied
        texts, units = found.row[likely], found.col[likely]
        shared = (held @ every)[texts, units]
        # A stock exchange is copied only by a text that is little else.
        whole = np.where(self._is_stock[units], runs.lengths[texts], 0)
        copied[texts[shared >= SHARE * np.maximum(sizes[units], whole)]] = True
        return copied

    def _among_known(self, runs: Ragged) -> csr_array:
        """[texts, known runs]"""
        places = np.searchsorted(self._known, runs.values)
        is_known = np.append(self._known, -1)[places] == runs.values
        return _matrix(runs.with_values(places).where(is_known), len(self._known))


def _whole(exchanges: Sequence[tuple[str, str]]) -> bytes:
    return plain(" ".join(dict.fromkeys(turn for exchange in exchanges for turn in exchange)))


def _exchange(turn: str, reply: str) -> bytes:
    words = plain(turn).split()[-LEAD:]
    after = np.cumsum([0, *map(len, reversed(words))])[-2::-1]  # [words] the letters after each
    return b" ".join([*compress(words, after < LEAD), plain(reply)])


def _matrix(rows: Ragged, columns: int) -> csr_array:
    ones = np.ones(len(rows.values), np.int32)
    return csr_array((ones, rows.values, rows.offsets), shape=(len(rows), columns))

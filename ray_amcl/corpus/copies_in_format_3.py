"""The test of near-copies that runs of format 3 were prepared with: `data.old_rules`.

Such a run stores a fingerprint of its pairs, and can only be resumed, scored or exported if the
same ones come out again. So nothing here may change, and nothing new should use it: a wrapper hides
a copy from it. An export still goes through today's `LeakFilter`.
"""

from collections.abc import Iterable
from itertools import compress, groupby

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.copies.shingles import Letters, batches, plain, size_of
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.corpus.splitting import TRAIN
from ray_amcl.ragged import Ragged

SHARE = 0.6


def near_copies(texts: Iterable[str]) -> np.ndarray:
    """[2, links] In each column, a conversation and another that has most of its shingles."""
    every = _shingles(map(plain, texts))
    sizes = np.diff(every.indptr)
    sums = every @ np.random.default_rng(0).integers(2**62, size=every.shape[1])  # a hash of each
    _, distinct, first = np.unique(sums, return_index=True, return_inverse=True)
    repeats = np.flatnonzero((distinct[first] != np.arange(len(sizes))) & (sizes > 0))
    every, sizes = every[distinct], sizes[distinct]
    rare = every[:, every.sum(0) <= np.clip(len(distinct) // 10, 3, 32)]
    found = (rare @ rare.T).tocoo()
    likely = (found.row != found.col) & (found.data >= SHARE * rare.sum(1)[found.row])
    links = np.stack([found.row, found.col])[:, likely & (sizes[found.row] > 8)]
    sure = every[links[0]].multiply(every[links[1]]).sum(1) >= SHARE * sizes[links[0]]
    return np.hstack([np.stack([repeats, distinct[first[repeats]]]), distinct[links[:, sure]]])


def leaks(
    pairs: Pairs, conversations: np.ndarray, splits: np.ndarray, own: list[str], texts: list[str]
) -> np.ndarray:
    """[texts] Which copy a held-out one of the `own`. The arrays are as in `Prepared`."""
    held = np.flatnonzero(splits > TRAIN).tolist()
    exchanges = [
        [(pairs.turns.texts[pairs.context[i][-1]], pairs.response_text(i)) for i in group]
        for _, group in groupby(held, conversations.__getitem__)
    ]
    is_held, links = np.isin(np.arange(len(own)), conversations[held]), near_copies(own)
    is_held[links[:, is_held[links].any(0)]] = True
    wholes = [plain(" ".join(dict.fromkeys(t for e in each for t in e))) for each in exchanges]
    parts = [_with_lead(*exchange) for each in exchanges for exchange in each]
    units = wholes + [each for each in parts if size_of(each) >= 32]

    every = _shingles([*units, *map(plain, [*texts, *compress(own, ~is_held)])])
    ours, theirs = every[: len(units)], every[len(units) :][: len(texts)]
    is_telling = every[len(units) + len(texts) :].sum(0) == 0
    sizes, telling = ours.sum(1), ours[:, is_telling]
    is_stock = (sizes < 24) & (telling.sum(1) < 0.8 * sizes)
    is_stock[: len(wholes)] = [size_of(each) < 32 for each in wholes]
    found = (theirs[:, is_telling] @ telling.T).tocoo()
    likely = found.data >= SHARE * telling.sum(1)[found.col]
    text, unit = found.row[likely], found.col[likely]
    needed = np.maximum(sizes[unit], np.where(is_stock[unit], theirs.sum(1)[text], 0))
    shared = theirs[text].multiply(ours[unit]).sum(1)
    return np.isin(np.arange(len(texts)), text[shared >= SHARE * needed])


def _with_lead(turn: str, reply: str) -> bytes:
    """A reply, after the words that reach into the last 64 letters of its turn."""
    words = plain(turn).split()[-64:]
    after = np.cumsum([0, *map(len, reversed(words))])[-2::-1]
    return b" ".join([*compress(words, after < 64), plain(reply)])


def _shingles(texts: Iterable[bytes]) -> csr_array:
    """[texts, shingles] 1 where a text has one."""
    hashes = Ragged.joined([Letters(each).shingles()[0] for each in batches(texts)])
    known, columns = np.unique(hashes.values, return_inverse=True)
    cells = np.ones(len(columns), np.int32), (hashes.rows, columns)
    return csr_array(cells, (len(hashes), len(known))).sign()

"""Texts as hashed words and n-grams, a batch at a time and with no loop over words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.ragged import Ragged

BITS = 20
COLUMNS = 1 << BITS

_SPACE, _LETTER, _MARK = 0, 1, 2
# A mark opens a word whatever is before it. So does a character of three bytes or more, as those
# of scripts without spaces are.
_KINDS = bytes(
    _SPACE if byte <= 32 else _LETTER if chr(byte).isalnum() or 0x80 <= byte < 0xE0 else _MARK
    for byte in range(0xE0)
) + bytes([_MARK + 1] * 32)
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_MIX = np.uint64(0x9E3779B97F4A7C15), np.uint32(0x85EBCA6B), np.uint32(0xC2B2AE35)
# Curly and straight quotes depend on the keyboard, so they must not tell two sources apart.
_TYPOGRAPHY = {"’": "'", "‘": "'", "“": '"', "”": '"', "\xa0": " "}


def words_of(texts: Sequence[str], stem: int | None = None) -> Ragged:
    """[texts] A uint32 hash of each word and mark, whatever its case and the spaces around it.

    With `stem`, only so many letters of a word count, unless it opens with one beyond ASCII.
    """
    return words_with_spans([_spelt(text) for text in texts], stem)[0]


def words_with_spans(
    spelt: Sequence[bytes], stem: int | None = None
) -> tuple[Ragged, np.ndarray, np.ndarray]:
    """`words_of` for encoded texts, with each word's start in `b" ".join(spelt)` and its size."""
    joined = b" ".join([b"", *spelt, bytes(8)])
    kinds = np.frombuffer(joined.translate(_KINDS), np.uint8)
    # A byte that is no letter, or follows a space or a mark, ends the word before it.
    goes_on = (kinds[1:] == _LETTER) & (kinds[:-1] & 1).view(bool)
    is_said = kinds != _SPACE
    starts = np.flatnonzero(is_said[1:] & ~goes_on) + 1
    sizes = np.flatnonzero(is_said[:-1] & ~goes_on) + 1 - starts
    if stem:
        sizes[(sizes > stem) & (np.frombuffer(joined, np.uint8)[starts] < 0x80)] = stem

    eights = np.ndarray((len(joined) - 7,), "<u8", joined, strides=(1,))
    hashes = eights[starts] & _FIRST_BYTES[np.minimum(sizes, 8)]
    long = np.flatnonzero(sizes > 8)
    hashes[long] = hashes[long] * _MIX[0] + eights[starts[long] + sizes[long] - 8]
    hashes ^= hashes >> np.uint64(31)
    hashes *= _MIX[0]
    firsts = np.cumsum([0, *(len(text) + 1 for text in spelt)])
    words = Ragged((hashes >> np.uint64(32)).astype(np.uint32), np.searchsorted(starts, firsts))
    return words, starts - 1, sizes


def _spelt(text: str) -> bytes:
    if not text.isascii():
        for fancy, plain in _TYPOGRAPHY.items():
            text = text.replace(fancy, plain)
    return text.lower().encode(errors="replace")


STOPS = words_of([".?!。？！"]).values  # the marks that end a sentence


def phrases_of(words: Ragged, length: int) -> Ragged:
    """[texts] At each word, a hash of the `length` words from there on; 0 where the text ends."""
    hashes = words.values.copy()
    for step in range(1, length):
        hashes *= _MIX[1]
        hashes[:-step] += words.values[step:]
        hashes ^= hashes >> np.uint32(15)
    hashes *= _MIX[2]
    for step in range(1, length):
        hashes[words.offsets[1:][words.lengths >= step] - step] = 0
    return words.with_values(hashes)


def held_by(phrases: Ragged, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The sorted hashes of the phrases that at least so many texts have, and how many have each."""
    keys = np.sort((phrases.rows << 32 | phrases.values)[phrases.values != 0])
    once = keys[np.diff(keys, prepend=-1) != 0].astype(np.uint32)
    known, holders = np.unique(once, return_counts=True)
    return known[holders >= least], holders[holders >= least]


def counts_of(*terms: Ragged) -> csr_array:
    """[texts, COLUMNS] How often each text has each term. All `terms` have the same shape."""
    texts = len(terms[0])
    # Row in the high bits, column in the low: one sort counts all. It is twice as fast in 32 bits.
    kind: Any = np.uint32 if texts < 1 << 32 - BITS else np.uint64
    firsts = np.arange(texts + 1, dtype=kind) << kind(BITS)
    rows = np.repeat(firsts[:-1], terms[0].lengths)
    keys = np.concatenate([rows | each.values >> np.uint32(32 - BITS) for each in terms])
    keys.sort()
    is_new = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:-1])
    at = np.flatnonzero(is_new)
    keys, counts = keys[at[:-1]], np.diff(at).astype(np.float32)
    columns = (keys & kind(COLUMNS - 1)).astype(np.int32)
    counts[columns == 0] = 0  # where `phrases_of` found none
    offsets = np.searchsorted(keys, firsts).astype(np.int32)
    return csr_array((counts, columns, offsets), shape=(texts, COLUMNS))


def unit(rows: csr_array, lengths: np.ndarray | float = 1) -> csr_array:
    """Each row at length 1, or at its one of `lengths`, unless it is empty."""
    squares = csr_array((np.square(rows.data), rows.indices, rows.indptr), rows.shape)
    scales = (lengths / np.sqrt(squares.sum(1)).clip(1e-9)).astype(squares.dtype)
    scaled = rows.data * np.repeat(scales, np.diff(rows.indptr))
    return csr_array((scaled, rows.indices, rows.indptr), rows.shape)


def inner_products(rows: csr_array, others: csr_array) -> np.ndarray:
    """[rows, others] The few columns that most rows have are far quicker as dense arrays."""
    holders = [np.bincount(each.indices, minlength=COLUMNS) for each in (rows, others)]
    work = holders[0] * holders[1]
    is_common = work > rows.shape[0] * others.shape[0] / 1000
    common, rare = np.flatnonzero(is_common), np.flatnonzero(~is_common & (work > 0))
    dense = rows[:, common].toarray() @ others[:, common].toarray().T
    return dense + (rows[:, rare] @ others[:, rare].T).toarray()

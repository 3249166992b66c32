"""Texts as shingles: hashed n-grams that ignore case, punctuation, escapes and layout."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar
from urllib.parse import unquote

import numpy as np

from ray_amcl.ragged import Ragged

# A shingle's length: two machine words, or about four English ones. A "letter" is a byte of UTF-8
# other than a space, so "lamp's" and "lamps" give the same shingle, and so do five Chinese
# characters with or without spaces.
SHINGLE = 16
BATCH = 2048  # texts

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])|</?(?:br|p|b|i|em|strong|div|span) ?/?>")
_ASCII = bytes(c if chr(c).isalnum() else 32 for c in range(128)).lower() + bytes(range(128, 256))
_NO_LETTER = re.compile(r"[^\w\x00-\x7f]")
_MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)

Item = TypeVar("Item")


def plain(text: str) -> bytes:
    """Its letters and digits, in lower case, with spaces for all else."""
    if "&" in text:
        text = html.unescape(html.unescape(text))
    if "%20" in text:
        text = unquote(text)
    if "\\" in text or "<" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    if not text.isascii():
        text = _NO_LETTER.sub(" ", unicodedata.normalize("NFKC", text).casefold())
    return text.encode().translate(_ASCII)


def letters(text: bytes) -> bytes:
    return text.replace(b" ", b"")


def size_of(text: bytes) -> int:
    """Its number of letters."""
    return len(text) - text.count(b" ") - text.count(b"\n")


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH)):
        yield batch


class Letters:
    """Some `plain` texts in one array, without their spaces."""

    def __init__(self, texts: Sequence[bytes]) -> None:
        # Each is padded with zeros, so that no shingle reaches into the next text.
        spaced = np.frombuffer(b"".join(b" " + text + bytes(SHINGLE) for text in texts), np.uint8)
        is_letter = spaced != 32
        self._flat = spaced[is_letter]
        self._firsts = np.cumsum([0, *(size_of(text) + SHINGLE for text in texts)])
        # A character of three bytes or more starts a word, since Chinese has no spaces.
        self._is_boundary = (np.roll(~is_letter, 1) | (spaced >= 0xE0))[is_letter]
        self._is_boundary[self._firsts[1:] - SHINGLE] = True

    def shingles(self) -> tuple[Ragged, np.ndarray]:
        """[texts] Hashes of the SHINGLE letters after and before each word boundary, in order, and
        the letter of its text at which each starts. A shorter text is one shingle."""
        is_start = self._is_boundary | np.roll(self._is_boundary, -SHINGLE)
        is_start &= np.roll(self._flat, 1 - SHINGLE) != 0
        is_start[self._firsts[:-1]] = True
        starts = np.flatnonzero(is_start & (self._flat != 0))
        hashes = Ragged(_hashed(*self._halves(starts)), np.searchsorted(starts, self._firsts))
        return hashes, (starts - self._firsts[hashes.rows]).astype(np.int32)

    def short_phrases(self, sizes: Iterable[int]) -> Iterator[Ragged]:
        """[texts] For each size below SHINGLE, the phrases of whole words with so many letters.

        Each has the hash that it would have as a text by itself, so a short text can be found
        inside a longer one.
        """
        words = np.flatnonzero(self._is_boundary & (self._flat != 0))
        for size in sizes:
            starts = words[self._is_boundary[words + size]]
            first, second = self._halves(starts)
            first &= _FIRST_BYTES[min(size, 8)]
            second &= _FIRST_BYTES[max(size - 8, 0)]
            yield Ragged(_hashed(first, second), np.searchsorted(starts, self._firsts))

    def _halves(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        eights = np.ndarray((max(len(self._flat) - 7, 0),), "<u8", self._flat, strides=(1,))
        return eights[starts], eights[starts + 8]


def _hashed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """44 bits of a hash of two uint64, as int64."""
    hashes = first * _MIX[0]
    hashes = ((hashes ^ hashes >> np.uint64(29)) + second) * _MIX[1]
    return (hashes >> np.uint64(20)).astype(np.int64)

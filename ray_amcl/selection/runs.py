"""Texts as runs of words, which survive a change of case, punctuation, escapes or layout."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from urllib.parse import unquote

import numpy as np

from ray_amcl.ragged import Ragged

# About four words. It is counted in letters, so that "lamp's" and "lamps" give the same run, and
# in UTF-8's bytes, so that it is a few words in Chinese too.
RUN = 16
BATCH = 2048  # texts

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])|</?(?:br|p|b|i|em|strong|div|span) ?/?>")
_ASCII = bytes(c if chr(c).isalnum() else 32 for c in range(128)).lower() + bytes(range(128, 256))
_NO_LETTER = re.compile(r"[^\w\x00-\x7f]")
_MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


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


def runs_of(texts: Sequence[bytes]) -> Ragged:
    """[texts] Hashes of the RUN letters on from and up to each gap in a `plain` text, each once.

    A text that is shorter has one run: all of it.
    """
    # Padded, so that no run reaches into the next text.
    spaced = np.frombuffer(b"".join(b" " + text + bytes(RUN) for text in texts), np.uint8)
    is_letter = spaced != 32
    opens = (np.roll(~is_letter, 1) | (spaced >= 0xE0))[is_letter]  # scripts without spaces
    flat = spaced[is_letter]
    firsts = np.cumsum([0, *(len(text) - text.count(b" ") + RUN for text in texts)])
    opens[firsts[1:] - RUN] = True  # a text's end is a gap too
    is_start = (opens | np.roll(opens, -RUN)) & (np.roll(flat, 1 - RUN) != 0)
    is_start[firsts[:-1]] = True
    starts = np.flatnonzero(is_start & (flat != 0))
    rows = np.searchsorted(firsts, starts, "right") - 1

    eights = np.ndarray((max(len(flat) - 7, 0),), "<u8", flat, strides=(1,))
    hashes = eights[starts] * _MIX[0]
    hashes = ((hashes ^ hashes >> np.uint64(29)) + eights[starts + 8]) * _MIX[1]
    # The row above the hash's best bits, so that one sort finds the repeats within each text.
    bits = np.uint64(44)
    keys = np.sort(rows.astype(np.uint64) << bits | hashes >> (np.uint64(64) - bits))
    keys = keys[np.diff(keys, prepend=~np.uint64(0)) != 0]
    lengths = np.bincount((keys >> bits).astype(np.int64), minlength=len(texts))
    return Ragged.from_lengths((keys & np.uint64(2**44 - 1)).astype(np.int64), lengths)


def in_batches(texts: Iterable[str]) -> Iterator[Ragged]:
    """The runs of some texts at a time."""
    plain_texts = map(plain, texts)
    while batch := list(islice(plain_texts, BATCH)):
        yield runs_of(batch)

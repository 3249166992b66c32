"""How much of each of some excerpts a text contains, by shingles and an inverted index."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.copies.shingles import SHINGLE, Letters, batches, size_of
from ray_amcl.ragged import Ragged

_PIECE = re.compile(rb"[^\n ][^\n]*")
_TABLE = 1 << 23  # entries of the filter that spares most shingles a binary search


class Matches(NamedTuple):
    """All [matches]. A letter is contained if any shingle that covers it is."""

    text: np.ndarray
    excerpt: np.ndarray
    containment: np.ndarray  # the lower of two shares: of all its letters, and of its rare ones
    rare: np.ndarray  # the contained letters that rare shingles cover


class Excerpts:
    """An excerpt is `plain` text whose lines may stand apart in a copy. No shingle spans two."""

    def __init__(self, excerpts: Sequence[bytes]) -> None:
        hashes, starts, sizes = zip(*map(_shingles, [*batches(excerpts)] or [[]]), strict=True)
        joined = Ragged.joined(hashes)
        self._known, columns = np.unique(joined.values, return_inverse=True)
        self.shingles = joined.with_values(columns)  # [excerpts] in order, as columns
        self._starts, self._sizes = np.concatenate(starts), np.concatenate(sizes)
        self._short = np.flatnonzero(np.bincount(self._sizes)[:SHINGLE]).tolist()
        self._may_know = np.zeros(_TABLE, bool)
        self._may_know[self._known & _TABLE - 1] = True
        self.letters = np.array([size_of(b"".join(_pieces(each))) for each in excerpts], int)

    def shingles_in(self, texts: Sequence[bytes]) -> csr_array:
        """[texts, columns] 1 where the text has a shingle of some excerpt."""
        rows, columns, spelt = [], [], Letters(texts)
        for hashes in (spelt.shingles()[0], *spelt.short_phrases(self._short)):
            at = np.flatnonzero(self._may_know[hashes.values & _TABLE - 1])
            at = at[np.argsort(hashes.values[at])]  # a search in order stays in the CPU's cache
            places = np.searchsorted(self._known, hashes.values[at]).clip(max=len(self._known) - 1)
            is_known = self._known[places] == hashes.values[at]
            rows.append(hashes.rows[at[is_known]])
            columns.append(places[is_known])
        cells = np.concatenate(rows), np.concatenate(columns)
        shape = len(texts), len(self._known)
        return csr_array((np.ones(len(cells[0]), np.int32), cells), shape).sign()

    def index(self, is_rare: np.ndarray) -> None:
        """[all the excerpts' shingles] Only these are indexed, so common text costs no time."""
        self._is_rare = is_rare
        rare = self.shingles.where(is_rare)
        self._rare_letters = self._covered(rare.with_values(np.flatnonzero(is_rare)))
        sizes = self._sizes[is_rare].astype(np.int32)
        shape = len(rare), len(self._known)
        self._postings = csr_array((sizes, rare.values, rare.offsets), shape).T.tocsr()

    def matches(self, has: csr_array, least: float) -> Matches:
        """Where a text of `shingles_in` contains at least that share of an excerpt."""
        bound = (has @ self._postings).tocoo()  # on the rare letters, since shingles overlap
        may_reach = bound.data >= least * self._rare_letters[bound.col]
        text, excerpt = bound.row[may_reach], bound.col[may_reach]
        lengths = self.shingles.lengths[excerpt]
        places = Ragged.from_lengths(np.repeat(self.shingles.offsets[excerpt], lengths), lengths)
        places = places.with_values(places.values + places.positions)
        if len(text):
            places = places.where(has[text[places.rows], self.shingles.values[places.values]] > 0)
        rare = self._covered(places.where(self._is_rare[places.values]))
        shares = self._covered(places) / self.letters[excerpt], rare / self._rare_letters[excerpt]
        found = Matches(text, excerpt, np.minimum(*shares), rare)
        return Matches(*(each[found.containment >= least] for each in found))

    def _covered(self, places: Ragged) -> np.ndarray:
        """[rows] The letters that some shingles of one excerpt cover, given by their places."""
        steps = np.diff(self._starts[places.values], append=0)
        steps[places.offsets[1:][places.lengths > 0] - 1] = SHINGLE
        return np.bincount(places.rows, np.minimum(steps, self._sizes[places.values]), len(places))


def contains(texts: Sequence[bytes], excerpt: bytes, least: float) -> np.ndarray:
    """[texts] Whether each has that share of one excerpt."""
    excerpts = Excerpts([excerpt])
    excerpts.index(np.ones(len(excerpts.shingles.values), bool))
    return np.isin(np.arange(len(texts)), excerpts.matches(excerpts.shingles_in(texts), least).text)


def _pieces(excerpt: bytes) -> list[bytes]:
    """Its distinct lines."""
    return [*dict.fromkeys(map(bytes.rstrip, _PIECE.findall(excerpt)))]


def _shingles(excerpts: Sequence[bytes]) -> tuple[Ragged, np.ndarray, np.ndarray]:
    """[excerpts] Their hashes. Beside those, where each shingle starts and how long it is."""
    lines = [*map(_pieces, excerpts)]
    pieces = [piece for each in lines for piece in each]
    hashes, starts = Letters(pieces).shingles()
    sizes, piece = np.array([*map(size_of, pieces)], np.int32), hashes.rows
    offsets = hashes.offsets[np.cumsum([0, *map(len, lines)])]
    starts += (np.cumsum(sizes, dtype=np.int32) - sizes)[piece]
    return Ragged(hashes.values, offsets), starts, sizes.clip(max=SHINGLE).astype(np.int8)[piece]

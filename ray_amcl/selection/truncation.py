"""Replies that stop in the middle.

One is known by a last word that ends no sentence of the user's. Otherwise a missing full stop shows
little, since lists and signatures lack one too. It counts where a source has so many such endings
that most must be cuts: twice the user's rate, and more than sampling error.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ray_amcl.copies.wrappers import MANY
from ray_amcl.ragged import Ragged
from ray_amcl.words.terms import STOPS, words_of

# The least rate of open endings that is allowed for. Sound replies have 1.1% to 3.0% in the corpora
# `glaive`, `korean`, `longform`, `mtbench101` and `roleplay` of `benchmarks.finding`.
USUAL = 0.02
# A word is one that ends no sentence, as "the" is, if chance would have put it last so many times
# and it never was. That has a probability of e^-5, which is under 1%.
EXPECTED_ENDS = 5
# A source only writes no full stops if its replies end on such words this much less often than
# replies cut at random would. It takes EXPECTED_ENDS such endings to tell.
STYLE = 1 / 3

_ENDING = re.compile(r"(?P<letter>[^\W\d_])|(?P<digit>\d)|(?P<comma>[,，、(\[])")


def truncated(own: Sequence[str], replies: Sequence[str], sources: np.ndarray) -> np.ndarray:
    """[replies] Which were cut off. `sources` has each one's, and all are like the `own`."""
    ours, endings = Counter(map(_ending, own)), np.array([*map(_ending, replies)], str)
    words = words_of([reply if end else "." for reply, end in zip(replies, endings, strict=True)])
    never_ends = np.isin(words.values, _words_that_never_end(words_of(own)))
    is_open = (endings != "") & ~_are_signed(words)
    dangles = is_open & never_ends[words.offsets[1:] - 1]
    by_chance = np.bincount(words.rows, never_ends, len(words)) / words.lengths
    found = dangles.copy()
    for source, ending in set(zip(sources[is_open], endings[is_open], strict=True)):
        these = is_open & (sources == source) & (endings == ending)
        usual = max(ours[ending] / len(own), USUAL) * np.sum(sources == source)
        expected = by_chance[these].sum()
        is_style = expected >= EXPECTED_ENDS and dangles[these].sum() < STYLE * expected
        found[these] |= these.sum() >= 2 * usual + 2 * np.sqrt(usual) and not is_style
    return found


def _ending(reply: str) -> str:
    """What it ends on, unless that is a mark that can close it."""
    found = _ENDING.search(reply.rstrip()[-1:])
    return str(found.lastgroup) if found else ""


def _words_that_never_end(words: Ragged) -> np.ndarray:
    is_last = np.isin(np.roll(words.values, -1), STOPS)
    is_last[words.offsets[1:][words.lengths > 0] - 1] = True
    known, counts = np.unique(words.values, return_counts=True)
    is_common = counts * is_last.sum() >= EXPECTED_ENDS * len(words.values)
    return np.setdiff1d(known[is_common], words.values[is_last])


def _are_signed(words: Ragged) -> np.ndarray:
    """[replies] Whether many end on the same three words, which are then a signature."""
    endings = [each.tobytes() for each in words.tail(3)]
    holders = Counter(endings)
    return np.array([holders[each] >= MANY for each in endings], bool)

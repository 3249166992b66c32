"""Takes out of some records the text that they share: instructions, labels, signatures, passages.

What is left of a record is what makes it that record, and only that can show another to be its
copy. The thresholds are judgements: lower ones cut common phrases out of the records too, and
higher ones leave rare wrappers in.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count, pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from ray_amcl.copies.shingles import batches, letters, size_of
from ray_amcl.ragged import Ragged
from ray_amcl.words.terms import held_by, phrases_of, words_with_spans

MANY = 5  # records. What fewer have in common may be one conversation and its copies
PHRASE = 8  # words: the n-gram by which shared text is found
# The share of the records that makes a wrapper of a phrase, of a shorter prefix or suffix, and of
# a whole turn. Records share the last two more often by chance.
SHARES = 0.01, 0.05, 0.1
# In letters. Two opening turns ask different questions on one passage if they share PASSAGE, and
# each has an unbroken QUESTION of its own. A smaller difference is an edit.
PASSAGE, QUESTION = 48, 12
PLATEAU = 0.98  # of a wrapper's holders. Where fewer go on alike, the wrapper has ended
CUT = b"\n"  # stands where text was taken out

Turns = Sequence[bytes]  # each `plain`, and none empty


class Unwrapped(NamedTuple):
    """A record's turns, cut in two ways. Some may have no letters left."""

    turns: list[bytes]  # without all that is shared, even a question's first words
    lightly: list[bytes]  # without the wrappers alone, as far as their ends can be told

    @property
    def said(self) -> list[bytes]:
        return [each for each in self.turns if size_of(each)]

    @property
    def opening(self) -> int | None:
        """Which is the first turn that is no wrapper, if it has a reply."""
        return next((at for at, each in enumerate(self.lightly[:-1]) if size_of(each)), None)


def unwrapped(*groups: Sequence[Turns]) -> list[Unwrapped]:
    """The records of all the groups. Wrappers are sought in each group, and passages across them.

    Repeats of a record or of a turn count once. A record that has nothing of its own stays whole.
    """
    ids: dict[bytes, int] = defaultdict(count().__next__)
    numbered = [[tuple(ids[letters(turn)] for turn in each) for each in group] for group in groups]
    records = [*zip(chain(*groups), chain(*numbered), strict=True)]
    spelt = {n: turn for record, ns in records for turn, n in zip(record, ns, strict=True)}
    text = _Words(list(spelt.values()))

    fixed: set[int] = set()  # whole turns that are a wrapper, as few-shot examples are
    is_shared, is_wrapper, is_affix, is_label = np.zeros((4, text.size), bool)
    for group in filter(None, map(set, numbered)):
        for_phrase, for_affix, for_turn = (max(MANY, share * len(group)) for share in SHARES)
        holders = Counter(turn for record in group for turn in set(record))
        fixed |= {turn for turn, number in holders.items() if number >= for_turn}
        phrases = text.phrases(text.in_turns(holders))
        shared = held_by(phrases, for_phrase)
        is_shared |= text.in_phrases(shared[0])
        is_wrapper |= text.in_phrases(within_wrappers(phrases, PHRASE, *shared))
        is_affix |= text.in_affixes(list(holders), for_affix)
        is_label |= text.in_affixes(list(holders), for_affix, PLATEAU)
    openings = (next((n for n in numbers if n not in fixed), -1) for _, numbers in records)
    is_passage = text.in_passages(text.in_turns(openings), is_shared | is_affix)

    masks = is_shared | is_affix, is_wrapper | is_label
    views, found = [text.without(each | is_passage) for each in masks], []
    for record, numbers in records:
        left = Unwrapped(*([b"" if n in fixed else view[n] for n in numbers] for view in views))
        with_letters = (each for each in left if any(map(size_of, each)))
        found.append(left._replace(turns=next(with_letters, list(record))))
    return found


def within_wrappers(
    phrases: Ragged, size: int, shared: np.ndarray, holders: np.ndarray
) -> np.ndarray:
    """The `shared` phrases of `held_by`, less those that reach out of a wrapper.

    One that takes in a question's first word too has fewer holders than the phrases it overlaps.
    """
    is_shared, counts = np.isin(phrases.values, shared), np.zeros(len(phrases.values), np.int32)
    counts[is_shared] = holders[np.searchsorted(shared, phrases.values[is_shared])]
    is_level = counts >= PLATEAU * maximum_filter1d(counts, 2 * size - 1)
    return np.unique(phrases.values[is_shared & is_level])


class _Words:
    """The words of some distinct turns. Every mask is [words], over all the turns in order."""

    def __init__(self, turns: list[bytes]) -> None:
        self._batches = list(batches(turns)) or [[]]
        words, starts, sizes = zip(*map(words_with_spans, self._batches), strict=True)
        self._words, self._starts = Ragged.joined(words), starts
        self._sizes, self._turn = np.concatenate(sizes), self._words.rows
        self._phrases = phrases_of(self._words, PHRASE).values  # 0 where none starts
        self.size = len(self._phrases)
        _, word, counts = np.unique(self._words.values, return_inverse=True, return_counts=True)
        self._frequency = (counts / max(self.size, 1)).astype(np.float32)[word]

    def in_turns(self, turns: Iterable[int]) -> np.ndarray:
        return np.isin(np.arange(len(self._words)), list(turns))[self._turn]

    def phrases(self, where: np.ndarray) -> Ragged:
        """[turns] `phrases_of`, with only those that start `where`."""
        return self._words.with_values(self._phrases * where)

    def in_phrases(self, phrases: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.size, bool)
        starts = np.flatnonzero(np.isin(self._phrases, phrases[phrases != 0]))
        for step in range(PHRASE):
            mask[starts + step] = True
        return mask

    def in_affixes(self, among: list[int], least: float, share: float = 0) -> np.ndarray:
        """Prefixes and suffixes shorter than a phrase, which `least` of those turns have. Each ends
        before a word with which less than that `share` of its holders go on, or less than twice as
        many as would by chance."""
        words, mask = self._words, np.zeros(self.size, bool)
        for edges, way in ((words.offsets[:-1], 1), (words.offsets[1:] - 1, -1)):
            turns, affixes = np.array(among, int), np.zeros(len(among), np.int64)
            before = np.full(len(among), len(among))  # the holders of each affix so far
            for step in range(PHRASE - 1):
                goes_on = words.lengths[turns] > step
                turns, at = turns[goes_on], edges[turns[goes_on]] + way * step
                keys = affixes[goes_on] << 32 | words.values[at]
                _, affixes, holders = np.unique(keys, return_inverse=True, return_counts=True)
                expected = np.maximum(2 * self._frequency[at], share * bool(step)) * before[goes_on]
                is_common = holders[affixes] >= np.maximum(least, expected)
                mask[at[is_common]] = True
                turns, affixes = turns[is_common], affixes[is_common]
                before = holders[affixes]
        return mask

    def in_passages(self, opens: np.ndarray, is_wrapper: np.ndarray) -> np.ndarray:
        """Passages in the opening turns, and whatever later turns quote from them."""
        is_shared = self.in_phrases(held_by(self.phrases(opens), 2)[0])
        asks = self._longest(is_shared & ~is_wrapper) >= PASSAGE
        asks &= self._longest(~is_shared & ~is_wrapper) >= QUESTION
        is_passage = is_shared & opens & asks[self._turn]
        if not is_passage.any():
            return is_passage
        is_quote = self.in_phrases(self._phrases[is_passage & np.roll(is_passage, 1 - PHRASE)])
        return is_passage | (is_quote & ~opens)

    def without(self, mask: np.ndarray) -> list[bytes]:
        """[turns] With CUT over the masked words."""
        turns: list[bytes] = []
        ends = np.cumsum([len(each) for each in self._starts])[:-1]
        parts = self._batches, self._starts, np.split(self._sizes, ends), np.split(mask, ends)
        for batch, starts, sizes, is_cut in zip(*parts, strict=True):
            text = np.frombuffer(b" ".join(batch), np.uint8).copy()
            spans = Ragged.from_lengths(np.repeat(starts[is_cut], sizes[is_cut]), sizes[is_cut])
            text[spans.values + spans.positions] = CUT[0]
            cut = text.tobytes()
            firsts = np.cumsum([0, *(len(each) + 1 for each in batch)]).tolist()
            turns += (cut[start : end - 1] for start, end in pairwise(firsts))
        return turns

    def _longest(self, mask: np.ndarray) -> np.ndarray:
        """[turns] The most letters in an unbroken stretch of masked words."""
        stretch = np.cumsum(~mask) + self._turn
        longest = np.zeros(len(self._words))
        sizes = np.bincount(stretch[mask], self._sizes[mask])
        np.maximum.at(longest, self._turn[mask], sizes[stretch[mask]])
        return longest

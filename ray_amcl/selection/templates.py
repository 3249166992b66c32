"""The phrases that the ranking must not see, because they come from a template or a wrapper.

A classifier would tell the user's conversations from the heap's by these alone, whatever either is
about. They are found once, as hashes, so that a scan can take them out of each text by itself.
"""

from collections.abc import Sequence

import numpy as np

from ray_amcl.ragged import Ragged
from ray_amcl.selection.terms import STOPS, held_by, phrases_of, words_of
from ray_amcl.selection.wrappers import MANY, PHRASE, within_wrappers

# The shares here are judgements. Lower ones also take out the house style by which like
# conversations are known, which shows in `benchmarks.finding`.
# By length in words: the share of the user's conversations from which a phrase is a template's.
OWN_SHARES = {2: 0.9, PHRASE: 0.15}
FEWEST = 8  # conversations, for any of those shares
# A word or a pair is one side's label or signature if that side has it in MOST of its
# conversations, and the other in NEXT_TO_NONE.
MOST, NEXT_TO_NONE = 0.75, 0.05
# Likewise for one of several short wrappers: a trigram at a turn's edge, in this share.
SHORT, SHORT_SHARE = 3, 0.1
LIKEST = 30  # of the shortlist, in which a label is sought

Templates = dict[int, np.ndarray]  # the hashes of phrases, by their length in words
Conversations = Sequence[Sequence[str]]  # each as its turns


def templates_of(
    own: Conversations, sample: Conversations, best: Conversations, wrappers: bool
) -> Templates:
    """`best` is the top of the shortlist, if there is one yet."""
    ours, theirs, top = (words_of([*map("\n".join, each)]) for each in (own, sample, best))
    found: dict[int, list[np.ndarray]] = {1: [], 2: [], SHORT: [], PHRASE: []}
    found[PHRASE].append(_repeated(ours, PHRASE, max(OWN_SHARES[PHRASE] * len(own), FEWEST)))
    for one, other in ((own, top if best else theirs), (best or sample, ours)):
        if wrappers and one and len(other):
            turns = words_of([*dict.fromkeys(turn for each in one for turn in each)])
            for size, least in ((PHRASE, MANY), (SHORT, max(SHORT_SHARE * len(one), FEWEST))):
                phrases = _repeated(turns, size, least)
                found[size].append(np.setdiff1d(phrases, _common(other, size, 0, 2)))

    # What is in a wrapper says nothing of whether the rest of a side has a word.
    sides = ours, theirs, top.take(np.arange(min(len(top), LIKEST)))
    ours, theirs, top = (without(each, _joined(found)) for each in sides)
    found[2].append(_common(ours, 2, OWN_SHARES[2]))
    for side, other in ((theirs, ours), (top, ours), (ours, top)):
        for size in (1, 2) if len(other) else ():
            terms = np.setdiff1d(_common(side, size, MOST), _common(other, size, NEXT_TO_NONE, 2))
            found[size].append(terms)
            if size == 1:  # or its pairs would take its neighbours with them
                side = without(side, {1: terms})
    return _joined(found)


def without(words: Ragged, templates: Templates, stems: Ragged | None = None) -> Ragged:
    """[texts] The words that are in no template, or else their `stems`."""
    is_cut = np.zeros(len(words.values), bool)
    for length, known in templates.items():
        phrases = phrases_of(words, length).values
        # A small table first, since searching for every phrase would be most of a scan's work.
        likely = np.zeros(1 << 16, bool)
        likely[known.astype(np.uint16)] = True
        starts = np.flatnonzero(likely.take(phrases.astype(np.uint16)))
        starts = starts[np.isin(phrases[starts], known)]
        is_cut[starts[:, None] + np.arange(length)] = True
    offsets = words.offsets - np.searchsorted(np.flatnonzero(is_cut), words.offsets)
    return Ragged((words if stems is None else stems).values[~is_cut], offsets)


def _joined(found: dict[int, list[np.ndarray]]) -> Templates:
    joined = {size: np.unique(np.concatenate(each)) for size, each in found.items() if each}
    return {size: each for size, each in joined.items() if len(each)}


def _common(words: Ragged, size: int, share: float, fewest: int = FEWEST) -> np.ndarray:
    """The phrases that this share of the texts has."""
    return held_by(phrases_of(words, size), max(share * len(words), fewest))[0]


def _repeated(words: Ragged, size: int, least: float) -> np.ndarray:
    """The phrases of the wrappers that so many texts have."""
    phrases = phrases_of(words, size)
    phrases.values[np.isin(words.values, STOPS)] = 0  # that ends the sentence before a wrapper
    if size < PHRASE:
        to_end = np.repeat(words.lengths, words.lengths) - words.positions
        phrases.values[(words.positions > PHRASE - size) & (to_end > PHRASE)] = 0
    return within_wrappers(phrases, size, *held_by(phrases, least))

"""The phrases that the ranking must not see, because they come from a template or a wrapper.

A classifier would tell the user's conversations from the heap's by these alone, whatever either is
about. They are found once, as hashes, so that a scan can cut them out of each text by itself.

Shared phrases are also the house style by which like conversations are known, so as few are cut as
will do. Cutting all that five texts of one side share lost 12 of the 300 that `benchmarks.finding`
hides of `code`. The shares below are otherwise judgements.
"""

from collections.abc import Sequence

import numpy as np

from ray_amcl.copies.wrappers import MANY, PHRASE, within_wrappers
from ray_amcl.ragged import Ragged
from ray_amcl.words.terms import STOPS, counts_of, held_by, phrases_of, words_of

# A phrase is a template's if this share of the user's conversations has it, and a bigram likewise.
PHRASE_SHARE, BIGRAM_SHARE = 0.15, 0.9
FEWEST = 8  # conversations, for any share
# A word or a bigram is one side's label or signature if that side has it in MOST of its
# conversations, and the other in NEXT_TO_NONE.
MOST, NEXT_TO_NONE = 0.75, 0.05
LIKEST = 30  # of the shortlist, in which such a label is sought
SHORT, SHORT_SHARE = 3, 0.1  # a short wrapper is a trigram at the edge of so many turns
NEARLY_ALL = 0.9  # of a side's conversations. Several wrappers count if together they cover these
# The quantile of the user's scores that a like text reaches. At 0.25, other corpora's house styles
# passed for wrappers where the user had general chat (`longform`).
ALIKE = 0.4

Templates = dict[int, np.ndarray]  # the hashes of phrases, by their length in words
Conversations = Sequence[Sequence[str]]  # each as its turns


def templates_of(
    own: Conversations, sample: Conversations, best: Conversations, wrappers: bool
) -> Templates:
    """`best` is the top of the shortlist, if there is one yet."""
    ours, theirs, top = (words_of([*map("\n".join, each)]) for each in (own, sample, best))
    found = {PHRASE: _repeated(ours, PHRASE, max(PHRASE_SHARE * len(own), FEWEST))}
    if wrappers and (best or sample):
        heap = top if best else theirs
        for size, phrases in _wrappers(own, heap).items():
            more = _joined(found, {size: phrases})
            if np.mean(without(ours, more).lengths < ours.lengths) >= NEARLY_ALL:
                found = more
        in_heap = _wrappers(best or sample, ours)
        found = _joined(found, _round_like_texts(in_heap, without(ours, found), heap))

    # What is in a wrapper says nothing of whether the rest of a side has a word.
    sides = ours, theirs, top.take(np.arange(min(len(top), LIKEST)))
    ours, theirs, top = (without(each, found) for each in sides)
    found = _joined(found, {2: _common(ours, 2, BIGRAM_SHARE)})
    for side, other in ((theirs, ours), (top, ours), (ours, top)):
        for size in (1, 2) if len(other) else ():
            terms = np.setdiff1d(_common(side, size, MOST), _common(other, size, NEXT_TO_NONE, 2))
            found = _joined(found, {size: terms})
            if size == 1:  # or its bigrams would take its neighbours with them
                side = without(side, {1: terms})
    return found


def without(words: Ragged, templates: Templates) -> Ragged:
    return words.where(~in_templates(words, templates)) if templates else words


def in_templates(words: Ragged, templates: Templates) -> np.ndarray:
    """[words] Whether each is part of a template."""
    is_cut = np.zeros(len(words.values), bool)
    for length, known in templates.items():
        phrases = phrases_of(words, length).values
        # A small table first, since searching for every phrase would be most of a scan's work.
        likely = np.zeros(1 << 16, bool)
        likely[known.astype(np.uint16)] = True
        starts = np.flatnonzero(likely.take(phrases.astype(np.uint16)))
        starts = starts[np.isin(phrases[starts], known)]
        is_cut[starts[:, None] + np.arange(length)] = True
    return is_cut


def _wrappers(side: Conversations, other: Ragged) -> Templates:
    """What several different turns of one side share, and the `other` side lacks."""
    turns = words_of([*dict.fromkeys(turn for each in side for turn in each)])
    # A label such as "Speaker:" would make a short wrapper of itself and each turn's first word.
    labels = _common(words_of([*map("\n".join, side)]), 2, BIGRAM_SHARE)
    repeated = {
        PHRASE: _repeated(turns, PHRASE, MANY),
        SHORT: _repeated(without(turns, {2: labels}), SHORT, max(SHORT_SHARE * len(side), FEWEST)),
    }
    return {n: np.setdiff1d(each, _common(other, n, 0, 2)) for n, each in repeated.items()}


def _round_like_texts(wrappers: Templates, own: Ragged, heap: Ragged) -> Templates:
    """Those of the heap's `wrappers` that hide texts like the user's, or that nearly all of it has.

    By Rocchio's classifier, a text is alike if it lies as far towards the user's centroid as
    theirs do. A wrapper hides such texts if they are a third of its own, or it has half of them.
    """
    words = Ragged.joined([own, without(heap, wrappers)])
    has = counts_of(words).sign()
    has.data *= np.log(len(words) / np.bincount(has.indices)[has.indices])
    has.data /= np.repeat(np.sqrt((has * has).sum(1)).clip(1e-9), np.diff(has.indptr))
    scores = has @ (has[: len(own)].mean(0) - has[len(own) :].mean(0))
    held_out = scores[: len(own)] - 1 / len(own)  # less each one's own part in its centroid
    alike = heap.take(
        np.flatnonzero(scores[len(own) :] + 1 / len(heap) >= np.quantile(held_out, ALIKE))
    )
    found = {}
    for size, phrases in wrappers.items():
        in_all, in_alike = (_holders(each, size, phrases) for each in (heap, alike))
        hides = (3 * in_alike >= in_all) | (2 * in_alike >= len(alike))
        is_everywhere = np.mean(without(heap, {size: phrases}).lengths < heap.lengths) >= NEARLY_ALL
        found[size] = phrases[(hides & (in_alike >= MANY)) | is_everywhere]
    return found


def _holders(words: Ragged, size: int, phrases: np.ndarray) -> np.ndarray:
    """[phrases] How many of the texts have each of these sorted phrases."""
    every = phrases_of(words, size)
    known, holders = held_by(every.where(np.isin(every.values, phrases)), 1)
    return np.bincount(np.searchsorted(phrases, known), holders, len(phrases))


def _joined(one: Templates, other: Templates) -> Templates:
    none = np.zeros(0, np.uint32)
    joined = {size: np.union1d(one.get(size, none), other.get(size, none)) for size in one | other}
    return {size: each for size, each in joined.items() if len(each)}


def _common(words: Ragged, size: int, share: float, fewest: int = FEWEST) -> np.ndarray:
    """The phrases that this share of the texts has."""
    return held_by(phrases_of(words, size), max(share * len(words), fewest))[0]


def _repeated(words: Ragged, size: int, least: float) -> np.ndarray:
    """The phrases of the wrappers that so many texts have. Short ones count only at an edge."""
    phrases = phrases_of(words, size)
    phrases.values[np.isin(words.values, STOPS)] = 0  # that ends the sentence before a wrapper
    if size < PHRASE:
        to_end = np.repeat(words.lengths, words.lengths) - words.positions
        phrases.values[(words.positions > PHRASE - size) & (to_end > PHRASE)] = 0
    return within_wrappers(phrases, size, *held_by(phrases, least))

"""How surely the responses of a whole source belong where they stand, from start to end."""

from collections.abc import Sequence

import numpy as np

from ray_amcl.corpus.corpus import Corpus
from ray_amcl.seeds import generator
from ray_amcl.selection.fit import fit
from ray_amcl.words.terms import counts_of, words_of

FIT_PAIRS = 20_000  # enough for a mean
WINDOW = 32  # words. Under half as many say too little to be judged
CONTINUATIONS = 1000  # enough, since a sound one is far plainer to see than a sound reply
STRICTNESS = 1.2  # for that reason too, what a continuation falls short of 1 counts this much
RECURRING = 3  # prompts that have a word. Where most words are rarer, nothing can be learnt


def pool_fit(pairs: np.ndarray, corpus: Corpus, words_read: int | None = None) -> float:
    """The mean `fit` of these training pairs, at the place in their responses where it is lowest.

    It is measured within the pool: across sources, any two turns on one topic would seem to go
    together. A sound opening would vouch for whatever follows it, so what comes after the first
    `words_read` words must by itself belong to the turn and the opening before it.
    """
    sample = corpus.train.take(generator(0, "fit of a pool").permutation(pairs)[:FIT_PAIRS])
    turns, responses = map(corpus.decode, (sample.last_turn_words, sample.response_words))
    scores = _fit(turns, responses)
    lowest = float(scores.mean())
    if words_read is None:
        return lowest
    long = np.flatnonzero(sample.response_words.lengths >= words_read + WINDOW // 2)
    if 2 * len(long) < len(sample):  # the short ones would decide in any case
        return lowest
    before = [turns[at] + responses[at][:words_read] for at in long[:CONTINUATIONS]]
    unread = [responses[at][words_read:] for at in long[:CONTINUATIONS]]
    for place in (0, 0.5, 1):  # the start, the middle and the end
        windows = [each[int(place * max(len(each) - WINDOW, 0)) :][:WINDOW] for each in unread]
        scores[long] = 1 - STRICTNESS * (1 - _fit(before, windows).mean())
        lowest = min(lowest, float(scores.mean()))
    return lowest


def _fit(turns: Sequence[list[str]], responses: Sequence[list[str]]) -> np.ndarray:
    """[pairs] A pool is condemned only by a test that could have cleared it."""
    prompts, replies = ([*map(" ".join, each)] for each in (turns, responses))
    words = counts_of(words_of(prompts)).indices  # not the replies', or gibberish would pass
    is_legible = np.median(np.bincount(words)[words]) >= RECURRING
    return fit(prompts, replies) if is_legible else np.ones(len(prompts))

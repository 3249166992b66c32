"""How surely the responses of a whole source belong where they stand, from start to end."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.difficulty.association import COMMON_WORDS
from ray_amcl.difficulty.fit import fit
from ray_amcl.ragged import Ragged
from ray_amcl.seeds import generator
from ray_amcl.words.vectors import WordVectors

FIT_PAIRS = 20_000  # enough for a mean
WINDOW = 32  # words. Under half as many say too little to be judged
CONTINUATIONS = 1000  # enough, since a sound one is far plainer to see than a sound reply
STRICTNESS = 1.2  # for that reason too, what a continuation falls short of 1 counts this much
# A word counts if the pool uses it this many times. At 2, samples of 300 French pairs that were
# mismatched had a mean fit of 0.54, and at 3 of 0.53.
RECURRING = 3
# The share of the last turns' words that must count. In Korean small talk, a third do among 300
# pairs, and sound pairs lead mismatched ones by 0.01. Half do among 1,000, and they lead by 0.06.
LEGIBLE = 0.5


def pool_fit(
    pairs: np.ndarray, corpus: Corpus, vectors: WordVectors, words_read: int | None = None
) -> float:
    """The mean `fit` of these training pairs, at the place in their responses where it is lowest.

    It is measured within the pool: across sources, any two turns on one topic would seem to go
    together. A sound opening would vouch for whatever follows it, so what comes after the first
    `words_read` words must by itself belong to the turn and the opening before it.
    """
    rng = generator(0, "fit of a pool")
    sample = corpus.train.take(np.sort(rng.permutation(pairs)[:FIT_PAIRS]))
    scores = _fit_within(sample, corpus, vectors)
    lowest = float(scores.mean())
    if words_read is None:
        return lowest
    long = np.flatnonzero(sample.response_words.lengths >= words_read + WINDOW // 2)
    if 2 * len(long) < len(sample):  # the short ones would decide in any case
        return lowest
    for later in _continuations(sample.take(rng.permutation(long)[:CONTINUATIONS]), words_read):
        found = _fit_within(later, corpus, vectors).mean()
        scores[long] = 1 - STRICTNESS * (1 - found)
        lowest = min(lowest, float(scores.mean()))
    return lowest


def _fit_within(pairs: Pairs, corpus: Corpus, vectors: WordVectors) -> np.ndarray:
    """[pairs] `fit` by their own common words, which in a small language are not the heap's.

    Where too few words recur to show which go together, sound pairs would score as random ones do,
    so all get 1. That is judged on the last turns alone, or gibberish replies would pass.
    """
    words = pairs.turns.words.take(np.union1d(pairs.last_turn, pairs.response)).values
    counts = np.bincount(words)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    ranks[counts < RECURRING] = COMMON_WORDS
    if np.mean(ranks[pairs.last_turn_words.values] < COMMON_WORDS) < LEGIBLE:
        return np.ones(len(pairs))
    return fit(replace(corpus, turns=pairs.turns, train=pairs), vectors, ranks)


def _continuations(pairs: Pairs, opening: int) -> Iterator[Pairs]:
    """Pairs in which a window answers the last turn and the response's first `opening` words.

    The windows are at the start, in the middle and at the end of the rest of the response.
    """
    responses, count = pairs.response_words, len(pairs)
    both = Ragged.joined([pairs.last_turn_words, responses.head(opening)])
    in_turn = both.take(np.arange(2 * count).reshape(2, count).T.ravel())
    before = Ragged(in_turn.values, in_turn.offsets[::2])
    spare = np.maximum(responses.lengths - opening - WINDOW, 0)
    for skipped in (0 * spare, spare // 2, spare):
        window = responses.where(responses.positions >= (opening + skipped)[responses.rows])
        yield replace(
            pairs,
            turns=replace(pairs.turns, words=Ragged.joined([before, window.head(WINDOW)])),
            context=Ragged(np.arange(count), np.arange(count + 1)),
            response=count + np.arange(count),
        )

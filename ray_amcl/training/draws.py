"""What a run drew, for its report and for `export`."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ray_amcl.corpus.chosen import ranks_of
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.messages import context_messages, reply_of
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.curriculum.sampler import Sampler

EXAMPLES = 10  # of the most and of the least drawn pairs
POOL_EXAMPLES = 4
ADDITIONS = 8  # of the conversations that a run took


def describe_draws(sampler: Sampler, corpus: Corpus) -> dict[str, Any]:
    """draws.json, with examples from both ends (Cai et al.'s Table 7) and from each pool."""
    seen, rng = sampler.seen, np.random.default_rng(0)

    def quote(pairs: np.ndarray) -> list[dict[str, Any]]:
        texts = ((corpus.train.context_text(i), corpus.train.response_text(i), i) for i in pairs)
        return [{"context": a, "response": b, "drawn": int(seen[i])} for a, b, i in texts]

    ranked = np.lexsort((rng.random(len(seen)), seen))  # or ties would all be the first dialogue's
    return {
        "pairs": len(seen),
        "never": int(np.sum(seen == 0)),
        "most": quote(ranked[::-1][:EXAMPLES]),
        "least": quote(ranked[:EXAMPLES]),
        "pools": {
            pool.name: {"drawn": drawn, "examples": quote(rng.choice(pool.pairs, POOL_EXAMPLES))}
            for pool, drawn in zip(sampler.pools, sampler.taken["steered"].tolist(), strict=True)
        },
        "added": len(taken := taken_of_selection(sampler.seen, corpus)),
        "additions": _additions(taken, corpus) if len(taken) else [],
        "sources": {
            name: {"pairs": len(pairs), "share": float(seen[pairs].sum() / seen.sum())}
            for name, pairs in corpus.sources.items()
        },
    }


def _additions(taken: np.ndarray, corpus: Corpus) -> list[dict[str, Any]]:
    """Some of the conversations of these ranks, evenly spaced from best to worst."""
    ranks, found = ranks_of(corpus), []
    taken = taken[np.isin(taken, ranks)]
    places = np.unique(np.linspace(0, len(taken) - 1, ADDITIONS, dtype=int))
    for rank in taken[places].tolist():
        last = np.flatnonzero(ranks == rank)[-1]
        turns = [[each["role"], each["content"]] for each in context_messages(corpus.train, last)]
        turns.append(["assistant", reply_of(corpus.train, last)])
        found.append({"rank": rank, "source": corpus.audit["chosen"][rank - 1][0], "turns": turns})
    return found


def taken_of_selection(seen: np.ndarray, corpus: Corpus) -> np.ndarray:
    """The ranks of the selected conversations that a run drew, by how often it `seen` each pair.

    One that gave the model no pair, as one with tools may, goes with the next above it that did.
    """
    if not (count := len(corpus.audit.get("chosen") or ())) or not corpus.sources:
        return np.zeros(0, int)
    ranks = ranks_of(corpus)
    known = np.unique(ranks[ranks > 0])
    above = known[(np.searchsorted(known, np.arange(1, count + 1), "right") - 1).clip(0)]
    return 1 + np.flatnonzero(np.isin(above, ranks[seen > 0]))


def trained_on(sampler: Sampler, corpus: Corpus) -> Pairs:
    """The training pairs, less those that a single pass turned down."""
    if not sampler.timeline.may_stop:
        return corpus.train
    return corpus.train.take(np.flatnonzero(sampler.seen))


def favour(sampler: Sampler) -> np.ndarray:
    """[pairs] How often each was drawn, or in a mixture its pool's mean; -1 if it was left out."""
    times = np.full(len(sampler.seen), -1.0)
    for pool in sampler.pools:
        seen = sampler.seen[pool.pairs]
        times[pool.pairs] = seen.mean() if sampler.stages["steered"].mixed else seen
    return times


def pool_of(sampler: Sampler) -> np.ndarray:
    """[pairs] The place of each one's source or band among the pools, or -1."""
    places = np.full(len(sampler.seen), -1, np.int16)
    for place, pool in enumerate(sampler.pools):
        places[pool.pairs] = place
    return places


def pair_hashes(pairs: Pairs, words: Sequence[str]) -> np.ndarray:
    """[pairs] int64, of the last turn and the response as spelt: the same in any corpus."""
    codes = np.array([zlib.crc32(word.encode()) + 1 for word in words], np.uint64)
    total = np.zeros(len(pairs), np.uint64)
    for base, side in {1_000_003: pairs.last_turn_words, 999_331: pairs.response_words}.items():
        terms = codes[side.values] * np.uint64(base) ** (side.positions + 1).astype(np.uint64)
        total += np.add.reduceat(terms, side.offsets[:-1])
    return total.view(np.int64)

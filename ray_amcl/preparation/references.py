"""What replies that took no training score: the floor and the ceiling beside every result."""

import json
from collections import defaultdict
from typing import Any

import numpy as np

from ray_amcl.cache import Arrays, cached
from ray_amcl.config.metrics import METRICS
from ray_amcl.config.run import RunConfig
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.pairs import NO_TURN, Pairs
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.seeds import generator
from ray_amcl.training.prepared import HELD_OUT, code_fingerprints, fingerprints, held_out_pairs
from ray_amcl.words.exemplars import NO_EXEMPLAR, retrieve
from ray_amcl.words.vectors import WordVectors


def reference_scores(config: RunConfig, corpus: Corpus, vectors: WordVectors) -> dict[str, Any]:
    """`random` (training responses), `true` (the references) and, beside sampled metrics,
    `retrieved` (by BM25): each a split to its metrics."""
    if config.decoding.examples is not None:
        return {}
    samples, cap, seed = config.samples, config.train.evaluation_pairs, config.data.seed

    def compute() -> Arrays:
        scorer = Scorer(corpus, vectors, config.extra_metrics)
        scores: dict[str, Any] = defaultdict(dict)
        for split in (each for each in HELD_OUT if len(getattr(corpus, each))):
            pairs = held_out_pairs(corpus, split, cap, seed)
            turns = {"random": _random_turns(corpus, len(pairs), samples, seed)}
            if samples > 1:
                turns["retrieved"] = _retrieved_turns(corpus, pairs, samples)
            turns["true"] = pairs.response[:, None].repeat(samples, 1)
            for kind, said in turns.items():
                texts = ("" if turn == NO_TURN else corpus.turns.texts[turn] for turn in said[:, 0])
                scores[kind][split] = scorer.score_pairs(_words(corpus, said), pairs, texts)
        return {"json": np.array(json.dumps(scores))}

    key = [fingerprints(corpus, vectors), samples, cap, seed, [*METRICS], "as written"]
    key.append(code_fingerprints(config))
    return json.loads(str(cached("references", key, compute)["json"]))


def random_replies(corpus: Corpus, count: int, samples: int, seed: int) -> list[list[list[str]]]:
    """For each of `count` contexts, `samples` training responses drawn with replacement."""
    return _words(corpus, _random_turns(corpus, count, samples, seed))


def _random_turns(corpus: Corpus, count: int, samples: int, seed: int) -> np.ndarray:
    """[count, samples]"""
    return generator(seed, "random replies").choice(corpus.train.response, (count, samples))


def _retrieved_turns(corpus: Corpus, pairs: Pairs, samples: int) -> np.ndarray:
    """[pairs, samples] The responses of each one's exemplars. Too few are repeated."""
    turns = np.full((len(pairs), samples), NO_TURN)
    for pair, row in enumerate(retrieve(corpus, pairs, samples)):
        if len(found := row[row != NO_EXEMPLAR]):
            turns[pair] = np.resize(corpus.train.response[found], samples)
    return turns


def _words(corpus: Corpus, turns: np.ndarray) -> list[list[list[str]]]:
    """Of `turns` [contexts, samples], where no turn is an empty reply."""
    said = iter(corpus.decode(corpus.turns.words.take(turns[turns != NO_TURN])))
    return [[[] if turn == NO_TURN else next(said) for turn in row] for row in turns.tolist()]

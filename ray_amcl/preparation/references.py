"""What replies that took no training score: the floor and the ceiling beside every result."""

import json
from collections import defaultdict
from typing import Any

import numpy as np

from ray_amcl.cache import Arrays, cached
from ray_amcl.config.metrics import METRICS
from ray_amcl.config.run import RunConfig
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.seeds import generator
from ray_amcl.training.prepared import HELD_OUT, code_fingerprints, fingerprints, held_out_pairs
from ray_amcl.words.exemplars import NO_EXEMPLAR, retrieve
from ray_amcl.words.vectors import WordVectors


def reference_scores(config: RunConfig, corpus: Corpus, vectors: WordVectors) -> dict[str, Any]:
    """`random` (training responses), `true` (the references) and, beside sampled metrics,
    `retrieved` (by BM25): each a split to its metrics."""
    samples, cap, seed = config.samples, config.train.evaluation_pairs, config.data.seed

    def compute() -> Arrays:
        scorer = Scorer(corpus, vectors, config.extra_metrics)
        scores: dict[str, Any] = defaultdict(dict)
        for split in HELD_OUT:
            pairs = held_out_pairs(corpus, split, cap, seed)
            random = random_replies(corpus, len(pairs), samples, seed)
            true = [[words] * samples for words in corpus.decode(pairs.response_words)]
            scores["random"][split] = scorer.score_pairs(random, pairs)
            if samples > 1:
                retrieved = retrieved_replies(corpus, pairs, samples)
                scores["retrieved"][split] = scorer.score_pairs(retrieved, pairs)
            scores["true"][split] = scorer.score_pairs(true, pairs)
        return {"json": np.array(json.dumps(scores))}

    key = [fingerprints(corpus, vectors), samples, cap, seed, [*METRICS]]
    key.append(code_fingerprints(config))
    return json.loads(str(cached("references", key, compute)["json"]))


def random_replies(corpus: Corpus, count: int, samples: int, seed: int) -> list[list[list[str]]]:
    """For each of `count` contexts, `samples` training responses drawn with replacement."""
    turns = generator(seed, "random replies").choice(corpus.train.response, count * samples)
    replies = corpus.decode(corpus.turns.words.take(turns))
    return [replies[context * samples : (context + 1) * samples] for context in range(count)]


def retrieved_replies(corpus: Corpus, pairs: Pairs, samples: int) -> list[list[list[str]]]:
    """The responses of each pair's exemplars. Too few are repeated, and none is an empty reply."""
    found = [row[row != NO_EXEMPLAR] for row in retrieve(corpus, pairs, samples)]
    replies = [corpus.decode(corpus.train.take(row).response_words) or [[]] for row in found]
    return [(each * samples)[:samples] for each in replies]

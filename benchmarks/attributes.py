"""Kendall's τ among Cai et al.'s attributes (their Table 2), under several kinds of `confidence`.

The paper's confidence is "the negative loss value", which may be a mean or a sum over tokens.
"""

import argparse
from itertools import combinations

import numpy as np
from scipy.stats import kendalltau

from ray_amcl.config.curriculum import TEXT_ATTRIBUTES
from ray_amcl.config.loading import load_config
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.preparation.preparation import Preparation

RELEASED_BATCH = 128  # in which the authors' make_data.py scores the pairs


def unigram_confidence(corpus: Corpus) -> np.ndarray:
    """[pairs] Minus the mean loss of a model that knows the words' frequencies and nothing else."""
    words = corpus.train.response_words
    log_p = np.log(corpus.counts[words.values] / corpus.counts.sum())
    return np.bincount(words.rows, log_p) / words.lengths


def out_of_order(sums: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """[pairs] As that script reads to us. It averages over a batch's padded width. It also sorts
    the batch, and gives the losses to the unsorted lines, for which a shuffle stands here."""
    random, starts = np.random.default_rng(0), range(RELEASED_BATCH, len(sums), RELEASED_BATCH)
    batches = zip(np.split(sums, starts), np.split(tokens, starts), strict=True)
    return np.concatenate([random.permutation(each) / widths.max() for each, widths in batches])


def tau(a: np.ndarray, b: np.ndarray) -> str:
    return f"{kendalltau(a, b, nan_policy='omit').statistic:+.3f}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.attributes", description=__doc__)
    parser.add_argument("config", help="a preset or a file")
    parser.add_argument("changes", nargs="*", metavar="KEY=VALUE")
    given = parser.parse_args()
    config, preparation = load_config(given.config, given.changes), Preparation()
    corpus, scores = preparation.data(config)[0], preparation.scores(config, TEXT_ATTRIBUTES)
    print(f"{len(corpus.train):,} training pairs")
    for a, b in combinations(scores, 2):
        print(f"{a} and {b}: {tau(scores[a], scores[b])}")

    def show(kind: str, confidence: np.ndarray) -> None:
        found = (f"{name} {tau(each, confidence)}" for name, each in scores.items())
        print(f"confidence, {kind}: {', '.join(found)}", flush=True)

    show("by word frequencies", unigram_confidence(corpus))
    words, most = corpus.train.response_words.lengths, config.model.model_dump()["max_words"]
    tokens = np.minimum(words, most) + 1  # with the end token, or one more word where it is cut
    means = preparation.scores(config, ["confidence"])["confidence"]
    show("mean", means)
    show("sum", means * tokens)
    show("out of order", out_of_order(means * tokens, tokens))


if __name__ == "__main__":
    main()

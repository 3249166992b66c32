"""Every metric from its definition, one reply at a time: the reference for tests and timings."""

import math
from collections import Counter
from statistics import fmean

import numpy as np
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

from ray_amcl.words.tokeniser import is_punctuation

END = object()  # an end token that no word can equal
THIRDS = (1 / 3, 1 / 3, 1 / 3)


class PlainScorer:
    """Built and called as `Scorer` is, so that either step can be timed against it."""

    def __init__(self, corpus, vectors):
        train = corpus.train
        turn_ids = set(train.last_turn.tolist()) | set(train.response.tolist())
        turns = [[corpus.words[word] for word in corpus.turns.words[turn]] for turn in turn_ids]
        self.frequencies = {
            n: Counter(ngram for turn in turns for ngram in ngrams(turn, n)) for n in (1, 2)
        }
        self.totals = {n: self.frequencies[n].total() for n in (1, 2)}
        self.shares = dict(
            zip(corpus.words, (corpus.counts / corpus.counts.sum()).tolist(), strict=True)
        )
        self.vectors = {
            word: vector.astype(np.float64)
            for word, vector, known in zip(corpus.words, vectors.matrix, vectors.known, strict=True)
            if known
        }

    def score(self, replies, references, last_turns=None):
        scores = {"bleu": mean(map(bleu, replies, references))}
        for n in (1, 2, 3):
            scores[f"dist_{n}"] = distinct(replies, n) or 0.0
        for n in (1, 2, 3):
            scores[f"intra_{n}"] = mean(distinct([reply], n) for reply in replies)
        scores["average"] = mean(map(self.sif_average, replies, references))
        scores["extrema"] = mean(map(self.extrema, replies, references))
        scores["greedy"] = mean(map(self.greedy, replies, references))
        if last_turns is not None:
            scores["coherence"] = mean(map(self.sif_average, replies, last_turns))
        for n in (1, 2):
            scores[f"entropy_{n}"] = mean(self.entropy(reply, n) for reply in replies)
        scores["length"] = mean(map(len, replies))
        return scores

    def score_samples(self, samples, references):
        def over_contexts(summarise, metric):
            return mean(
                summarise([metric(reply, reference) for reply in replies])
                for replies, reference in zip(samples, references, strict=True)
            )

        scores = {}
        for name, metric in (("bleu", smoothed_bleu), ("legacy_bleu", legacy_bleu)):
            recall = scores[f"{name}_recall"] = over_contexts(max, metric)
            precision = scores[f"{name}_precision"] = over_contexts(mean, metric)
            scores[f"{name}_f1"] = 2 / (1 / recall + 1 / precision) if recall else 0.0
        scores["bow_greedy"] = over_contexts(max, self.greedy)
        scores["bow_extrema"] = over_contexts(max, self.extrema)
        scores["bow_average"] = over_contexts(max, self.average)
        every_reply = [reply for replies in samples for reply in replies]
        for n in (1, 2):
            scores[f"intra_dist_{n}"] = mean(distinct([reply], n) for reply in every_reply)
            scores[f"inter_dist_{n}"] = mean(distinct(replies, n) for replies in samples)
        scores["legacy_bow_greedy"] = over_contexts(max, self.legacy_greedy)
        return scores

    def legacy_greedy(self, reply, reference):
        def best(word, others):
            if word == END:
                return 1.0
            return max((cosine(self.vectors[word], v) for v in self.embed(others)), default=0.0)

        reply, reference = self.known(reply), self.known(reference)
        forward = mean(best(word, reference) for word in reply + [END] * (40 - len(reply)))
        return (forward + mean(best(word, reply) for word in [*reference, END])) / 2

    def entropy(self, reply, n):
        if len(reply) < n:
            return None
        counts = [max(self.frequencies[n][ngram], 1) for ngram in ngrams(reply, n)]
        return mean(-math.log2(count / max(self.totals[n], 1)) for count in counts)

    def sif_average(self, one, other):
        def sif_mean(words):
            weights = [1e-3 / (1e-3 + self.shares[word]) for word in words]
            return np.average(self.embed(words), axis=0, weights=weights)

        return self.compare(one, other, sif_mean)

    def average(self, one, other):
        return self.compare(one, other, lambda words: self.embed(words).mean(axis=0))

    def extrema(self, one, other):
        def extreme(words):
            vectors = self.embed(words)
            highest, lowest = vectors.max(axis=0), vectors.min(axis=0)
            return np.where(highest >= np.abs(lowest), highest, lowest)

        return self.compare(one, other, extreme)

    def greedy(self, one, other):
        one, other = self.embed(self.known(one)), self.embed(self.known(other))
        if not len(one) or not len(other):
            return 0.0
        table = [[cosine(u, v) for v in other] for u in one]
        return (mean(map(max, table)) + mean(map(max, zip(*table, strict=True)))) / 2

    def compare(self, one, other, pool):
        one, other = self.known(one), self.known(other)
        return cosine(pool(one), pool(other)) if one and other else 0.0

    def known(self, words):
        return [word for word in words if word in self.vectors]

    def embed(self, words):
        return np.array([self.vectors[word] for word in words])


def mean(values):
    """Of those that are defined; 0 if none is."""
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else 0.0


def cosine(u, v):
    norms = math.sqrt(u.dot(u) * v.dot(v))
    return float(u.dot(v) / norms) if norms else 0.0


def ngrams(words, n):
    return [tuple(words[start : start + n]) for start in range(len(words) - n + 1)]


def distinct(sentences, n):
    found = [ngram for sentence in sentences for ngram in ngrams(sentence, n)]
    return len(set(found)) / len(found) if found else None


def bleu(reply, reference):
    def content(words):
        return [w for w in words if w not in ("a", "an", "the") and not is_punctuation(w)]

    smoothing = SmoothingFunction(epsilon=1e-12).method1
    return sentence_bleu([content(reference)], content(reply), smoothing_function=smoothing)


def smoothed_bleu(reply, reference):
    return min(sentence_bleu([reference], reply, THIRDS, SmoothingFunction().method7), 1)


class OldSmoothing(SmoothingFunction):
    """Method 7 is method 4 and then method 5, and only method 4 has changed since nltk 3.3."""

    def method4(self, precisions, references, hypothesis, *_):
        return [
            precision or 1 / (order + self.k / math.log(len(hypothesis)))
            for order, precision in enumerate(precisions)
        ]


def legacy_bleu(reply, reference):
    try:
        return sentence_bleu([[*reference, END]], [*reply, END], THIRDS, OldSmoothing().method7)
    except ZeroDivisionError:
        return 0.0

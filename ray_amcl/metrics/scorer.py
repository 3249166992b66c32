"""Replies and references, as words, to the metrics of both papers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import chain, count
from pathlib import Path

import numpy as np

from ray_amcl.atomic import write_lines
from ray_amcl.config.metrics import REPLY_METRICS, ROUND_METRICS, SAMPLED_METRICS
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.errors import UserError
from ray_amcl.metrics.bleu import bleu, legacy_bleu, smoothed_bleu
from ray_amcl.metrics.embedding import WordMatcher, cosines, vector_sums
from ray_amcl.metrics.ngrams import Surprisal, distinct_share, distinct_shares, number_ngrams
from ray_amcl.metrics.own import Exchange, own_scores
from ray_amcl.metrics.relevance import relevance
from ray_amcl.plugins import is_import_path
from ray_amcl.ragged import Ragged
from ray_amcl.words.tokeniser import detokenise, is_punctuation
from ray_amcl.words.vectors import WordVectors, sif_embeddings

Sentences = Sequence[Sequence[str]]

ARTICLES = frozenset({"a", "an", "the"})
LEGACY_LENGTH = 40  # tokens that DialogWAE decodes for every reply
CONTEXTS_AT_ONCE = 500  # bounds the memory that sampled metrics need


class Scorer:
    """Holds what the metrics need from one corpus: its frequencies and its word vectors."""

    def __init__(
        self,
        corpus: Corpus,
        vectors: WordVectors,
        extra: Mapping[str, str] | None = None,
        each: Path | None = None,
    ) -> None:
        """`extra` is a run's `extra_metrics`, and `each` a file for every reply's own scores."""
        self._corpus, self._vectors, self._extra, self._each = corpus, vectors, extra or {}, each
        self.by_reply: dict[str, np.ndarray] = {}  # [replies] each, as the last `score` found them
        self._ids = {word: index for index, word in enumerate(corpus.words)}
        self._read_by_bleu = _read_by_bleu(corpus.words)
        self._matcher = WordMatcher(vectors.matrix)
        # Not whole contexts, or entropies would change with `data.history`.
        turns = np.flatnonzero(np.bincount(np.r_[corpus.train.last_turn, corpus.train.response]))
        self._surprisal = Surprisal(corpus.turns.words.take(turns))

    def score_pairs(
        self, replies: Sequence[Sentences], pairs: Pairs, texts: Iterable[str] | None = None
    ) -> dict[str, float]:
        """Every metric of each context's first reply; where it has several, the sampled ones.

        `texts` are the first replies as they were said, if they were not said as words.
        """
        firsts, references = (
            [each[0] for each in replies],
            self._corpus.decode(pairs.response_words),
        )
        exchanges = (
            (pairs.context_text(pair), text, pairs.response_text(pair))
            for pair, text in enumerate(map(detokenise, firsts) if texts is None else texts)
        )
        last_turns = self._corpus.decode(pairs.last_turn_words)
        scores = self.score(firsts, references, last_turns, exchanges)
        return scores | (self.score_samples(replies, references) if len(replies[0]) > 1 else {})

    def score(
        self,
        replies: Sentences,
        references: Sentences | None,
        last_turns: Sentences | None = None,
        exchanges: Iterable[Exchange] = (),
    ) -> dict[str, float]:
        """Cai et al.'s 13 metrics and `length`, less those that lack references or last turns.

        `exchanges` are the same as text, which the extra metrics and the file `each` need.
        """
        values, scores = self._reply_values(replies, references, last_turns)
        order = [key for key in ROUND_METRICS if key in values or key in scores]
        texts = list(exchanges) if self._extra or self._each else []
        for name, path in self._extra.items():
            if is_import_path(path):
                values[name] = own_scores(path, texts)
            else:
                values[name] = relevance([each[0] for each in texts], [each[1] for each in texts])
        self.by_reply = values
        if self._each:
            _write_each(self._each, texts, values)
        scores |= {key: _mean(each[~np.isnan(each)]) for key, each in values.items()}
        return {key: scores[key] for key in (*order, *self._extra)}

    def _reply_values(
        self, replies: Sentences, references: Sentences | None, last_turns: Sentences | None
    ) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """[replies] for each metric, NaN where one is too short; and the metrics of the set."""
        (reply, reference), strangers = self._encode(replies, references or ())
        values, of_all = {"length": reply.lengths}, {}
        for n, ngrams in enumerate(number_ngrams(reply, orders=3), start=1):
            of_all[f"dist_{n}"] = distinct_share(ngrams)
            values[f"intra_{n}"] = _placed(distinct_shares(ngrams), reply.lengths >= n)
        for n in (1, 2):
            values[f"entropy_{n}"] = _placed(
                self._surprisal.entropies(reply, n), reply.lengths >= n
            )

        said, true = self._with_vectors(reply), self._with_vectors(reference)
        meaning = self._sif(said)
        if references is not None:
            _check_aligned(replies, references, "references")
            kept = np.append(self._read_by_bleu, _read_by_bleu(strangers))
            values["bleu"] = bleu(*(side.where(kept[side.values]) for side in (reply, reference)))
            values["average"] = cosines(meaning, self._sif(true))
            extrema, greedy = self._matcher.extrema_and_greedy(said, true)
            values["extrema"], values["greedy"] = extrema, greedy.mean(0)
        if last_turns is not None:
            _check_aligned(replies, last_turns, "contexts")
            (last_turn,), _ = self._encode(last_turns)
            values["coherence"] = cosines(meaning, self._sif(self._with_vectors(last_turn)))
        return values, of_all

    def score_samples(
        self, samples: Sequence[Sentences], references: Sentences
    ) -> dict[str, float]:
        """Lei et al.'s metrics, from one or more replies to each context."""
        _check_aligned(samples, references, "references")
        if not all(samples):
            raise UserError("Every context needs at least one sampled reply.")
        values = defaultdict(list)
        for start in range(0, len(samples), CONTEXTS_AT_ONCE):
            block = slice(start, start + CONTEXTS_AT_ONCE)
            for key, part in self._sample_values(samples[block], references[block]).items():
                values[key].append(part)
        scores = defaultdict(float, {key: _mean(np.concatenate(values[key])) for key in values})
        for name in ("bleu", "legacy_bleu"):
            recall, precision = scores[f"{name}_recall"], scores[f"{name}_precision"]
            if recall > 0:
                scores[f"{name}_f1"] = 2 * recall * precision / (recall + precision)
        return {key: scores[key] for key in SAMPLED_METRICS}

    def unit(self, metrics: Mapping[str, float]) -> list[float]:
        """The 13 metrics in [0, 1], for the reward of Eq. 3 and the policy's state; 0 if absent.

        The bounds are fixed, so that a value means the same in every round of every run.
        """
        ceilings = {f"entropy_{n}": self._surprisal.ceiling(n) or 1.0 for n in (1, 2)}
        shares = [metrics.get(key, 0.0) / ceilings.get(key, 1.0) for key in REPLY_METRICS]
        return np.clip(shares, 0, 1).tolist()

    def _sample_values(
        self, samples: Sequence[Sentences], references: Sentences
    ) -> dict[str, np.ndarray]:
        """For each metric, the values to average: one a context, or one a reply."""
        (reply, reference), _ = self._encode(list(chain.from_iterable(samples)), references)
        sizes = np.array([len(replies) for replies in samples])
        bounds = np.append(0, np.cumsum(sizes))  # [contexts + 1] where each one's replies start
        reference = reference.take(np.repeat(np.arange(len(samples)), sizes))

        def best(scores: np.ndarray) -> np.ndarray:
            return np.maximum.reduceat(scores, bounds[:-1])

        values = {}
        for name, recipe in (("bleu", smoothed_bleu), ("legacy_bleu", legacy_bleu)):
            scores = recipe(reply, reference)
            values[f"{name}_recall"] = best(scores)
            values[f"{name}_precision"] = np.add.reduceat(scores, bounds[:-1]) / sizes

        for n, ngrams in enumerate(number_ngrams(reply, orders=2), start=1):
            by_context = Ragged(ngrams.values, ngrams.offsets[bounds])
            values[f"intra_dist_{n}"] = distinct_shares(ngrams)
            values[f"inter_dist_{n}"] = distinct_shares(by_context)

        reply, reference = self._with_vectors(reply), self._with_vectors(reference)
        extrema, greedy = self._matcher.extrema_and_greedy(reply, reference)
        values["bow_extrema"], values["bow_greedy"] = best(extrema), best(greedy.mean(0))
        said, true = np.minimum(reply.lengths, LEGACY_LENGTH), reference.lengths
        # End tokens fill the reply and close the reference, and each matches another perfectly.
        padded = 1 - said * (1 - greedy[0]) / LEGACY_LENGTH + (true * greedy[1] + 1) / (true + 1)
        values["legacy_bow_greedy"] = best(padded / 2)
        sums = (vector_sums(side, self._vectors.matrix) for side in (reply, reference))
        values["bow_average"] = best(cosines(*sums))
        return values

    def _encode(self, *sides: Sentences) -> tuple[list[Ragged], list[str]]:
        """Each side as ids, and the words that the corpus lacks, which take the next free ids."""
        ids = defaultdict(count(len(self._ids)).__next__, self._ids)
        encoded = [
            Ragged.from_lengths(
                np.fromiter(map(ids.__getitem__, chain.from_iterable(side)), np.int32),
                np.fromiter(map(len, side), np.int64, len(side)),
            )
            for side in sides
        ]
        return encoded, list(ids)[len(self._ids) :]

    def _with_vectors(self, sentences: Ragged) -> Ragged:
        known = self._vectors.known
        in_corpus = sentences.values < len(known)
        return sentences.where(in_corpus & known.take(sentences.values, mode="clip"))

    def _sif(self, sentences: Ragged) -> np.ndarray:
        return sif_embeddings(sentences, self._vectors, self._corpus.counts)


def _read_by_bleu(words: Sequence[str]) -> np.ndarray:
    """[words] `bleu` ignores articles and punctuation, as Cai et al.'s does."""
    return np.array([word not in ARTICLES and not is_punctuation(word) for word in words], bool)


def _placed(values: np.ndarray, having: np.ndarray) -> np.ndarray:
    """[replies] The values of those `having` one, and NaN for the rest."""
    placed = np.full(len(having), np.nan)
    placed[having] = values
    return placed


def _write_each(path: Path, exchanges: list[Exchange], values: Mapping[str, np.ndarray]) -> None:
    keys = ("context", "reply", "reference", *values)
    columns = (np.ma.masked_invalid(each).tolist() for each in values.values())  # NaN is null
    rows = ((*texts, *scores) for texts, *scores in zip(exchanges, *columns, strict=True))
    write_lines(path, (dict(zip(keys, row, strict=True)) for row in rows))


def _mean(values: np.ndarray) -> float:
    """A metric with nothing to average is 0."""
    return float(values.mean()) if len(values) else 0.0


def _check_aligned(replies: Sized, others: Sized, name: str) -> None:
    if len(replies) != len(others):
        raise UserError(f"There are replies to {len(replies)} turns, but {len(others)} {name}.")

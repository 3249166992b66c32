"""A model's loss and replies on held-out pairs, and their scores."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from ray_amcl.config.run import DecodingConfig
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.models.base import ENDING, OPENING, DialogueModel, HeldOut
from ray_amcl.models.noise import FixedNoise, Noise
from ray_amcl.progress import Progress, quiet
from ray_amcl.training.hardware import Hardware
from ray_amcl.words.tokeniser import detokenise, tokenise

Reply = TypeVar("Reply")


class Scored(NamedTuple):
    metrics: dict[str, float]
    texts: list[list[str]]  # [pairs][samples] what the model said
    losses: dict[str, np.ndarray]  # as `Evaluator.losses` gives them
    by_reply: dict[str, np.ndarray]  # [pairs] each metric that is a mean; NaN where undefined


class Evaluator:
    """Runs a model without teaching it. Its noise is fixed, or a reward would measure luck."""

    def __init__(
        self,
        model: DialogueModel,
        hardware: Hardware,
        decoding: DecodingConfig,
        seed: int,
        by_conversation: bool = False,
    ) -> None:
        self.by_conversation = by_conversation
        self.model, self.hardware, self.decoding, self.seed = model, hardware, decoding, seed

    def losses(self, pairs: Pairs, progress: Progress = quiet) -> dict[str, np.ndarray]:
        """[pairs] each: `tokens`, and sums over them of `loss` and whatever else the model logs."""
        with self._evaluating():
            batches = self._batches(pairs, 0, self.by_conversation)
            found = ((at, self.model.held_out(batch, noise)) for at, batch, noise in batches)
            return _columns(found, len(pairs), progress)

    def openings(self, pairs: Pairs, contexts: Pairs, tokens: int) -> dict[str, np.ndarray]:
        """Likewise, from `DialogueModel.openings`."""
        with self._evaluating():
            batches, read = self._batches(contexts, 0), self.model.openings
            found = ((at, read(pairs.take(at), batch, tokens)) for at, batch, _ in batches)
            return _columns(found, len(pairs), quiet)

    def mean_losses(self, pairs: Pairs) -> dict[str, float]:
        return _per_token(self.losses(pairs))

    def replies(self, pairs: Pairs, samples: int = 1) -> list[list[list[str]]]:
        """[pairs][samples] replies, as words."""
        return self._sample(self.model.reply, pairs, samples)

    def texts(self, pairs: Pairs, samples: int = 1) -> list[list[str]]:
        return self._sample(self.model.reply_text, pairs, samples)

    def score(self, pairs: Pairs, scorer: Scorer, samples: int) -> Scored:
        """The losses, and the metrics of `samples` replies a context."""
        means = _per_token(losses := self.losses(pairs))
        if not samples:
            return Scored({"loss": means.pop("loss")} | means, [], losses, {})
        words, texts = self._words_and_texts(pairs, samples)
        scores = scorer.score_pairs(words, pairs, [each[0] for each in texts])
        return Scored({"loss": means.pop("loss")} | scores | means, texts, losses, scorer.by_reply)

    def sketch(self, pairs: Pairs, samples: int, examples: int) -> Scored:
        """The losses, and replies to only so many pairs, evenly spaced."""
        losses = self.losses(pairs)
        shown = np.unique(np.linspace(0, len(pairs), examples, endpoint=False, dtype=int))
        said = dict(zip(shown.tolist(), self.texts(pairs.take(shown), samples), strict=True))
        texts = [said.get(pair, []) for pair in range(len(pairs))]
        return Scored(_per_token(losses), texts, losses, {})

    def _words_and_texts(
        self, pairs: Pairs, samples: int
    ) -> tuple[list[list[list[str]]], list[list[str]]]:
        """Generated once, in the form that the model speaks, and the other made from that."""
        if type(self.model).reply_text is DialogueModel.reply_text:
            words = self.replies(pairs, samples)
            return words, [[*map(detokenise, each)] for each in words]
        texts = self.texts(pairs, samples)
        return [[*map(tokenise, each)] for each in texts], texts

    def _sample(
        self,
        reply: Callable[[Pairs, DecodingConfig, Noise], list[Reply]],
        pairs: Pairs,
        samples: int,
    ) -> list[list[Reply]]:
        varies = self.model.settings.latent or self.decoding.method == "top_p"
        replies: list[list[Reply]] = [[] for _ in range(len(pairs))]
        with self._evaluating():
            for sample in range(samples if varies else 1):
                for indices, batch, noise in self._batches(pairs, sample):
                    said = reply(batch, self.decoding, noise)
                    for index, each in zip(indices, said, strict=True):
                        replies[index].append(each)
        return replies if varies else [each * samples for each in replies]

    def _batches(
        self, pairs: Pairs, sample: int, by_conversation: bool = False
    ) -> Iterator[tuple[np.ndarray, Pairs, Noise]]:
        # Unlike in training, a pair's neighbours change nothing here, so like lengths go together.
        key = pairs.dialogue if by_conversation else pairs.last_turn_words.lengths
        order = np.argsort(key, kind="stable")
        for first in range(0, len(order), self.model.evaluation_batch):
            indices = order[first : first + self.model.evaluation_batch]
            batch = pairs.take(indices)
            seed = self.seed * 1000 + sample
            yield indices, batch, FixedNoise(batch.response, seed, self.hardware.device)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.model.eval()
        with torch.no_grad(), self.hardware.own_randomness(), self.hardware.computing():
            self.hardware.seed(self.seed)  # for a model that draws from torch, and not `Noise`
            yield


def _columns(
    batches: Iterator[tuple[np.ndarray, HeldOut]], pairs: int, progress: Progress
) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(pairs))
    for indices, (nats, tokens, logs) in batches:
        for name, values in {"tokens": tokens, "loss": nats, **logs}.items():
            columns[name][indices] = values.double().cpu().numpy()
        progress("scoring pairs", int(np.count_nonzero(columns["tokens"])), pairs, "")
    return dict(columns)


def _per_token(losses: dict[str, np.ndarray]) -> dict[str, float]:
    tokens, rest = losses["tokens"].sum(), ("tokens", OPENING, ENDING)
    return {name: float(sums.sum() / tokens) for name, sums in losses.items() if name not in rest}


def generations(pairs: Pairs, scored: Scored) -> list[dict[str, Any]]:
    """The lines of generations.jsonl. `nats` and `tokens` are of the true response."""
    lines = []
    columns = {name: np.ma.masked_invalid(each).tolist() for name, each in scored.by_reply.items()}
    for pair, texts in enumerate(scored.texts):
        line = {
            "context": pairs.context_text(pair),
            "response": pairs.response_text(pair),
            **({"reply": texts[0]} if texts else {}),
            "dialogue": int(pairs.dialogue[pair]),
            "nats": float(scored.losses["loss"][pair]),
            "tokens": int(scored.losses["tokens"][pair]),
            "scores": {name: column[pair] for name, column in columns.items()},
        }
        lines.append(line | ({"samples": texts} if len(texts) > 1 else {}))
    return lines

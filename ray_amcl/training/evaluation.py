"""A model's loss and replies on held-out pairs, and their scores."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch

from ray_amcl.config.run import DecodingConfig
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.models.base import DialogueModel
from ray_amcl.models.noise import FixedNoise, Noise
from ray_amcl.progress import Progress, quiet
from ray_amcl.training.hardware import Hardware
from ray_amcl.words.tokeniser import detokenise

Reply = TypeVar("Reply")


class Evaluator:
    """Runs a model without teaching it. Its noise is fixed, or a reward would measure luck."""

    def __init__(
        self, model: DialogueModel, hardware: Hardware, decoding: DecodingConfig, seed: int
    ) -> None:
        self.model, self.hardware, self.decoding, self.seed = model, hardware, decoding, seed

    def losses(self, pairs: Pairs, progress: Progress = quiet) -> dict[str, np.ndarray]:
        """[pairs] each: `tokens`, and sums over them of `loss` and whatever else the model logs."""
        columns: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(pairs)))
        with self._evaluating():
            for indices, batch, noise in self._batches(pairs, 0):
                nats, tokens, logs = self.model.held_out(batch, noise)
                for name, values in {"tokens": tokens, "loss": nats, **logs}.items():
                    columns[name][indices] = values.double().cpu().numpy()
                progress("scoring pairs", int(np.count_nonzero(columns["tokens"])), len(pairs), "")
        return dict(columns)

    def mean_losses(self, pairs: Pairs) -> dict[str, float]:
        columns = self.losses(pairs)
        tokens = columns.pop("tokens").sum()
        return {name: float(values.sum() / tokens) for name, values in columns.items()}

    def replies(self, pairs: Pairs, samples: int = 1) -> list[list[list[str]]]:
        """[pairs][samples] replies, as words."""
        return self._sample(self.model.reply, pairs, samples)

    def texts(self, pairs: Pairs, samples: int = 1) -> list[list[str]]:
        return self._sample(self.model.reply_text, pairs, samples)

    def score(
        self, pairs: Pairs, scorer: Scorer, samples: int
    ) -> tuple[dict[str, float], list[list[list[str]]]]:
        """The losses, and the metrics of `samples` replies a context; and those replies."""
        losses = self.mean_losses(pairs)
        replies = self.replies(pairs, samples) if samples else []
        scores = scorer.score_pairs(replies, pairs) if samples else {}
        return {"loss": losses.pop("loss")} | scores | losses, replies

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

    def _batches(self, pairs: Pairs, sample: int) -> Iterator[tuple[np.ndarray, Pairs, Noise]]:
        # Unlike in training, a pair's neighbours change nothing here, so like lengths go together.
        order = np.argsort(pairs.last_turn_words.lengths, kind="stable")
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


def generations(pairs: Pairs, replies: list[list[list[str]]]) -> list[dict[str, Any]]:
    """The lines of generations.jsonl."""
    lines = []
    for pair, samples in enumerate(replies):
        texts = [detokenise(words) for words in samples]
        line = {
            "context": pairs.context_text(pair),
            "response": pairs.response_text(pair),
            "reply": texts[0],
        }
        lines.append(line | ({"samples": texts} if len(texts) > 1 else {}))
    return lines

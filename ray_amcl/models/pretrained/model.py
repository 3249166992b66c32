"""A causal or encoder-decoder model from Hugging Face, fine-tuned on the responses alone."""

import json
import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ray_amcl.cache import digest
from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.config.run import DecodingConfig
from ray_amcl.corpus.messages import context_messages, tools_of
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.errors import UserError
from ray_amcl.models.base import ENDING, OPENING, DialogueModel, HeldOut, Loss, Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.optimiser import Optimiser
from ray_amcl.models.pretrained import adapters, files, frozen
from ray_amcl.models.pretrained.attention import keep_precise
from ray_amcl.models.pretrained.chat import Chat, Example
from ray_amcl.models.pretrained.likelihood import Fit, Likelihood
from ray_amcl.models.pretrained.passes import Passes
from ray_amcl.models.pretrained.replies import generate, plain_generation
from ray_amcl.models.pretrained.template import open_template
from ray_amcl.models.pretrained.tokenised import Tokenised
from ray_amcl.reading.chat import message
from ray_amcl.reading.opening import file_digest
from ray_amcl.words.tokeniser import tokenise
from ray_amcl.words.vectors import WordVectors

COUNTED_PAIRS = 5000
ROUNDING = 0.01  # of logits in bf16, as a share


class Pretrained(DialogueModel):
    Settings = PretrainedSettings
    evaluation_batch = 32

    def __init__(self, settings: PretrainedSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        folder = files.locate(*settings.source, weights=True)
        self.chat = _open_chat(folder, settings)
        if settings.lora:
            self.network = frozen.open_frozen(
                folder, setup.device, setup.bf16, settings.load_in_4bit
            )
        else:
            self.network = files.open_network(folder, setup.device)
        if files.takes_images(self.network.config):
            with torch.autocast(setup.device.type, torch.bfloat16, enabled=setup.bf16):
                _require_causal_on_text(self.network, settings.path)
        self._processor = files.processor_files(folder)
        keep_precise(self.network)
        if settings.lora and settings.end_token == "auto" and self.chat.causal:
            self.chat.end = adapters.end_token(self.network, self.chat)
        self.network.generation_config = plain_generation(self.network, self.chat)
        if settings.gradient_checkpointing:
            if not self.network.supports_gradient_checkpointing:
                raise UserError(f"{settings.path} cannot do model.gradient_checkpointing.")
            self.network.activation_checkpointing_enable({"use_reentrant": False})
        if settings.lora:
            self.network = adapters.add(self.network, settings)
        # A CPU's fused attention is slow in bf16. A layer computed again must use the same kernel.
        plain = setup.device.type == "cpu" and setup.bf16 and not settings.gradient_checkpointing
        tokens = settings.micro_batch_tokens
        self._passes = Passes.of(self.network.config, tokens, self.chat.positions)
        self._likelihood = Likelihood(self.network, self._passes, self.chat.end, plain)
        self._tokenised = Tokenised(self.chat)

    @classmethod
    def check_settings(cls, settings: PretrainedSettings, vectors: WordVectors) -> None:
        if settings.lora:
            files.library("peft")
        if settings.load_in_4bit:
            files.library("bitsandbytes")
        folder = files.locate(*settings.source, weights=False)
        _open_chat(folder, settings).prompt([message("user", "?")])

    @classmethod
    def fingerprint(cls, settings: PretrainedSettings) -> dict[str, str]:
        source = map(file_digest, sorted(Path(__file__).parent.glob("*.py")))
        weights = files.identity(*settings.source)
        return {"source": digest(*source), "weights": weights}

    @classmethod
    def shows_tools(cls, settings: PretrainedSettings) -> bool:
        """Whether its template shows a call and its result."""
        return _shows_tools(settings.source, files.identity(*settings.source))

    def make_optimisers(self) -> dict[str, Optimiser]:
        return {"main": self.optimiser_of(each for each in self.parameters() if each.requires_grad)}

    def unprobed(self) -> list[Tensor]:
        """The embeddings. A few steps leave most of their rows without a second moment, so Adam's
        scaling would let chance rare tokens drown the rest."""
        layers = self.network.get_input_embeddings(), self.network.get_output_embeddings()
        return [each for layer in layers for each in layer.parameters()]

    def micro_batches(self, pairs: Pairs) -> list[tuple[Pairs, float]]:
        examples = self._tokenised.examples(pairs)
        tokens = np.array([len(each.target) for each in examples])
        parts = self._likelihood.micro_batches(examples)
        return [(pairs.take(each), float(tokens[each].sum() / tokens.sum())) for each in parts]

    def training_loss(self, pairs: Pairs, step: int) -> Loss:
        fit = self.fit(pairs)
        return Loss(fit.nats, fit.tokens, fit.margins)

    def held_out(self, pairs: Pairs, noise: Noise) -> HeldOut:
        return _held_out(self.fit(pairs))

    def openings(self, pairs: Pairs, contexts: Pairs, tokens: int) -> HeldOut:
        examples = []
        for asked, said in zip(*map(self._tokenised.examples, (contexts, pairs)), strict=True):
            target = said.target[:tokens]
            room = self.chat.positions - self.chat.causal * len(target)
            examples.append(Example(asked.prompt[-room:], target))
        return _held_out(self._likelihood(examples))

    def reply_text(self, pairs: Pairs, decoding: DecodingConfig, noise: Noise) -> list[str]:
        asked = ((context_messages(pairs, i), tools_of(pairs, i)) for i in range(len(pairs)))
        prompts = [self.chat.prompt(context, tools) for context, tools in asked]
        replies = generate(self.network, self.chat, self._passes, prompts, decoding, noise)
        return [self.chat.text(tokens) for tokens in replies]

    def reply(self, pairs: Pairs, decoding: DecodingConfig, noise: Noise) -> list[list[str]]:
        return [tokenise(text) for text in self.reply_text(pairs, decoding, noise)]

    def loss_units(self) -> str:
        vocabulary = self.chat.tokeniser.get_vocab()
        spelling = digest(json.dumps(vocabulary, sort_keys=True))[:8]
        return f"{len(vocabulary)} tokens of {spelling}, {self.chat.extent}"

    def loss_vocabulary(self) -> str:
        return "its tokeniser's"

    def uniform_loss(self) -> float:
        return math.log(len(self.chat.tokeniser))

    def count_cut(self, pairs: Pairs) -> dict[str, int]:
        """Of evenly spaced pairs, since tokenising a million would take a quarter of an hour."""
        sample = range(0, len(pairs), -(-len(pairs) // COUNTED_PAIRS))
        cut = [self._tokenised.cuts(pairs, i) for i in sample]
        contexts, responses = np.sum(cut, 0).tolist()
        return {"pairs": len(sample), "responses": responses, "contexts": contexts}

    def export(self) -> dict[str, bytes]:
        if self.settings.lora:
            return self._processor | adapters.saved(
                self.network, self.chat.tokeniser, self.settings
            )
        return self._processor | files.saved(self.network, self.chat.tokeniser)

    @classmethod
    def reopen(cls, settings: PretrainedSettings, setup: Setup, folder: Path) -> "Pretrained":
        if not settings.lora:
            return cls(settings.model_copy(update={"path": str(folder.resolve())}), setup)
        model = cls(adapters.base_of(folder, settings), setup)
        adapters.load(model.network, folder)
        return model

    def fit(self, pairs: Pairs) -> Fit:
        """How well each response is predicted from its context."""
        return self._likelihood(self._tokenised.examples(pairs))


def _held_out(fit: Fit) -> HeldOut:
    return HeldOut(fit.nats, fit.tokens, {OPENING: fit.opening, ENDING: fit.ending})


@lru_cache  # it is asked whenever the corpus is
def _shows_tools(source: tuple[str, str | None], identity: str) -> bool:
    return open_template(*source).shows_tools


@torch.no_grad()
def _require_causal_on_text(network: Any, path: str) -> None:
    """Some models with a vision tower need an image, and some let a token see those after it."""
    rows = torch.tensor([[[5, 6, 7]], [[5, 8, 9]]], device=network.device)
    refusal = f"model.path: {path} cannot learn from text alone"
    try:
        first, second = (
            network(input_ids=row, attention_mask=torch.ones_like(row)).logits[0, 0] for row in rows
        )
    except (TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{refusal} ({error}).") from error
    if (first - second).norm() > ROUNDING * first.norm():
        raise UserError(f"{refusal}: each token sees those after it.")


def _open_chat(folder: Path, settings: PretrainedSettings) -> Chat:
    config = files.open_config(folder)
    return Chat(files.open_tokeniser(folder), config, settings.max_context, settings.max_response)

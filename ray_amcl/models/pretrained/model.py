"""A causal or encoder-decoder model from Hugging Face, fine-tuned on the responses alone."""

import json
import math
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ray_amcl.cache import digest
from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.config.run import DecodingConfig
from ray_amcl.corpus.messages import context_messages, message
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.errors import UserError
from ray_amcl.models.base import DialogueModel, HeldOut, Loss, Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.optimiser import Optimiser
from ray_amcl.models.pretrained import adapters, files
from ray_amcl.models.pretrained.chat import Chat
from ray_amcl.models.pretrained.replies import generate, padded, plain_generation
from ray_amcl.models.pretrained.template import open_template
from ray_amcl.models.tensors import round_up, upload
from ray_amcl.models.word.base import loss_of
from ray_amcl.models.word.layers.output import Fit
from ray_amcl.reading.opening import file_digest
from ray_amcl.words.tokeniser import tokenise
from ray_amcl.words.vectors import WordVectors

COUNTED_PAIRS = 5000
# What one more pass through the network costs, in tokens. A GPU's is a guess.
PASS_ON_CPU, PASS_ON_GPU = 64, 2048

Example = tuple[list[int], list[int]]  # a prompt, and the tokens to learn


class Pretrained(DialogueModel):
    Settings = PretrainedSettings
    evaluation_batch = 32

    def __init__(self, settings: PretrainedSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        folder = files.locate(settings.path, settings.revision, weights=True)
        self.chat = _open_chat(folder, settings)
        self.network = files.open_network(folder)
        self.network.generation_config = plain_generation(self.network, self.chat)
        if settings.gradient_checkpointing:
            if not self.network.supports_gradient_checkpointing:
                raise UserError(f"{settings.path} cannot do model.gradient_checkpointing.")
            self.network.activation_checkpointing_enable({"use_reentrant": False})
        if settings.lora:
            self.network = adapters.add(self.network, settings, setup.bf16)

    @classmethod
    def check_settings(cls, settings: PretrainedSettings, vectors: WordVectors) -> None:
        if settings.lora:
            files.library("peft")
        folder = files.locate(settings.path, settings.revision, weights=False)
        _open_chat(folder, settings).prompt([message("user", "?")])

    @classmethod
    def fingerprint(cls, settings: PretrainedSettings) -> dict[str, str]:
        source = map(file_digest, sorted(Path(__file__).parent.glob("*.py")))
        weights = files.identity(settings.path, settings.revision)
        return {"source": digest(*source), "weights": weights}

    @classmethod
    def shows_tools(cls, settings: PretrainedSettings) -> bool:
        """Whether its template shows a call and its result."""
        return open_template(settings.path, settings.revision).shows_tools

    def make_optimisers(self) -> dict[str, Optimiser]:
        return {"main": self.optimiser_of(each for each in self.parameters() if each.requires_grad)}

    def training_loss(self, pairs: Pairs, step: int) -> Loss:
        return loss_of(self.fit(pairs))

    def held_out(self, pairs: Pairs, noise: Noise) -> HeldOut:
        fit = self.fit(pairs)
        return HeldOut(fit.nats, fit.tokens)

    def reply_text(self, pairs: Pairs, decoding: DecodingConfig, noise: Noise) -> list[str]:
        prompts = [self.chat.prompt(context_messages(pairs, pair)) for pair in range(len(pairs))]
        replies = generate(self.network, self.chat, prompts, decoding, noise)
        return [self.chat.text(tokens) for tokens in replies]

    def reply(self, pairs: Pairs, decoding: DecodingConfig, noise: Noise) -> list[list[str]]:
        return [tokenise(text) for text in self.reply_text(pairs, decoding, noise)]

    def loss_units(self) -> str:
        vocabulary = self.chat.tokeniser.get_vocab()
        spelling = digest(json.dumps(vocabulary, sort_keys=True))[:8]
        return f"{len(vocabulary)} tokens of {spelling}, {self.chat.max_response} a turn"

    def loss_vocabulary(self) -> str:
        return "its tokeniser's"

    def uniform_loss(self) -> float:
        return math.log(len(self.chat.tokeniser))

    def count_cut(self, pairs: Pairs) -> dict[str, int]:
        """Of evenly spaced pairs, since tokenising a million would take a quarter of an hour."""
        sample = range(0, len(pairs), -(-len(pairs) // COUNTED_PAIRS))
        cut = [self.chat.cuts(context_messages(pairs, i), pairs.response_text(i)) for i in sample]
        contexts, responses = np.sum(cut, 0).tolist()
        return {"pairs": len(sample), "responses": responses, "contexts": contexts}

    def export(self) -> dict[str, bytes]:
        if self.settings.lora:
            return adapters.saved(self.network, self.chat.tokeniser, self.settings)
        return files.saved(self.network, self.chat.tokeniser)

    @classmethod
    def reopen(cls, settings: PretrainedSettings, setup: Setup, folder: Path) -> "Pretrained":
        if not settings.lora:
            return cls(settings.model_copy(update={"path": str(folder.resolve())}), setup)
        model = cls(adapters.base_of(folder, settings), setup)
        adapters.load(model.network, folder)
        return model

    def fit(self, pairs: Pairs) -> Fit:
        """How well each response is predicted from its context."""
        examples = [
            self.chat.example(context_messages(pairs, pair), pairs.response_text(pair))
            for pair in range(len(pairs))
        ]
        if not self.settings.lora:  # each pass would form a gradient of every weight
            return self._fit(examples)
        lengths = np.array([len(prompt) + len(target) for prompt, target in examples])
        on_cpu = self.setup.device.type == "cpu"
        cost = PASS_ON_CPU if on_cpu else PASS_ON_GPU
        groups = of_like_length(np.argsort(lengths, kind="stable"), lengths, cost)
        # A CPU's fused attention is slow in bf16. A layer computed again must use the same kernel.
        plain = on_cpu and self.setup.bf16 and not self.settings.gradient_checkpointing
        with sdpa_kernel(SDPBackend.MATH) if plain else nullcontext():
            fits = [self._fit([examples[pair] for pair in group]) for group in groups]
        back = upload(np.argsort(np.concatenate(groups)), self.setup.device)
        return Fit(*(torch.cat(parts)[back] for parts in zip(*fits, strict=True)))

    def _fit(self, examples: list[Example]) -> Fit:
        """In one pass, padded to the longest."""
        prompts, targets = zip(*examples, strict=True)
        if self.chat.causal:
            rows = [prompt + target[:-1] for prompt, target in examples]
            firsts = [len(prompt) - 1 for prompt in prompts]
            tokens, real = self._padded(rows, self.chat.max_context + self.chat.max_response)
            inputs = {"input_ids": tokens, "attention_mask": real}
        else:
            special = self.network.generation_config
            start = special.decoder_start_token_id
            start = special.bos_token_id if start is None else start
            rows, firsts = [[start, *target[:-1]] for target in targets], [0] * len(examples)
            source, real = self._padded(list(prompts), self.chat.max_context)
            tokens, _ = self._padded(rows, self.chat.max_response)
            inputs = {"input_ids": source, "attention_mask": real, "decoder_input_ids": tokens}

        counts = np.array([len(target) for target in targets])
        owners = np.repeat(np.arange(len(examples)), counts)  # [tokens] the pair of each
        steps = np.concatenate([np.arange(count) for count in counts])
        owner, step, place, gold = (
            upload(each, self.setup.device)
            for each in (owners, steps, np.array(firsts)[owners] + steps, np.concatenate(targets))
        )
        # A table, since on a GPU `index_add` sums in an order that differs from run to run.
        table = torch.zeros(2, len(examples), counts.max(), device=self.setup.device)
        table[:, owner, step] = torch.stack(_judged(self._logits(inputs, owner, place), gold))
        nats, margins = table.sum(2)
        return Fit(nats, margins.detach(), upload(counts, self.setup.device).float())

    def _padded(self, rows: list[list[int]], limit: int) -> tuple[Tensor, Tensor]:
        # Few widths, since bf16 products on a CPU are compiled anew for each shape.
        width = min(round_up(max(map(len, rows)), 4), limit)
        return padded(rows, self.network.generation_config.pad_token_id, width, self.setup.device)

    def _logits(self, inputs: dict[str, Tensor], rows: Tensor, places: Tensor) -> Tensor:
        """[tokens, vocabulary] at these `rows` and `places`, both [tokens], and nowhere else.

        The states are picked on their way into the output layer, so that whatever the network
        does before and after it (T5 scales, Gemma caps, BART adds a bias) is still done.
        """
        picked = False

        def pick(layer: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
            nonlocal picked
            picked = True
            return arguments[0][rows, places][None]

        with self.network.get_output_embeddings().register_forward_pre_hook(pick):
            logits = self.network(**inputs, use_cache=False).logits
        # A network may use the layer's weight without calling the layer.
        return logits[0] if picked else logits[rows, places]


def of_like_length(rows: np.ndarray, lengths: np.ndarray, cost: int) -> list[np.ndarray]:
    """`rows`, shortest first, cut wherever that saves more than `cost` tokens of padding."""
    saved = np.arange(1, len(rows) + 1) * (lengths[rows[-1]] - lengths[rows])
    if saved.max() <= cost:
        return [rows]
    halves = np.split(rows, [saved.argmax() + 1])
    return [group for half in halves for group in of_like_length(half, lengths, cost)]


def _judged(logits: Tensor, gold: Tensor) -> tuple[Tensor, Tensor]:
    """[tokens] each: the nats of `gold`, and its probability less the best other's."""
    log_p = logits.float().log_softmax(1)
    own = log_p.gather(1, gold[:, None])[:, 0]
    best = log_p.detach().topk(2)
    rival = torch.where(best.indices[:, 0] == gold, best.values[:, 1], best.values[:, 0])
    return -own, own.detach().exp() - rival.exp()


def _open_chat(folder: Path, settings: PretrainedSettings) -> Chat:
    config = files.open_config(folder)
    return Chat(files.open_tokeniser(folder), config, settings.max_context, settings.max_response)

"""What the trainer asks of a model."""

import inspect
import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ray_amcl.cache import digest
from ray_amcl.config.models.base import ModelSettings
from ray_amcl.config.run import DecodingConfig
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.errors import UserError
from ray_amcl.models.noise import Noise
from ray_amcl.models.optimiser import Optimiser
from ray_amcl.plugins import is_import_path, resolve
from ray_amcl.reading.opening import file_digest
from ray_amcl.words.tokeniser import detokenise
from ray_amcl.words.vectors import WordVectors

# What a model that has `openings` logs in `held_out`, for the verdict's checks. They are no scores.
OPENING, ENDING = "chance of the opening", "chance of the ending"
OPENING_TOKENS = 16  # later ones follow from the reply itself more than from its context


@dataclass(frozen=True, eq=False)
class Setup:
    """What a model is built from. One that is reopened to reply has no `train`."""

    vocabulary: Sequence[str]  # the training words, most frequent first
    words: Sequence[str]  # what the ids in pairs refer to
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    train: Pairs | None = None
    steps: int = 0  # before any closing stage
    phase_ends: tuple[int, ...] = ()
    vectors: WordVectors | None = None  # a row for each of `words`
    exemplars: np.ndarray | None = None  # [training pairs, k] pair indices, or -1
    closing_rate: float = 0.0
    bf16: bool = False  # it will be run under autocast


class Loss(NamedTuple):
    """A training batch, before any step. The first three are [pairs], summed over the tokens."""

    nats: Tensor
    tokens: Tensor
    margins: Tensor | None = None  # the gold token's probability less the best other's
    objective: Tensor | None = None  # the scalar to lower, if not the mean nats a token
    logs: Mapping[str, Tensor] = {}  # scalars, averaged over each round
    # What the model's other optimisers do after the trainer's step. It gives more logs.
    extra_steps: Callable[[], Mapping[str, Tensor]] = dict

    def scalar(self) -> Tensor:
        return self.nats.sum() / self.tokens.sum() if self.objective is None else self.objective


class Update(NamedTuple):
    """What one training batch showed. Tensors stay on the device, without gradients."""

    loss: Tensor  # [pairs] nats a token
    margin: Tensor  # [pairs] mean of the gold token's probability less the best other's
    logs: Mapping[str, Tensor] = {}  # scalars, averaged over each round


class HeldOut(NamedTuple):
    """All are [pairs]."""

    nats: Tensor  # of the response, without having seen it
    tokens: Tensor
    logs: Mapping[str, Tensor] = {}  # other sums over the tokens, reported for each token too


class DialogueModel(nn.Module):
    """Subclasses give `training_loss`, `held_out` and `reply`, which `check_model` tests.

    The trainer seeds torch, sets the mode, and turns autocast on. All that changes in training must
    be in a parameter, a buffer or one of `make_optimisers`, or a function of the step.
    """

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    evaluation_batch: ClassVar[int] = 256

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__()
        self.settings, self.setup = settings, setup

    @classmethod
    def check_settings(cls, settings: Any, vectors: WordVectors) -> None:
        """Raise a `UserError` for what the settings alone could not show, before any training."""

    @classmethod
    def fingerprint(cls, settings: Any) -> dict[str, str]:
        """What else a cached pilot of this model depends on: by default, the model's source."""
        return {"source": file_digest(Path(inspect.getfile(cls)))}

    @classmethod
    def shows_tools(cls, settings: Any) -> bool:
        """Whether it can be given tool calls and their results, and so learn what rests on them."""
        return False

    @classmethod
    def words_read(cls, settings: Any) -> int | None:
        """How many of a response's first words it learns from, if not from them all."""
        return None

    def reading_anywhere(self, seed: int) -> AbstractContextManager[None]:
        """Within this, `training_loss` takes a random part of a response that it has to cut."""
        return nullcontext()

    def unprobed(self) -> list[Tensor]:
        """The weights that the reward `agreement` leaves out of its gradients."""
        return []

    def micro_batches(self, pairs: Pairs) -> list[tuple[Pairs, float]]:
        """`pairs` in parts whose graphs fit in memory, each with its share of their tokens."""
        return [(pairs, 1.0)]

    def training_loss(self, pairs: Pairs, step: int) -> Loss:
        """Change nothing: the trainer takes the step, or only the gradient. `step` is from 0."""
        raise NotImplementedError

    def update(self, indices: np.ndarray, step: int) -> Update:
        """In place of `training_loss`: take the whole step, on these training pairs, by calling
        `self.optimisers["main"](loss, step)`. Settings that need a gradient then refuse it."""
        raise NotImplementedError

    def held_out(self, pairs: Pairs, noise: Noise) -> HeldOut:
        raise NotImplementedError

    def openings(self, pairs: Pairs, contexts: Pairs, tokens: int) -> HeldOut:
        """Of each response's first `tokens`, after the context in the same place of `contexts`."""
        raise NotImplementedError

    @classmethod
    def is_checked(cls) -> bool:
        """Whether its runs store what the verdict's checks need."""
        return cls.openings is not DialogueModel.openings

    def reply(self, pairs: Pairs, decoding: DecodingConfig, noise: Noise) -> list[list[str]]:
        """A reply to each context, in words as the corpus's tokeniser makes them."""
        raise NotImplementedError

    def reply_text(self, pairs: Pairs, decoding: DecodingConfig, noise: Noise) -> list[str]:
        """Likewise, as text. Where a model gives its own, that is what is stored and scored."""
        return [detokenise(words) for words in self.reply(pairs, decoding, noise)]

    def loss_units(self) -> str:
        """What a token of `held_out` is. Losses compare only where this is the same."""
        return self.settings.name

    def loss_vocabulary(self) -> str:
        """Likewise, a digest of the words that it tells apart."""
        return digest(*sorted(self.setup.vocabulary))

    def uniform_loss(self) -> float:
        """Of a guess among all its tokens alike. A run that ends above this has diverged."""
        return math.log(len(self.setup.vocabulary) + 2)

    def count_cut(self, pairs: Pairs) -> dict[str, int]:
        """Of how many `pairs`, the `responses` and `contexts` that are too long to read whole."""
        return {}

    def training_pairs(self, indices: np.ndarray) -> Pairs:
        assert self.setup.train is not None, "this model was opened to reply, not to train"
        return self.setup.train.take(indices)

    def make_optimisers(self) -> dict[str, Optimiser]:
        """The trainer steps the first on `training_loss`."""
        return {"main": self.optimiser_of(self.parameters())}

    def optimiser_of(self, parameters: Iterable[nn.Parameter], **changes: Any) -> Optimiser:
        """An optimiser by the model's settings, with such `changes` as another learning rate."""
        settings = self.settings.model_copy(update=changes)
        return Optimiser(parameters, settings, self.setup.steps, self.setup.closing_rate)

    @cached_property
    def optimisers(self) -> dict[str, Optimiser]:
        # Made at first use, when the parameters are on their device.
        return self.make_optimisers()

    def export(self) -> dict[str, bytes]:
        """The files of a run's `model/` folder, by name."""
        buffer = io.BytesIO()
        torch.save({name: value.cpu() for name, value in self.state_dict().items()}, buffer)
        return {"weights.pt": buffer.getvalue()}

    @classmethod
    def reopen(cls, settings: Any, setup: Setup, folder: Path) -> "DialogueModel":
        model = cls(settings, setup)
        model.load_state_dict(torch.load(folder / "weights.pt", weights_only=True))
        return model


def require_open_step(settings: ModelSettings, key: str) -> None:
    if model_class(settings).training_loss is DialogueModel.training_loss:
        raise UserError(
            f"{key} needs a gradient outside `update`, but {settings.name} has no "
            "`training_loss(pairs, step)`. Give it one that returns a `ray_amcl.Loss`."
        )


def model_class(settings: ModelSettings) -> type[DialogueModel]:
    return resolve(
        "model", settings.name if is_import_path(settings.name) else settings.implementation
    )

"""The `model` section: one class of settings for each model. Defaults are the small sizes."""

import re
from inspect import get_annotations
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from ray_amcl.config.section import Amount, Listed, Rate, Section
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.plugins import is_import_path, resolve

Width = Annotated[int, Field(ge=1, le=16_384)]


class ModelSettings(Section):
    """What every model has. A user's model names its own subclass as `Settings`."""

    implementation: ClassVar[str]
    latent: ClassVar[bool] = False  # replies differ with the noise, even under greedy decoding
    trained: ClassVar[bool] = False  # it can judge `confidence` before any update
    falling: ClassVar[str] = "loss"  # the validation measure that falls as it learns

    name: str
    """A built-in model, or `package.module:Name`."""
    optimiser: Literal["adam", "rmsprop", "sgd"] = "adam"
    """What descends the likelihood loss."""
    learning_rate: Rate = 4e-3
    """The rate at its peak."""
    warm_up: float = Field(0.0, ge=0, le=1)
    """The first share of the steps, over which the rate rises from 0."""
    decay: float = Field(0.3, ge=0, le=1)
    """The last share of the steps, over which it falls to 0."""
    clip: float = Field(1.0, gt=0)
    """The largest norm of a gradient."""
    weight_decay: Amount = 0.0
    """AdamW's decay, on all but biases and the gains of norms."""

    @model_validator(mode="after")
    def _only_adam_decays(self) -> Self:
        if self.adamw_decay and self.optimiser != "adam":
            raise ValueError(f"weight_decay is AdamW's, but the optimiser is {self.optimiser}")
        return self

    @property
    def adamw_decay(self) -> float:
        """A user's model that declares a `weight_decay` of its own also applies it."""
        owner = next(c for c in type(self).__mro__ if "weight_decay" in get_annotations(c))
        return self.weight_decay if owner is ModelSettings else 0.0

    def exemplars_needed(self) -> int:
        return 0

    def search_options(self) -> dict[str, Any]:
        """Keywords of `find_exemplars`."""
        return {"exact": True}

    def phase_ends(self, batches_per_epoch: float) -> tuple[int, ...]:
        """The step at which each phase but the last ends. Only the last phase is judged."""
        return ()


class WordModelSettings(ModelSettings):
    """Models trained from scratch on the corpus's own words."""

    vocabulary: int = Field(4096, ge=1, le=1_000_000)
    """The most frequent training words that the model knows."""
    max_words: int = Field(40, ge=1, le=4096)
    """The words of a turn that it reads or learns."""
    embedding: Width = 128
    """The width of its word embeddings."""
    hidden: Width = 128
    """The width of its states; of each direction, where there are two."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """On embeddings, and between layers."""
    from_vectors: bool = False
    """Start the embeddings from the word vectors, whose width `embedding` must equal."""


class JoinedContextSettings(WordModelSettings):
    """Models that read the context's turns as one sequence."""

    layers: int = Field(1, ge=1, le=64)
    """In the encoder and in the decoder."""
    max_context: int = Field(128, ge=1, le=16_384)
    """The last tokens of the joined context that it reads."""


class Seq2SeqSettings(JoinedContextSettings):
    implementation = "ray_amcl.models.seq2seq:Seq2Seq"


class SeqGanSettings(JoinedContextSettings):
    implementation = "ray_amcl.models.seqgan:SeqGan"

    pretraining: float = Field(0.8, ge=0, le=1)
    """The first share of the steps, in which the generator learns by likelihood alone."""
    head_start: float = Field(0.1, ge=0, le=1)
    """The share of the steps for which the discriminator trains before pretraining ends."""
    reward_weight: Amount = 1.0
    """Of the policy gradient, beside teacher forcing's weight of 1."""
    discriminator_rate: Rate = 2e-3
    """The discriminator's learning rate."""


class TransformerSettings(JoinedContextSettings):
    implementation = "ray_amcl.models.transformer:Transformer"

    warm_up: float = Field(0.1, ge=0, le=1)
    """The first share of the steps, over which the rate rises from 0."""
    layers: int = Field(2, ge=1, le=64)
    """In the encoder and in the decoder."""
    heads: int = Field(4, ge=1, le=256)
    """Of each attention. They must divide `hidden`."""
    expansion: int = Field(4, ge=1, le=16)
    """The width of the feed-forward layers, in multiples of `hidden`."""

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if self.hidden % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide hidden ({self.hidden})")
        return self


class HredSettings(WordModelSettings):
    implementation = "ray_amcl.models.hred:Hred"


class VariationalSettings(WordModelSettings):
    """Models with a Gaussian latent variable."""

    latent = True

    latent_size: Width = 32
    """The width of each latent variable."""


class LowerBoundSettings(VariationalSettings):
    """Those that descend the variational lower bound itself."""

    kl_annealing: float = Field(0.8, ge=0, le=1)
    """The first share of the steps, over which the KL term's weight rises from 0 to 1."""
    free_nats: Amount = 0.0
    """The mean KL of a response that costs nothing, against collapse. The paper has 0."""
    word_drop: float = Field(0.0, ge=0, le=1)
    """The share of the decoder's input words that training replaces with the unknown word."""


class CvaeSettings(LowerBoundSettings, JoinedContextSettings):
    implementation = "ray_amcl.models.cvae:Cvae"

    bag_of_words: bool = True
    """Add the loss of predicting the response's words, unordered, from z and the context."""


class VhredSettings(LowerBoundSettings):
    implementation = "ray_amcl.models.vhred:Vhred"

    free_nats: Amount = 2.0
    """The mean KL of a response that costs nothing, against collapse. The paper has 0."""
    word_drop: float = Field(0.25, ge=0, le=1)
    """The share of the decoder's input words that training replaces with the unknown word."""


class VhcrSettings(LowerBoundSettings):
    implementation = "ray_amcl.models.vhcr:Vhcr"

    free_nats: Amount = 2.0
    """The mean KL of a response that costs nothing, against collapse. The paper has 0."""
    utterance_drop: float = Field(0.25, ge=0, le=1)
    """The share of context turns that training replaces with one learnt vector."""


class CvaeCoSettings(VariationalSettings):
    implementation = "ray_amcl.models.cvae_co:CvaeCo"

    weaning: float = Field(0.5, ge=0, le=1)
    """The first share of the steps, over which the decoder goes from true codes to generated."""
    code_weight: Rate = 1.0
    """Of half the code's squared error, beside the KL's weight of 1."""
    free_nats: Amount = 5.0
    """The mean KL of a response above which the encoders are penalised."""


class WaeSettings(WordModelSettings):
    """What the two Wasserstein autoencoders share."""

    latent = True
    falling = "reconstruction"  # the more the decoder leans on z, the worse a draw from the prior

    latent_size: Width = 64
    """The width of the noise, of z, and of the prior and recognition networks."""
    critic_steps: int = Field(5, ge=1, le=100)
    """The critic's steps in each update."""
    gradient_penalty: Amount = 10.0
    """Its weight in the critic's loss."""
    generator_rate: Rate = 5e-4
    """RMSprop's rate for the prior, the recognition network, Q and G."""
    critic_rate: Rate = 5e-4
    """RMSprop's rate for the critic."""
    temperature: Rate = 0.1
    """Of the Gumbel-softmax that chooses a component."""


class DialogWaeSettings(WaeSettings):
    implementation = "ray_amcl.models.dialogwae:DialogWae"

    prior_components: int = Field(3, ge=1, le=64)
    """1 is DialogWAE; more is DialogWAE-GMP."""


class ExemplarWaeSettings(WaeSettings):
    implementation = "ray_amcl.models.exemplar_wae:ExemplarWae"

    exemplars: int = Field(4, ge=1, le=63)
    """k. The posterior and the prior have k + 1 components."""
    retrieve: bool = True
    """False is the paper's "w/o exemplar": every component is of the gold reply."""
    near_copies: bool = True
    """Allow exemplars whose response shares 60% of its words with the gold one."""
    search: Literal["exact", "auto"] = "exact"
    """The exact search takes time with the square of the corpus. Above 250,000 pairs, `auto` goes
    by rare words, and finds about 98% of the same exemplars."""
    phase_epochs: Annotated[tuple[Amount, Amount], Listed] = (0.2, 0.1)
    """The lengths of phases I and II. Fractions and 0 are allowed."""
    posterior: Literal["choose", "sum", "own"] = "choose"
    """In phase III: reconstruct the gold reply from one drawn component, or from the weighted sum
    of them all; or reconstruct the drawn component's `own` reply."""

    def exemplars_needed(self) -> int:
        return self.exemplars if self.retrieve else 0

    def search_options(self) -> dict[str, Any]:
        return {"near_copies": self.near_copies, "exact": self.search == "exact" or None}

    def phase_ends(self, batches_per_epoch: float) -> tuple[int, ...]:
        first, second = self.phase_epochs
        return round(first * batches_per_epoch), round((first + second) * batches_per_epoch)


class PretrainedSettings(ModelSettings):
    implementation = "ray_amcl.models.pretrained.model:Pretrained"
    trained = True

    path: str = Field(min_length=1)
    """A model's name on huggingface.co, or a folder that `save_pretrained` wrote."""
    revision: str | None = None
    """For a name: the branch, tag or commit to take, in place of the latest."""
    lora: int | None = Field(None, ge=1, le=4096)
    """Train adapters of this rank on every linear layer but the last, and no other weight."""
    learning_rate: Rate = 1e-4
    """The rate at its peak. With `lora`, the default is 1e-3."""
    warm_up: float = Field(0.05, ge=0, le=1)
    """The first share of the steps, over which the rate rises from 0."""
    max_context: int = Field(512, ge=1, le=1_000_000)
    """The most tokens in a prompt, with its template. The oldest turns are dropped first."""
    max_response: int = Field(128, ge=1, le=1_000_000)
    """The first tokens of a response that it learns."""
    gradient_checkpointing: bool = False
    """Save memory by computing each layer again in the backward pass."""

    @model_validator(mode="before")
    @classmethod
    def _adapters_take_a_higher_rate(cls, values: Any) -> Any:
        adapts = isinstance(values, dict) and values.get("lora")
        return {"learning_rate": 1e-3} | values if adapts else values

    @field_validator("path")
    @classmethod
    def _folders_are_absolute(cls, path: str) -> str:
        # Trials and later commands start elsewhere. What stays relative is a name.
        folder = Path(path).expanduser()
        is_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", path) and not folder.exists()
        return path if is_name else str(folder.resolve())


MODELS: dict[str, type[ModelSettings]] = {
    "seq2seq": Seq2SeqSettings,
    "cvae": CvaeSettings,
    "transformer": TransformerSettings,
    "hred": HredSettings,
    "vhred": VhredSettings,
    "vhcr": VhcrSettings,
    "cvae_co": CvaeCoSettings,
    "seqgan": SeqGanSettings,
    "dialogwae": DialogWaeSettings,
    "exemplar_wae": ExemplarWaeSettings,
    "pretrained": PretrainedSettings,
}
DEFAULT_MODEL = "seq2seq"


def settings_class(name: str) -> type[ModelSettings]:
    if name in MODELS:
        return MODELS[name]
    if not is_import_path(name):
        raise UserError(f"model.name: unknown model {name!r}. {did_you_mean(name, MODELS)}")
    settings = getattr(resolve("model", name), "Settings", None)
    if not (isinstance(settings, type) and issubclass(settings, ModelSettings)):
        raise UserError(f"model.name: {name} is not a DialogueModel with a `Settings` class.")
    return settings

"""The settings of the word models. Defaults are the small sizes."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ray_amcl.config.models.base import ModelSettings
from ray_amcl.config.section import Amount, Listed, Rate

Width = Annotated[int, Field(ge=1, le=16_384)]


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
    implementation = "ray_amcl.models.word.seq2seq:Seq2Seq"


class SeqGanSettings(JoinedContextSettings):
    implementation = "ray_amcl.models.word.seqgan:SeqGan"

    pretraining: float = Field(0.8, ge=0, le=1)
    """The first share of the steps, in which the generator learns by likelihood alone."""
    discriminator_rate: Rate = 2e-3
    """The discriminator's learning rate."""


class TransformerSettings(JoinedContextSettings):
    implementation = "ray_amcl.models.word.transformer:Transformer"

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
    implementation = "ray_amcl.models.word.hred:Hred"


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
    implementation = "ray_amcl.models.word.cvae:Cvae"

    bag_of_words: bool = True
    """Add the loss of predicting the response's words, unordered, from z and the context."""


class VhredSettings(LowerBoundSettings):
    implementation = "ray_amcl.models.word.vhred:Vhred"

    free_nats: Amount = 2.0
    """The mean KL of a response that costs nothing, against collapse. The paper has 0."""
    word_drop: float = Field(0.25, ge=0, le=1)
    """The share of the decoder's input words that training replaces with the unknown word."""


class VhcrSettings(LowerBoundSettings):
    implementation = "ray_amcl.models.word.vhcr:Vhcr"

    free_nats: Amount = 2.0
    """The mean KL of a response that costs nothing, against collapse. The paper has 0."""
    utterance_drop: float = Field(0.25, ge=0, le=1)
    """The share of context turns that training replaces with one learnt vector."""


class CvaeCoSettings(VariationalSettings):
    implementation = "ray_amcl.models.word.cvae_co:CvaeCo"

    weaning: float = Field(0.5, ge=0, le=1)
    """The first share of the steps, over which the decoder goes from true codes to generated."""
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


class DialogWaeSettings(WaeSettings):
    implementation = "ray_amcl.models.word.dialogwae:DialogWae"

    prior_components: int = Field(3, ge=1, le=64)
    """1 is DialogWAE; more is DialogWAE-GMP."""


class ExemplarWaeSettings(WaeSettings):
    implementation = "ray_amcl.models.word.exemplar_wae:ExemplarWae"

    exemplars: int = Field(4, ge=1, le=63)
    """k. The posterior and the prior have k + 1 components."""
    retrieve: bool = True
    """False is the paper's "w/o exemplar": every component is of the gold reply."""
    near_copies: bool = False
    """Allow exemplars whose response shares 60% of its words with the gold one."""
    phase_epochs: Annotated[tuple[Amount, Amount], Listed] = (0.2, 0.1)
    """The lengths of phases I and II. Fractions and 0 are allowed."""
    posterior: Literal["choose", "sum", "own"] = "own"
    """In phase III, `own` draws a component and reconstructs its own reply. `choose` reconstructs
    the gold reply from that component, and `sum` from the weighted sum of them all."""

    def exemplars_needed(self) -> int:
        return self.exemplars if self.retrieve else 0

    def search_options(self) -> dict[str, Any]:
        return {"near_copies": self.near_copies}

    def phase_ends(self, batches_per_epoch: float) -> tuple[int, ...]:
        first, second = self.phase_epochs
        return round(first * batches_per_epoch), round((first + second) * batches_per_epoch)

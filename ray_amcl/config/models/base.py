"""The settings that every model has."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from ray_amcl.config.section import Amount, Rate, Section
from ray_amcl.plugins import is_import_path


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
        # A user's model may mean something of its own by it.
        if self.weight_decay and self.optimiser != "adam" and not is_import_path(self.name):
            raise ValueError(f"weight_decay is AdamW's, but the optimiser is {self.optimiser}")
        return self

    def hub_keys(self) -> dict[str, Any]:
        """Those of its settings that name weights on the Hub, which may get new commits."""
        return {}

    def held_at(self, commit: str) -> Self:
        """The same settings, to compare and to store, but its weights are this commit's."""
        return self

    def exemplars_needed(self) -> int:
        return 0

    def search_options(self) -> dict[str, Any]:
        """Keywords of `find_exemplars`."""
        return {}

    def phase_ends(self, batches_per_epoch: float) -> tuple[int, ...]:
        """The step at which each phase but the last ends. Only the last phase is judged."""
        return ()

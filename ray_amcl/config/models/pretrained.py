"""The settings of a model from Hugging Face."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from ray_amcl.config.models.base import ModelSettings
from ray_amcl.config.section import NetworkPath, Rate


class PretrainedSettings(ModelSettings):
    implementation = "ray_amcl.models.pretrained.model:Pretrained"
    trained = True

    path: NetworkPath
    """A model's name on huggingface.co, or a folder that `save_pretrained` wrote."""
    revision: str | None = None
    """For a name: the branch, tag or commit to take, in place of the latest."""
    lora: int | None = Field(None, ge=1, le=4096)
    """Train adapters of this rank on every linear layer but the last, and no other weight."""
    load_in_4bit: bool = False
    """With `lora`: QLoRA, which holds the frozen linear layers in 4 bits. It needs the `qlora`
    extra."""
    learning_rate: Rate = 1e-4
    """The rate at its peak. With `lora`, the default is 1e-3."""
    warm_up: float = Field(0.05, ge=0, le=1)
    """The first share of the steps, over which the rate rises from 0."""
    max_context: int = Field(4096, ge=1, le=1_000_000)
    """The most tokens in a prompt, with its template. The oldest turns are dropped first."""
    max_response: int | None = Field(None, ge=1, le=1_000_000)
    """Learn only so many tokens of a response, and not all that the model's positions allow."""
    end_token: Literal["auto", "template"] = "auto"
    """What ends a reply. With `lora`, `auto` takes a token at which the base model stops. Adapters
    that were stored in format 1 or 2 have `template`, since that is the token which they learnt."""
    gradient_checkpointing: bool = False
    """Save memory by computing each layer again in the backward pass."""
    micro_batch_tokens: int = Field(4096, ge=1)
    """The most tokens that go through the network at once, in training, probes, evaluation and
    decoding. A longer conversation goes alone. Lower it to save memory."""
    _commit: str | None = PrivateAttr(None)

    def hub_keys(self) -> dict[str, Any]:
        return (
            {} if Path(self.path).is_absolute() else {"path": self.path, "revision": self.revision}
        )

    def held_at(self, commit: str) -> Self:
        held = self.model_copy()
        held._commit = commit
        return held

    @property
    def source(self) -> tuple[str, str | None]:
        """The path, and the revision of it to open."""
        return self.path, self._commit or self.revision

    @model_validator(mode="before")
    @classmethod
    def _adapters_take_a_higher_rate(cls, values: Any) -> Any:
        adapts = isinstance(values, dict) and values.get("lora")
        return {"learning_rate": 1e-3} | values if adapts else values

    @model_validator(mode="after")
    def _only_frozen_weights_are_quantised(self) -> Self:
        if self.load_in_4bit and not self.lora:
            raise ValueError("load_in_4bit needs model.lora, since weights of 4 bits cannot learn")
        return self

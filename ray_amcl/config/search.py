"""The settings of a sweep's search, of its early stopping, and of the classes that it names."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, JsonValue, field_validator, model_validator

from ray_amcl.config.section import Count, Section
from ray_amcl.errors import did_you_mean
from ray_amcl.plugins import is_import_path

Method = Literal["random", "optuna", "walk"]


class Named(Section):
    """A class: its `name`, as `package.module:Name`, beside its arguments. Or the name alone."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    name: str

    @model_validator(mode="before")
    @classmethod
    def _names_a_class(cls, given: Any) -> Any:
        given = {"name": given} if isinstance(given, str) else given
        name = given.get("name") if isinstance(given, dict) else getattr(given, "name", None)
        if not (isinstance(name, str) and is_import_path(name)):
            raise ValueError("name a class, as package.module:Name or {name: that, its arguments}")
        return given

    @property
    def arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name"})


class Range(Section):
    """Values between two bounds. It gives integers for a key that takes only those."""

    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("a range needs low < high, and for `log` low > 0")
        return self


class Search(Section):
    space: dict[str, Range | Annotated[list[Any], Field(min_length=1)]] = Field(min_length=1)
    """A run's key to a list of choices, or to `{low, high, log}`."""
    method: Method | Named = "random"
    """`random`, `optuna`, `walk` (coordinate search), or a Tune `Searcher` as `module:Name`."""
    samples: Count = 10
    """Settings to try for each arm. A coordinate search may end sooner."""
    one_seed: bool = False
    """Try the settings on the first seed alone, and only each arm's best on the others."""
    wave: Count = 4
    """Settings that Optuna or a named searcher proposes before it waits for their results."""

    @field_validator("method", mode="before")
    @classmethod
    def _known(cls, method: Any) -> Any:
        if not isinstance(method, str) or is_import_path(method):
            return method
        if method.lower() not in get_args(Method):
            raise ValueError(f"there is no {method!r}. {did_you_mean(method, get_args(Method))}")
        return method.lower()

    @property
    def at_once(self) -> int:
        """The most settings that an arm has in one wave."""
        return self.samples if self.method in ("random", "walk") else self.wave

    @model_validator(mode="after")
    def _a_walk_has_lists(self) -> Self:
        if self.method == "walk" and any(isinstance(each, Range) for each in self.space.values()):
            raise ValueError("method=walk needs a list of values for each key, and no range")
        return self


class Asha(Section):
    reduction: int = Field(3, ge=2)
    """One setting in this many passes each rung."""
    grace: Count | None = None
    """The step of the first rung; by default, when the slowest curriculum has admitted all."""

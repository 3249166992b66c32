"""What every part of a config has in common."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from ray_amcl.plugins import is_import_path

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Count = Annotated[int, Field(ge=1, le=10**15)]
# Bounded far above any use, and far below where float32 or a product of two would overflow.
Rate = Annotated[float, Field(gt=0, le=1e9)]
Amount = Annotated[float, Field(ge=0, le=1e9)]


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int | float) else value


# Lets a list be typed as `a,b`, or as its only item.
Listed = BeforeValidator(_as_list)


def fold_case(name: Any) -> Any:
    """`PPO` is `ppo`. An import path keeps its letters."""
    return name.lower() if isinstance(name, str) and not is_import_path(name) else name


Name = Annotated[str, BeforeValidator(fold_case)]


def _absolute_if_a_folder(path: str) -> str:
    """Trials and later commands start elsewhere. What stays relative is a name on the Hub."""
    try:
        folder = Path(path).expanduser()
        is_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", path) and not folder.exists()
        return path if is_name else str(folder.resolve())
    except (OSError, RuntimeError) as error:  # too long a name, or an unknown user's home
        raise ValueError("no folder can have this name") from error


NetworkPath = Annotated[str, Field(min_length=1), AfterValidator(_absolute_if_a_folder)]


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


class Section(BaseModel):
    """Unknown keys are refused. The string under each key is its entry in the manual."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: Any) -> Any:
        annotation = cls.model_fields[info.field_name].annotation
        # YAML reads `yes` and `off` as booleans, which pydantic would take for 1 and 0.
        if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
            raise ValueError(f"this is not a switch, but was given {str(value).lower()}")
        is_choice = isinstance(value, str) and value.lower() in _choices(annotation)
        return value.lower() if is_choice else value

"""A run's config, from its layers."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from glob import iglob
from pathlib import Path
from typing import Any

from ray_amcl.config.layers import (
    MAX_DEPTH,
    Layer,
    locate,
    merge,
    nest,
    parse_overrides,
    read_layer,
)
from ray_amcl.config.models import DEFAULT_MODEL, MODELS, settings_class
from ray_amcl.config.models.base import ModelSettings
from ray_amcl.config.run import RunConfig
from ray_amcl.config.section import fold_case
from ray_amcl.config.unused import unused_keys, warn_of_unused
from ray_amcl.config.validation import keys_of, validate
from ray_amcl.errors import UserError

Source = str | Path | Mapping[str, Any]
Overrides = Mapping[str, Any] | Iterable[str]

_URL = re.compile(r"(\w+::)*[a-zA-Z][\w+.-]+://")  # fsspec chains them, as in zip::https://
_PATHS: tuple[tuple[str, str], ...]
_PATHS = (*(("data", key) for key in ("path", "sources", "vectors")), ("curriculum", "policy_from"))
_PATHS += (("selection", "taken_by"),)


def load_config(source: Source = "demo", overrides: Overrides = ()) -> RunConfig:
    """Read a preset, a YAML file or a mapping, and apply `key=value` strings or dotted keys.

    >>> load_config("study", ["train.steps=100"]).train.steps
    100
    """
    return checked_config([*run_layers(source), as_layer(overrides)])


def checked_config(layers: Sequence[Layer]) -> RunConfig:
    """It also warns of keys that were set to no effect."""
    config = build_config(layers)
    warn_of_unused(unused_keys(config.curriculum, layers), config.curriculum, layers)
    return config


def as_layer(overrides: Overrides) -> Layer:
    return dict(overrides) if isinstance(overrides, Mapping) else parse_overrides(overrides)


def run_layers(source: Source, beside: Path = Path()) -> list[Layer]:
    """The source and each `base` beneath it, lowest first."""
    layers: list[Layer] = []
    base: Any = source
    while base is not None:
        if len(layers) == MAX_DEPTH:
            raise UserError(f"The chain of `base` keys from {source} never ends.")
        if isinstance(base, Mapping):
            layer = dict(base)
        else:
            path = locate("run", str(base), beside)
            layer, beside = read_layer(path), path.parent
            if "arms" in layer:
                raise UserError(f"{path} is a sweep, but this needs the settings of one run.")
        base = layer.pop("base", None)
        layers.insert(0, layer)
    return layers


def build_config(layers: Iterable[Layer]) -> RunConfig:
    values: Layer = {"model": {"name": DEFAULT_MODEL}, "train": {"select": "auto"}}
    for layer in map(nest, layers):
        # A heading with nothing under it changes nothing.
        layer = {k: v for k, v in layer.items() if v is not None or k not in RunConfig.model_fields}
        if isinstance(model := layer.get("model"), dict) and "name" in model:
            model["name"] = fold_case(model["name"])
        if "steps" in _section(layer, "train"):  # in place of any epochs beneath it
            layer = merge({"train": {"epochs": None}}, layer)
        if _section(layer, "train").keys() & {"steps", "epochs"}:
            layer = merge({"train": {"own_epochs": None}}, layer)
        passes = _section(layer, "curriculum").get("closing", "auto")
        if passes not in ("auto", 0) and _section(values, "train").get("own_epochs"):
            layer = merge({"train": {"own_epochs": passes}}, layer)
        values = merge(_for_new_model(values, layer), layer)
    values = _with_curriculum_settled(_with_absolute_paths(values))
    settings = _model_settings(values["model"])
    if str(_section(values, "train").get("select")).lower() == "auto":
        values = merge(values, {"train": {"select": settings.falling}})
    if settings.trained:  # it can judge the pairs as it is, where a Seq2Seq has to learn first
        values = merge({"curriculum": {"confidence": "model"}}, values)
    return validate(
        RunConfig, values | {"model": settings}, others=(*keys_of(type(settings), "model."),)
    )


def _with_curriculum_settled(values: Layer) -> Layer:
    """Its keys whose defaults follow from the other sections."""
    data, selection, train, curriculum = (
        _section(values, name) for name in ("data", "selection", "train", "curriculum")
    )
    passes = train.get("own_epochs")
    if data.get("sources") and not curriculum.keys() & {"attributes", "curricula"}:
        pools = "likeness" if selection and passes else "sources"
        values = merge({"curriculum": {"pools": pools}}, values)
    if str(curriculum.get("policy")).lower() == "auto":
        amounts = train.get("amount"), selection.get("records"), selection.get("tokens")
        is_open = passes and data.get("sources") and amounts == (None, None, None)
        values = merge(values, {"curriculum": {"policy": "bandit" if is_open else "none"}})
    return merge(values, {"curriculum": {"closing": passes}}) if passes else values


def require_files(configs: Iterable[RunConfig]) -> None:
    """Refuse a path that leads nowhere, without waiting to read anything."""
    for config in configs:
        for name, (section, key) in _places(config.plain()).items():
            if _is_local(path := section.get(key, "")) and not _exists(path):
                raise UserError(f"{name}: there is no file or folder {path}.")


def _exists(path: str) -> bool:
    return os.path.exists(path) or any(iglob(path, recursive=True))  # noqa: PTH110, PTH207


def _places(values: Layer) -> dict[str, tuple[Layer, str]]:
    """Each key that may hold a path: the mapping that has it, and its name there."""
    places = {f"{section}.{key}": (_section(values, section), key) for section, key in _PATHS}
    for name, entry in (sources := _section(_section(values, "data"), "sources")).items():
        place = (entry, "path") if isinstance(entry, dict) else (sources, name)
        places[f"data.sources.{name}"] = place
    return places


def _is_local(path: Any) -> bool:
    """`-` is standard input, and a URL is elsewhere."""
    is_path = path and not isinstance(path, dict | list)
    return bool(is_path) and path != "-" and not _URL.match(str(path))


def _absolute(path: Path) -> str:
    """A pipe such as /dev/stdin links to a name that cannot be opened, so it keeps its own."""
    return str(path.absolute() if path.is_fifo() else path.resolve())


def _section(values: Layer, name: str) -> Layer:
    return values[name] if isinstance(values.get(name), dict) else {}


def _with_absolute_paths(values: Layer) -> Layer:
    """Trials and later commands start elsewhere."""
    values = deepcopy(values)
    for section, key in _places(values).values():
        if _is_local(path := section.get(key)):
            try:
                section[key] = _absolute(Path(str(path)).expanduser())
            except (OSError, RuntimeError, ValueError) as error:  # such as too long a name
                raise UserError(f"{key}: {path!r:.60} is no path ({error!s:.60}).") from error
    return values


def _for_new_model(values: Layer, layer: Layer) -> Layer:
    """A layer that names another model inherits only the settings which that model has."""
    model = layer.get("model", {})
    if not isinstance(model, dict):
        raise UserError(f"model is a section of keys. Did you mean model.name={model}?")
    if model.get("name", values["model"]["name"]) == values["model"]["name"]:
        return values
    # What neither model has is a mistake, and stays to be refused.
    old, new = (settings_class(str(each["name"])).model_fields for each in (values["model"], model))
    kept = {key: value for key, value in values["model"].items() if key in new or key not in old}
    return values | {"model": kept}


def _model_settings(values: Layer) -> ModelSettings:
    name = str(values["name"])
    settings = settings_class(name)
    for key in sorted(values.keys() - settings.model_fields.keys()):
        if owners := [model for model, each in MODELS.items() if key in each.model_fields]:
            raise UserError(f"model.{key} is no setting of {name}, only of {', '.join(owners)}.")
    return validate(settings, values, "model.", (*keys_of(RunConfig),))

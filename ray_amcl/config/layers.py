"""Untyped settings: read from a preset, a file or `key=value`, and laid one on another."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from ray_amcl.config.presets import presets
from ray_amcl.errors import UserError, did_you_mean

Layer = dict[str, Any]

MAX_BYTES = 1 << 20
MAX_DEPTH = 20


class Preset(Layer):
    """A layer that we wrote, and not the user."""

    def __init__(self, values: Layer, origin: str) -> None:
        super().__init__(values)
        self.origin = origin


class _Loader(yaml.SafeLoader):
    """Keeps keys as typed (an arm may be called `no`), and refuses one that stands twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and not key.tag.endswith(":merge"):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"{key.value} stands twice", key.start_mark
                    )
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def locate(kind: str, name: str | Path, beside: Path = Path()) -> Path:
    """The file that `name` means: a path, or else a preset of this kind (`run` or `sweep`)."""
    path, known = beside / Path(name).expanduser(), presets(kind)
    if os.path.isfile(path):  # noqa: PTH113 - Path raises where a name is too long
        return path
    if str(name) in known:
        return known[str(name)]
    other = "sweep" if kind == "run" else "run"
    if str(name) in presets(other):
        raise UserError(f"{name} is a {other} preset, but this needs one of: {', '.join(known)}.")
    raise UserError(
        f"{name} is neither a file nor a {kind} preset. {did_you_mean(str(name), known)}"
    )


def read_layer(path: Path) -> Layer:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES:,} bytes, too large for a config.")
        layer = parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    if not isinstance(layer, dict):
        raise UserError(f"{path} must hold settings, as lines of `key: value`.")
    if path == presets("run").get(path.stem):
        return Preset(layer, f"the preset {path.stem}")
    return layer


def parse_yaml(source: str | bytes, where: str) -> Any:
    try:
        value = _Loader(source).get_single_data()
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{where}{line}: {error.problem}.") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UserError(f"{where} is not readable YAML: {str(error).splitlines()[0]}") from error
    _check_size(value, where)
    return value


def _check_size(value: Any, where: str) -> None:
    """YAML's aliases can make a short file endless."""
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = [item for item in level if isinstance(item, dict | list)]
        if sum(map(len, nested)) > MAX_BYTES:
            break
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise UserError(f"{where} nests over {MAX_DEPTH} levels or {MAX_BYTES:,} values.")


def parse_overrides(assignments: Iterable[str]) -> Layer:
    """`key=value` words to dotted keys. A scalar stays text until its key gives it a type."""
    layer: Layer = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise UserError(f"Expected KEY=VALUE, but got {assignment!r}.")
        is_yaml = text.startswith(("[", "{")) or text == "null"
        layer[key] = parse_yaml(text, key) if is_yaml else text
    return layer


def nest(layer: Mapping[str, Any]) -> Layer:
    """Dotted keys to nested mappings."""
    nested: Layer = {}
    for key, value in layer.items():
        value = nest(value) if isinstance(value, Mapping) else value
        for part in reversed(str(key).split(".", MAX_DEPTH)):
            value = {part: value}
        nested = merge(nested, value)
    return nested


def flatten(layer: Mapping[str, Any], prefix: str = "") -> Layer:
    """Nested mappings to dotted keys."""
    flat: Layer = {}
    for key, value in layer.items():
        is_nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if is_nested else {f"{prefix}{key}": value}
    return flat


def merge(lower: Layer, upper: Layer) -> Layer:
    merged = dict(lower)
    for key, value in upper.items():
        both = isinstance(value, dict) and isinstance(lower.get(key), dict)
        merged[key] = merge(lower[key], value) if both else value
    return merged

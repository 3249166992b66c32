"""Names in a config to objects: a built-in from a table, or a user's `package.module:Name`."""

import ast
import hashlib
import inspect
import math
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ray_amcl.errors import UserError, did_you_mean


def is_import_path(name: str) -> bool:
    return ":" in name


def resolve(kind: str, name: str, table: Mapping[str, str] | None = None) -> Any:
    """Import what `name` stands for. Tables hold import paths, so unused entries cost nothing."""
    table = table or {}
    if name in table:
        return pkgutil.resolve_name(table[name])
    if not is_import_path(name):
        raise UserError(f"Unknown {kind} {name!r}. {did_you_mean(name, table)}")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot load the {kind} {name}: {error}") from error


def number_from(label: str, function: Any, arguments: tuple[Any, ...], on: str) -> float:
    """What a user's function gives, None being NaN. `label` and `on` name it and its input."""
    try:
        value = function(*arguments)
    except Exception as error:
        raise UserError(f"{label} raised {type(error).__name__} on {on}: {error}") from error
    try:
        if not isinstance(value, str) and not math.isinf(math.nan if value is None else value):
            return math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UserError(f"{label} returned {value!r:.80} for {on}. It must return a finite number.")


def code_digest(path: str) -> str:
    """Changes when the code of the module that defines it does, comments and layout aside."""
    module = inspect.getmodule(inspect.unwrap(resolve("function", path)))
    file = Path(getattr(module, "__file__", None) or "")
    code = ast.unparse(ast.parse(file.read_bytes())) if file.suffix == ".py" else path
    return hashlib.sha256(code.encode()).hexdigest()[:16]

"""Names in a config to objects: a built-in from a table, or a user's `package.module:Name`."""

import ast
import hashlib
import inspect
import math
import pkgutil
from collections.abc import Iterable, Mapping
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
    """Of its definition and all that this names in the same module, comments and layout aside."""
    thing = inspect.unwrap(resolve("function", path))
    module = inspect.getmodule(thing) or resolve("module", path.partition(":")[0] + ":")
    file = Path(getattr(module, "__file__", None) or "")
    statements = ast.parse(file.read_bytes()).body if file.suffix == ".py" else []
    wanted = {path.partition(":")[2].partition(".")[0], getattr(thing, "__name__", "")}
    used: list[ast.stmt] = []
    while more := [each for each in statements if each not in used and _defined(each) & wanted]:
        used += more
        wanted |= {name for each in more for name in _names(each)}
    return hashlib.sha256("\n".join(map(ast.unparse, used)).encode()).hexdigest()[:16]


def _defined(statement: ast.stmt) -> set[str]:
    """The names whose values a module's statement may set or change."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    return _names(statement)


def _names(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


def local_modules(names: Iterable[str]) -> list[Path]:
    """Those of these import paths that lie in the working folder, and so must be sent to a cluster.

    Anything else is taken to be installed on every node.
    """
    tops = {name.partition(":")[0].partition(".")[0] for name in names if is_import_path(name)}
    modules = map(pkgutil.resolve_name, sorted(tops))
    paths = (next(iter(getattr(each, "__path__", [each.__file__]))) for each in modules)
    return [path for path in (Path(each).resolve() for each in paths) if path.parent == Path.cwd()]

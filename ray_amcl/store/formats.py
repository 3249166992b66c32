"""Version numbers on everything stored."""

import json
from pathlib import Path
from typing import Any

from ray_amcl.atomic import write_json
from ray_amcl.errors import UserError

FORMAT = 2


def versioned(record: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, **record}


def check_version(record: Any, path: Path) -> dict[str, Any]:
    version = record.get("format") if isinstance(record, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path} was not written by ray-amcl: it has no format number.")
    if version > FORMAT:
        raise UserError(f"{path} has format {version}, from a newer ray-amcl. Upgrade to open it.")
    return record


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_json(path, versioned(record))


def read_record(path: Path) -> dict[str, Any] | None:
    """None if there is no such file."""
    try:
        return check_version(json.loads(path.read_bytes()), path)
    except FileNotFoundError:
        return None
    except (OSError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read {path}: {error}.") from error

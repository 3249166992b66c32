"""A version number on everything stored, and a digest in every record."""

import hashlib
import json
from pathlib import Path
from typing import Any

from ray_amcl.atomic import write_json
from ray_amcl.errors import Damaged, UserError

FORMAT = 4


def versioned(record: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, **record}


def check_version(record: Any, path: Path) -> dict[str, Any]:
    version = record.get("format") if isinstance(record, dict) else None
    if not isinstance(version, int):
        raise Damaged(
            f"{path} is damaged, or was not written by ray-amcl: it has no format number."
        )
    if version > FORMAT:
        raise UserError(f"{path} has format {version}, from a newer ray-amcl. Upgrade to open it.")
    return record


def write_record(path: Path, record: dict[str, Any]) -> None:
    record = versioned(record)
    write_json(path, record | {"digest": _digest(record)})


def read_record(path: Path) -> dict[str, Any] | None:
    """None if there is no such file. A record that has a digest must agree with it."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, RecursionError) as error:
        raise Damaged(f"{path} is cut off or damaged ({error}).") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    sealed = isinstance(record, dict) and "digest" in record
    if sealed and record.pop("digest") != _digest(record):
        raise Damaged(f"{path} was changed or damaged after it was written.")
    return check_version(record, path)


def _digest(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()[:16]


def digest_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

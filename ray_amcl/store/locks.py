"""One process at a time in a folder, and never on top of something else."""

import errno
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ray_amcl.errors import RunError, UserError

# These change where or how fast a run goes on, and the files are compared by content.
MAY_DIFFER: tuple[str, ...] = ("train.device", "train.threads", "train.checkpoint_every")
MAY_DIFFER += ("train.accumulate", "train.workers", "model.micro_batch_tokens")
MAY_DIFFER += ("train.keep_optimiser", "data.path", "data.sources", "data.vectors")


@contextmanager
def lock(folder: Path, markers: Iterable[str], kind: str, wait: float = 0) -> Iterator[None]:
    """Hold `folder`, which must be new, empty, or have a file that marks this `kind` of work."""
    held = FileLock(folder / ".lock", timeout=wait, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        visible = any(not entry.name.startswith(".") for entry in folder.iterdir())
        if visible and not any((folder / name).exists() for name in markers):
            raise UserError(f"{folder} holds something other than a {kind}. Choose another --out.")
        held.acquire()
    except Timeout:
        raise UserError(f"Another process is working in {folder}.") from None
    except OSError as error:
        kind_of = RunError if error.errno in (errno.ENOSPC, errno.EDQUOT) else UserError
        raise kind_of(f"Cannot use {folder} as --out: {error.strerror}.") from error
    try:
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        yield
    finally:
        held.release()


def changes(stored: Mapping[str, Any], wanted: Mapping[str, Any], *free: str) -> str:
    """The keys that differ, in words. One that only one side has goes with another model.name."""
    was, now = _by_key(stored), _by_key(wanted)
    differing = (key for key in now if key in was and was[key] != now[key])
    keys = [key for key in differing if not key.startswith((*MAY_DIFFER, *free))]
    return ", ".join(f"{key} ({was[key]} there, {now[key]} here)" for key in keys)


def _by_key(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A value that is itself a mapping, such as weights by name, is compared whole."""
    keys: dict[str, Any] = {}
    for name, section in settings.items():
        is_section = isinstance(section, Mapping)
        keys |= {f"{name}.{k}": v for k, v in section.items()} if is_section else {name: section}
    return keys


def refuse_changes(
    folder: Path, stored: Mapping[str, Any], wanted: Mapping[str, Any], *free: str
) -> None:
    if found := changes(stored, wanted, *free):
        raise UserError(f"{folder} holds a different config: {found}. Choose another --out.")

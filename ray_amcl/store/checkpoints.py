"""State on disk: tensors and plain values, written atomically and loaded as weights only."""

import io
import logging
import pickle
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ray_amcl.atomic import replacing
from ray_amcl.errors import Damaged
from ray_amcl.store import migrations
from ray_amcl.store.formats import check_version, versioned
from ray_amcl.store.run_folder import RunFolder

UNREADABLE: tuple[type[Exception], ...] = (OSError, RuntimeError, EOFError, ValueError, LookupError)
UNREADABLE += (pickle.UnpicklingError, zipfile.BadZipFile, zlib.error)

log = logging.getLogger(__name__)


def to_bytes(state: Any) -> bytes:
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def from_bytes(content: bytes) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def save(path: Path, state: dict[str, Any]) -> None:
    """Straight to the file, since a copy in memory would be as large as the model's state."""
    with replacing(path) as file:
        try:
            torch.save(versioned(state), file)
        except RuntimeError as error:  # as torch closes an archive that it could not write
            raise error.__context__ or error from None


def load(path: Path) -> dict[str, Any]:
    try:
        # torch writes a checksum for each tensor, but does not look at it when it loads.
        with zipfile.ZipFile(path) as archive:
            if part := archive.testzip():
                raise zipfile.BadZipFile(f"wrong checksum in {part}")
        state = torch.load(path, map_location="cpu", weights_only=True)
    except UNREADABLE as error:
        cause = str(error).partition("\n")[0]
        raise Damaged(f"{path} is missing, cut off or damaged ({cause}).") from error
    return migrations.saved_state(check_version(state, path), path, load)


class Checkpoints:
    """The newest checkpoint, and the one before it in case that is damaged."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._best = folder / "best.pt"  # a copy for people: checkpoints hold their own
        folder.mkdir(exist_ok=True)
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()

    def add(self, step: int, state: dict[str, Any]) -> None:
        save(self.folder / f"step-{step:09d}.pt", state)
        self.keep(2)

    def add_branch(self, step: int, state: dict[str, Any]) -> None:
        save(self.folder / f"branch-{step}.pt", state)

    def copy_best(self, best: dict[str, Any]) -> None:
        save(self._best, {key: best[key] for key in ("step", "weights")})

    def keep(self, count: int) -> None:
        for path in self._newest_first()[count:]:
            path.unlink()

    def latest(self) -> dict[str, Any] | None:
        for path in self._newest_first():
            try:
                return load(path)
            except Damaged as error:
                log.warning("%s Going on from before it.", error)
                path.replace(path.with_suffix(".damaged"))
        return None

    def _newest_first(self) -> list[Path]:
        return sorted(self.folder.glob("step-*.pt"), reverse=True)


def shared_state(run: RunFolder, step: int | None) -> dict[str, Any] | None:
    """What another trial kept at that step, or its last state; None if it has no such thing."""
    last = sorted(run.checkpoints.glob("step-*.pt"))[-1:] if run.state == "finished" else []
    for path in [run.checkpoints / f"branch-{step}.pt"] if step else last:
        with suppress(Damaged):
            state = load(path)
            return state if migrations.can_be_replayed(state) else None
    return None


def write_pairs(run: Path, arrays: dict[str, np.ndarray]) -> None:
    save(run / "pairs.pt", {name: torch.tensor(each) for name, each in arrays.items()})


def read_pairs(run: Path) -> dict[str, np.ndarray]:
    """[training pairs] each: how often it was `seen`, its `favour`, `pool` and `hash` of words."""
    if counts := migrations.pair_counts(run, load):
        return counts
    return {name: each.numpy() for name, each in load(run / "pairs.pt").items() if name != "format"}


def trained_hashes(run: Path) -> np.ndarray:
    """The hash of each pair that the run could draw."""
    known = migrations.pair_hashes(run)
    return read_pairs(run)["hash"] if known is None else known

"""A folder's work goes on only with the heap that it began with."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ray_amcl.cache import cached
from ray_amcl.config.data import DataConfig
from ray_amcl.errors import UserError, some_of
from ray_amcl.reading.files import remote_files, root_of
from ray_amcl.reading.opening import file_digest
from ray_amcl.reading.readers import files_read_with
from ray_amcl.reading.remote import is_url, version_of
from ray_amcl.reading.sources import source_configs
from ray_amcl.store.run_folder import RunFolder

log = logging.getLogger(__name__)


class Heaps:
    """Those that one command reads."""

    def __init__(self) -> None:
        self._first_seen: dict[str, dict[str, str]] = {}
        self._told: set[str] = set()

    def digests(self, data: DataConfig) -> dict[str, str]:
        """Of each file, by its name in the heap, as this command first found it."""
        if (key := data.model_dump_json(include={"path", "sources", "only"})) in self._first_seen:
            return self._first_seen[key]
        return self._first_seen.setdefault(key, _digests(data))

    def require_steady(self, data: DataConfig) -> None:
        if found := _changes(self.digests(data), _digests(data)):
            raise UserError(f"data.sources changed while this command ran: {found}.")

    def refuse_other(self, data: DataConfig, run: RunFolder) -> None:
        if (stored := run.heap()) and (found := _changes(stored, self.digests(data))):
            raise UserError(
                f"data.sources has changed since {run.path} began: {found}. "
                "Restore it, or choose another --out."
            )

    def tell(self, lines: Iterable[str]) -> None:
        """Each once, however many trials read the heap."""
        for line in lines:
            if line not in self._told:
                self._told.add(line)
                log.warning("%s", line)


def _digests(data: DataConfig) -> dict[str, str]:
    """By content, so a heap may be moved or copied. At a URL, by what its server tells."""
    found: dict[str, str] = {}
    files: dict[str, Path] = {}
    for name, source in source_configs(data).items() if data.sources else ():
        path = data.sources if isinstance(data.sources, str) else str(source.path)
        within = "" if isinstance(data.sources, str) else f"{name}/"
        if is_url(path):
            found |= {within + each.name: each.version for each in remote_files(str(source.path))}
            continue
        root = root_of(Path(path).expanduser())
        read = (each for file in source.files for each in files_read_with(file))
        files |= {within + each.relative_to(root).as_posix(): each for each in read}
    if not files:
        return found
    digests = cached(
        "digests",
        [*map(version_of, files.values())],
        lambda: {"files": np.array([file_digest(each)[:16] for each in files.values()])},
    )
    return found | dict(zip(files, digests["files"].tolist(), strict=True))


def _changes(was: Mapping[str, str], now: Mapping[str, str]) -> str:
    kinds = {
        "added": [name for name in now if name not in was],
        "removed": [name for name in was if name not in now],
        "edited": [name for name in was if now.get(name, was[name]) != was[name]],
    }
    return "; ".join(f"{kind} {some_of(names)}" for kind, names in kinds.items() if names)

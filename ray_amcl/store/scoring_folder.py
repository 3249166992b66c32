"""The files of a scoring."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray_amcl.atomic import write_lines
from ray_amcl.config.run import RunConfig
from ray_amcl.errors import Damaged
from ray_amcl.store.formats import read_record, write_record
from ray_amcl.store.locks import lock, refuse_changes


@dataclass(frozen=True)
class ScoringFolder:
    path: Path

    @property
    def settings_file(self) -> Path:
        return self.path / "scoring.json"

    @property
    def scores_file(self) -> Path:
        return self.path / "scores.jsonl"

    def lock(self) -> AbstractContextManager[None]:
        return lock(self.path, [self.settings_file.name, "analysis.json"], "scoring")

    def begin(self, config: RunConfig, fingerprints: Mapping[str, str]) -> None:
        settings = config.plain() | {"fingerprints": dict(fingerprints)}
        with suppress(Damaged):  # all is about to be written again
            refuse_changes(self.path, read_record(self.settings_file) or {}, settings)
        write_record(self.settings_file, settings)

    def finish(self, lines: Iterable[dict[str, Any]], analysis: dict[str, Any]) -> None:
        write_lines(self.scores_file, lines)
        write_record(self.path / "analysis.json", analysis)

    def analysis(self) -> dict[str, Any] | None:
        return read_record(self.path / "analysis.json")

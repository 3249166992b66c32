"""The files of a scoring."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray_amcl.atomic import write_lines
from ray_amcl.config.run import RunConfig
from ray_amcl.errors import Damaged
from ray_amcl.store import migrations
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

    def settings(self) -> dict[str, Any]:
        """Empty if they are lost or damaged: a scoring writes everything again."""
        with suppress(Damaged):
            if record := read_record(self.settings_file):
                return migrations.scoring_record(self.path, record)
        return {}

    def begin(self, config: RunConfig, fingerprints: Mapping[str, str]) -> None:
        settings = config.storable() | {"fingerprints": dict(fingerprints)}
        del settings["format"]  # of the keys: the record has its own
        refuse_changes(self.path, self.settings(), settings)
        write_record(self.settings_file, settings)

    def finish(self, lines: Iterable[dict[str, Any]], analysis: dict[str, Any]) -> None:
        write_lines(self.scores_file, lines)
        write_record(self.path / "analysis.json", analysis)

    def analysis(self) -> dict[str, Any] | None:
        record = read_record(self.path / "analysis.json")
        return record and migrations.analysis_record(record)

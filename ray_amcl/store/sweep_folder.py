"""A sweep's folder: `sweep.json`, which lists its trials, and a run folder for each."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from ray_amcl.errors import Damaged, UserError
from ray_amcl.store import migrations
from ray_amcl.store.formats import read_record, write_record
from ray_amcl.store.locks import lock
from ray_amcl.store.run_folder import RunFolder


@dataclass(frozen=True)
class Entry:
    """A trial, as the sweep remembers it."""

    name: str
    setting: str  # equal for the trials that differ in the seed alone
    arm: str
    seed: int
    cell: dict[str, Any] = field(default_factory=dict)  # its values of the grid's keys
    sampled: dict[str, Any] = field(default_factory=dict)  # its values of the search's keys


@dataclass(frozen=True)
class Manifest:
    baseline: str
    metric: str
    split: str
    trials: list[Entry]
    search: dict[str, Any] | None = None  # its method and space, and any one `seed` that it ran on
    looks: list[int] | None = None  # with `max_seeds`: the seeds at the first look, and the most
    note: str = ""
    published: dict[str, dict[str, float]] = field(default_factory=dict)
    scheduling: dict[str, Any] = field(default_factory=dict)  # of the last command


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @property
    def manifest_file(self) -> Path:
        return self.path / "sweep.json"

    def lock(self) -> AbstractContextManager[None]:
        return lock(self.path, [self.manifest_file.name, "verdict.json"], "sweep")

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.path / name)

    def read(self) -> Manifest:
        try:
            record = read_record(self.manifest_file)
        except Damaged as error:
            raise Damaged(f"{error} The sweep's command writes it again.") from error
        if record is None:
            raise UserError(f"{self.path} is not a sweep folder: it has no sweep.json.")
        trials = [Entry(**entry) for entry in record["trials"]]
        values: dict[str, Any] = migrations.manifest_record(record) | {"trials": trials}
        return Manifest(**{each.name: values[each.name] for each in fields(Manifest)})

    def stored(self) -> Manifest | None:
        """None if it is lost or damaged: the trials' own folders are the truth."""
        with suppress(Damaged):
            return self.read() if self.manifest_file.exists() else None
        return None

    def write(self, manifest: Manifest) -> None:
        write_record(self.manifest_file, asdict(manifest))

    def validation_mean(self, trials: Iterable[str], metric: str) -> float | None:
        """What settings are chosen by. None unless every one of these trials has finished."""
        results = [self.run(name).read("result") for name in trials]
        values = [result["validation"][metric] for result in results if result]
        return sum(values) / len(values) if values and len(values) == len(results) else None

"""The files of one run. docs/files.md describes each."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from ray_amcl.atomic import write_lines, write_text
from ray_amcl.config.layers import merge, read_layer
from ray_amcl.config.run import RunConfig
from ray_amcl.config.section import Section
from ray_amcl.errors import RunError, UserError
from ray_amcl.store.formats import check_version, read_record, write_record
from ray_amcl.store.locks import lock, refuse_changes

Record = Literal["inputs", "timing", "draws", "result", "failure", "pruned"]
State = Literal["finished", "failed", "pruned", "unfinished"]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def state(self) -> State:
        # result.json is written last, so it vouches for every other file.
        markers: dict[Record, State] = {
            "result": "finished",
            "pruned": "pruned",
            "failure": "failed",
        }
        return next((s for name, s in markers.items() if self._file(name).exists()), "unfinished")

    def lock(self, wait: float = 0) -> AbstractContextManager[None]:
        return lock(self.path, self.config_file.name, "run", wait)

    def refuse_other_config(self, config: RunConfig) -> None:
        if self.config_file.exists():
            # A key that an earlier release lacked was at its default.
            defaults = {
                name: type(section).model_construct().model_dump(mode="json")
                for name, section in config
                if isinstance(section, Section)
            }
            refuse_changes(self.path, merge(defaults, self.settings()), config.plain())

    def refuse_other_data(self, fingerprints: Mapping[str, str]) -> None:
        stored = (self.read("inputs") or {}).get("fingerprints", {})
        for key, fingerprint in stored.items():
            if fingerprints.get(key, fingerprint) != fingerprint:
                raise UserError(
                    f"{self.path} holds a different config: the content of {key} is not what "
                    "it was trained on. Choose another --out."
                )

    def enrol(self, config: RunConfig) -> None:
        """Say what the folder is for. If it failed before, it gets another chance."""
        self.path.mkdir(exist_ok=True)
        write_text(
            self.config_file, yaml.safe_dump(config.plain(), sort_keys=False, allow_unicode=True)
        )
        self._file("failure").unlink(missing_ok=True)

    def fail(self, cause: str, traceback: str | None = None) -> None:
        self.write("failure", {"cause": cause, "traceback": traceback})

    def prune(self, step: int) -> None:
        if self.state == "unfinished":
            self.write("pruned", {"step": step})

    def settings(self) -> dict[str, Any]:
        """config.yaml as plain values: reading it imports none of the user's modules."""
        if not self.config_file.is_file():
            raise UserError(f"{self.path} is not a run folder: it has no config.yaml.")
        return check_version(read_layer(self.config_file), self.config_file)

    def read(self, name: Record) -> dict[str, Any] | None:
        return read_record(self._file(name))

    def write(self, name: Record, record: dict[str, Any]) -> None:
        write_record(self._file(name), record)

    def rounds(self) -> list[dict[str, Any]]:
        path = self.path / "rounds.jsonl"
        return [check_version(line, path) for line in _whole_lines(path)]

    def write_rounds(self, rounds: list[dict[str, Any]]) -> None:
        write_lines(self.path / "rounds.jsonl", rounds)

    def add_round(self, line: dict[str, Any]) -> None:
        path = self.path / "rounds.jsonl"
        try:
            with path.open("a", encoding="utf-8", newline="") as file:
                file.write(json.dumps(line, ensure_ascii=False) + "\n")
        except OSError as error:
            raise RunError(f"Cannot write {path}: {error.strerror}.") from error

    def generations(self, split: str) -> Iterator[dict[str, Any]]:
        return _whole_lines(self._generations_file(split))

    def write_generations(self, split: str, lines: list[dict[str, Any]]) -> None:
        write_lines(self._generations_file(split), lines)

    def _generations_file(self, split: str) -> Path:
        return self.path / (
            "generations.jsonl" if split == "test" else f"generations.{split}.jsonl"
        )

    def _file(self, name: Record) -> Path:
        return self.path / f"{name}.json"


def _whole_lines(path: Path) -> Iterator[Any]:
    """A line without its end is still being written, or its writer was killed."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.endswith(b"\n"):
                    yield json.loads(line)
            except ValueError as error:
                raise UserError(f"{path}, line {number} is damaged: {error}.") from error

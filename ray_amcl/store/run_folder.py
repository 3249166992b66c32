"""The files of one run. docs/reference/files.md describes each."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from ray_amcl.atomic import write_lines, write_text
from ray_amcl.config.layers import flatten, merge, nest, read_layer
from ray_amcl.config.run import RunConfig
from ray_amcl.config.section import Section
from ray_amcl.errors import Damaged, RunError, UserError
from ray_amcl.store import migrations
from ray_amcl.store.formats import check_version, digest_of, read_record, write_record
from ray_amcl.store.locks import MAY_DIFFER, changes, lock, refuse_changes

Record = Literal["inputs", "timing", "draws", "result", "failure", "pruned", "digests"]
State = Literal["finished", "failed", "pruned", "unfinished"]

_RECORDS: tuple[Record, ...] = ("result", "inputs", "timing", "draws")  # each has its own digest
_SEALED = ("*.jsonl", "*.pt", "model/**/*", "checkpoints/best.pt")  # digests.json has theirs

log = logging.getLogger(__name__)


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

    @property
    def enrolled(self) -> bool:
        """Whether it says what it is for."""
        return self.config_file.exists() or "config" in self._inputs

    @property
    def started(self) -> bool:
        return self._file("inputs").exists()

    def lock(self, wait: float = 0) -> AbstractContextManager[None]:
        return lock(self.path, [self.config_file.name, "inputs.json"], "run", wait)

    def refuse_other_config(self, config: RunConfig) -> None:
        if not (self.enrolled or self._inputs):
            return
        # A key that was added since, such as by the user's own model, was at its default.
        defaults = {
            name: type(section).model_construct().model_dump(mode="json")
            for name, section in config
            if isinstance(section, Section)
        }
        free = {"model.path"} & self._inputs.get("fingerprints", {}).keys()  # compared by content
        free |= set() if self.started else {"data.only"}  # it has read no source yet
        refuse_changes(self.path, merge(defaults, self.settings()), config.plain(), *free)

    def changed(self, fingerprints: Mapping[str, str]) -> list[str]:
        """Which of these files and functions are not what the run was made from."""
        stored = self._inputs.get("fingerprints", {})
        return [key for key in stored if fingerprints.get(key, stored[key]) != stored[key]]

    @property
    def has_work(self) -> bool:
        return self.state == "finished" or any(self.checkpoints.glob("step-*.pt"))

    def heap(self) -> dict[str, str]:
        """A digest of each file of `data.sources`, once training or a selection rests on them."""
        inputs = self._inputs
        is_bound = self.has_work or inputs.get("audit", {}).get("chosen") is not None
        return dict(inputs.get("heap", {})) if is_bound else {}

    def refuse_other_data(self, fingerprints: Mapping[str, str]) -> None:
        if self.has_work and (keys := self.changed(fingerprints)):
            raise UserError(
                f"{self.path} holds a different config: the content of {keys[0]} is not what "
                "it was trained on. Restore that, or choose another --out."
                + self.other_cause
                * (keys[0] == "data.path")
            )

    @property
    def other_cause(self) -> str:
        """A sentence for a refusal of the corpus, where its files may well be unchanged."""
        return (
            " If the files are unchanged, this release cannot read them as the one that began the "
            "run did: use that release, or train anew in another --out."
        ) * bool(self.settings()["data"].get("old_rules"))

    def seal(self) -> None:
        """Note the digest of each file that has none inside it."""
        paths = sorted(path for each in _SEALED for path in self.path.glob(each) if path.is_file())
        names = {path.relative_to(self.path).as_posix(): path for path in paths}
        self.write("digests", {"files": {name: digest_of(path) for name, path in names.items()}})

    def damaged(self, *prefixes: str) -> list[str]:
        """Of a run that has finished: its records, and its other files whose names start so, that
        are lost or changed. Anyone may delete `checkpoints`."""
        if self.state != "finished" and not self._file("digests").exists():
            return []
        records = {name: self._whole(name) for name in _RECORDS}
        faults = [self._file(name).name for name, record in records.items() if record is None]
        sealed = (self._whole("digests") or {}).get("files")
        if sealed is None:
            return [*faults, "digests.json"]
        for name in (name for name in sealed if name.startswith(prefixes)):
            found = digest_of(self.path / name)
            if found is None and name.startswith("checkpoints/"):
                continue
            if found != sealed[name]:
                faults.append(name)
        return faults

    def require_whole(self, *prefixes: str) -> None:
        if faults := self.damaged(*prefixes):
            raise Damaged(
                f"{self.path / faults[0]} is missing, cut off or damaged. To rebuild it, repeat "
                "the `train` or `sweep` command that made it."
            )

    def reopen_if_damaged(self, model_needed: bool = True) -> None:
        """Make it unfinished, so that it ends again from its last checkpoint, or from the start."""
        worth_it = model_needed or any(self.checkpoints.glob("step-*.pt"))
        if faults := [each for each in self.damaged("") if worth_it or "model/" not in each]:
            log.warning("%s is missing or damaged, and will be rebuilt.", self.path / faults[0])
            self._file("digests").unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                self._file("result").replace(self.path / "result.replaced.json")

    def reopen(self) -> None:
        """Make a run that was finished early unfinished, so that it can go on."""
        self._file("digests").unlink(missing_ok=True)
        self._file("result").unlink(missing_ok=True)

    def enrol(self, config: RunConfig) -> None:
        """Say what the folder is for. If it failed before, it gets another chance."""
        self.path.mkdir(exist_ok=True)
        write_text(
            self.config_file, yaml.safe_dump(config.storable(), sort_keys=False, allow_unicode=True)
        )
        self._file("failure").unlink(missing_ok=True)

    def forget_branches(self) -> None:
        """Delete the checkpoints that it kept for other trials to start from."""
        for path in self.checkpoints.glob("branch-*.pt"):
            path.unlink()

    def forget_checkpoints(self) -> None:
        """A finished run's model and scores need none."""
        for path in self.checkpoints.glob("*.pt"):
            path.unlink()

    def fail(self, cause: str, traceback: str | None = None) -> None:
        self.write("failure", {"cause": cause, "traceback": traceback})

    def prune(self, step: int) -> None:
        if self.state == "unfinished":
            self.write("pruned", {"step": step})

    def settings(self) -> dict[str, Any]:
        """As plain values: reading them imports none of the user's modules.

        inputs.json has those that it was trained with. config.yaml may say where files are now.
        """
        trained = self._inputs.get("config")
        if not (trained or self.config_file.is_file()):
            raise UserError(f"{self.path} is not a run folder: it has no config.yaml.")
        try:
            written = self.written_settings()
        except UserError as error:
            if not trained:
                raise
            log.warning("%s The run's own copy of it is used.", error)
            return trained
        if trained and (found := changes(trained, written, "model.path")):
            log.warning("%s was edited, which changes nothing: %s.", self.config_file, found)
        known = flatten(trained or {}).keys() & flatten(written).keys()
        moved = {key: flatten(written)[key] for key in known if key.startswith(MAY_DIFFER)}
        return merge(trained, nest(moved)) if trained else written

    def written_settings(self) -> dict[str, Any]:
        """Those in config.yaml, with any edits."""
        written = check_version(read_layer(self.config_file), self.config_file)
        return migrations.run_settings(written, self._inputs.get("audit", {}))

    @property
    def _inputs(self) -> dict[str, Any]:
        return self._whole("inputs") or {}

    def _whole(self, name: Record) -> dict[str, Any] | None:
        with suppress(Damaged):
            return self.read(name)
        return None

    def read(self, name: Record) -> dict[str, Any] | None:
        return migrations.run_record(self.path, name, read_record(self._file(name)))

    def write(self, name: Record, record: dict[str, Any]) -> None:
        write_record(self._file(name), record)

    def rounds(self) -> list[dict[str, Any]]:
        path = self.path / "rounds.jsonl"
        return [migrations.round_line(check_version(line, path)) for line in _whole_lines(path)]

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

    def replies(self, split: str) -> Iterator[dict[str, Any]]:
        """The generations that have a reply: under `decoding.examples`, only a few."""
        return (line for line in self.generations(split) if "reply" in line)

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
                raise Damaged(f"{path}, line {number} is damaged: {error}.") from error

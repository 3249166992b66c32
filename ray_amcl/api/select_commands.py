"""The commands that follow a selection, as they would be typed in the same folder."""

import json
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ray_amcl.config.layers import Layer
from ray_amcl.export.files import STANDARD_OUTPUT
from ray_amcl.reading.outputs import page_of
from ray_amcl.urls import all_without_secrets

TINY_MODEL = "EleutherAI/pythia-14m"
AMOUNTS = ("selection.records", "selection.tokens")
SEEDS = ("seed", "data.seed")  # a sweep sets them for each trial


@dataclass(frozen=True)
class NextCommands:
    path: str
    out: Path
    changes: Layer  # by dotted key
    form: str
    address: str | None

    def to_test(self) -> str:
        model = {"model.path": self.changes.get("model.path") or TINY_MODEL}
        keys = {
            "arms.chosen." * key.startswith("selection.") + key: value
            for key, value in ({"data.path": self._path} | self.changes | model).items()
            if key not in (*AMOUNTS, *SEEDS)
        }
        return self._command("sweep", "select", *_words(keys), out=_free(Path("runs/select")))

    def to_write(self, records: int | None) -> str:
        keys = {key: value for key, value in self.changes.items() if key not in AMOUNTS}
        amount = ["--records", str(records)] if records else []
        form = ["--as", self.form] * (self.form != "messages")
        out = Path("chosen.jsonl") if self.out == STANDARD_OUTPUT else self.out
        words = [self._path, *_words(keys), *amount, *form]
        return self._command("select", *words, out=_free(_marked(out, records or "like")))

    @property
    def _path(self) -> str:
        """Without a start that would be read as an option or as YAML."""
        return all_without_secrets("./" * self.path.startswith(("-", "[", "{")) + self.path)

    def _command(self, *words: str, out: Path) -> str:
        address = ["--address", all_without_secrets(self.address)] if self.address else []
        return shlex.join(["ray-amcl", *words, *address, "--out", str(out)])


def _words(keys: Layer) -> Iterator[str]:
    for key, value in all_without_secrets(keys).items():
        yield f"{key}={_spelt(value)}"


def _spelt(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    return json.dumps(value, ensure_ascii=False, default=str)


def _marked(path: Path, mark: int | str) -> Path:
    """`chosen.jsonl.gz` becomes `chosen-7.jsonl.gz`."""
    stem, dot, suffixes = path.name.partition(".")
    return path.with_name(f"{stem}-{mark}{dot}{suffixes}")


def _free(path: Path) -> Path:
    names = (_marked(path, number) if number > 1 else path for number in count(1))
    return next(each for each in names if not any(map(os.path.lexists, (each, page_of(each)))))

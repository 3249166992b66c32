"""Raters' files. They are only ever read, and a bad one costs no other."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any
from unicodedata import normalize

from pydantic import AwareDatetime, BaseModel, StringConstraints, ValidationError

from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.judging.study import TIE, Key
from ray_amcl.store.formats import check_version


class Answers(BaseModel):
    study: str
    rater: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    id: str = ""  # drawn by the page, since two raters may have the same initials
    answers: dict[str, dict[str, str]]  # an item's number to a criterion to a letter, or `tie`
    synthetic: bool = False  # no person gave them
    saved: AwareDatetime = datetime.min.replace(tzinfo=UTC)

    @property
    def name(self) -> str:
        return normalize("NFKC", self.rater).casefold()

    @property
    def who(self) -> tuple[str, str]:
        return self.id, self.name

    @property
    def count(self) -> int:
        return sum(map(len, self.answers.values()))


def read_all(paths: Iterable[Path], key: Key) -> tuple[dict[Path, Answers], list[str]]:
    """The files that can be counted, and for each of the others why not."""
    read, refusals = {}, []
    for path in {path.resolve(): path for path in paths}.values():
        try:
            read[path] = read_answers(path, key)
        except UserError as error:
            refusals.append(str(error))
    return read, refusals


def latest(read: Mapping[Path, Answers]) -> tuple[dict[Path, Answers], list[str]]:
    """Each rater's last file, and a remark on each earlier one. Saving twice is no mistake."""
    # Where two files do not say when they were saved, the fuller is the later.
    ages = {path: (each.saved, each.count, path.stat().st_mtime_ns) for path, each in read.items()}
    last = {read[path].who: path for path in sorted(read, key=ages.__getitem__)}
    remarks = [
        f"{path} is an earlier file from {each.rater}, so {last[each.who].name} counts instead."
        for path, each in read.items()
        if path != last[each.who]
    ]
    return {path: each for path, each in read.items() if path == last[each.who]}, remarks


def read_answers(path: Path, key: Key) -> Answers:
    try:
        record = json.loads(path.read_bytes(), object_pairs_hook=_each_key_once)
        answers = Answers.model_validate(check_version(record, path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise UserError(f"{path} is not an answers file: {place}: {first['msg']}.") from error
    except UserError:
        raise
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not an answers file: {error}.") from error
    if problem := _mismatch(answers, key):
        raise UserError(f"{path} {problem}")
    return answers


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would keep the last of two answers to one question, and say nothing."""
    record = {}
    for name, value in pairs:
        if name in record:
            raise ValueError(f"{name!r} stands twice")
        record[name] = value
    return record


def _mismatch(answers: Answers, key: Key) -> str:
    if answers.study != key.study:
        return f"answers another study: {answers.study!r}, where this one is {key.study!r}."
    if not answers.count:
        return "has no answers."
    numbers, choices = {str(n + 1) for n in range(len(key.items))}, [*key.letters, TIE]
    for number, given in answers.answers.items():
        if number not in numbers:
            return f"has an item {number!r}, but the study's are 1 to {len(numbers)}."
        for criterion, choice in given.items():
            if criterion not in key.criteria:
                hint = did_you_mean(criterion, key.criteria)
                return f"has an unknown criterion {criterion!r} in item {number}. {hint}"
            if choice not in choices:
                return f"answers {choice!r} in item {number}. Choose from: {', '.join(choices)}."
    return ""

"""A study: the page that raters get, and the key that says whose reply stands where."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
from jinja2 import ChoiceLoader, PackageLoader
from pydantic import TypeAdapter, ValidationError

from ray_amcl.atomic import write_text
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.report.page import TEMPLATES
from ray_amcl.seeds import generator
from ray_amcl.store.formats import FORMAT, read_record, write_record
from ray_amcl.store.locks import lock
from ray_amcl.store.run_folder import RunFolder

KEY, PAGE, ANSWERS = "key.json", "judge.html", "answers"
TIE = "tie"

_TEMPLATES = TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("ray_amcl.judging"), PackageLoader("ray_amcl.report")])
)

QUESTIONS = {
    "overall": "Which is best, for coherence, logical consistency, fluency and diversity?",
    "fluency": "Which is the most natural and grammatical?",
    "relevance": "Which best fits the conversation?",
    "diversity": "Which says the most that is specific, and the least that is dull?",
    "coherence": "Which follows best from the last turn?",
    "consistency": "Which least contradicts itself or the conversation?",
}
CAI_CRITERIA, LEI_CRITERIA = ("overall",), ("fluency", "relevance", "diversity")

# A system's name to the lines of its generations.jsonl.
Generations = Mapping[str, Sequence[Mapping[str, Any]]]


@dataclass(frozen=True)
class Item:
    line: int  # of the runs' generations, from 1
    systems: list[str]  # whose replies are A, B and so on


@dataclass(frozen=True)
class Key:
    study: str  # a digest of the page and the key, which every answers file repeats
    systems: list[str]
    criteria: dict[str, str]  # a name to its question
    items: list[Item]

    @property
    def letters(self) -> list[str]:
        return list(ascii_uppercase[: len(self.systems)])


def read_key(folder: Path) -> Key:
    record = read_record(folder / KEY)
    if record is None:
        raise UserError(f"{folder} is not a study: it has no {KEY}.")
    try:
        return TypeAdapter(Key).validate_python(record)
    except ValidationError as error:
        raise UserError(f"{folder / KEY} is damaged: {error.errors()[0]['msg']}.") from error


def make_study(
    systems: Sequence[str],
    out: Path,
    *,
    items: int = 100,
    criteria: Sequence[str] = (),
    samples: int = 1,
    split: str = "test",
    seed: int = 0,
) -> Key:
    """A system is `RUN` or `NAME=RUN`, and a criterion `NAME` or `NAME=QUESTION`."""
    generations = _read_systems(systems, split)
    questions = _questions(criteria or (CAI_CRITERIA if len(systems) == 2 else LEI_CRITERIA))
    drawn = _draw(list(generations), len(next(iter(generations.values()))), items, seed)
    shown = [_blind(item, generations, samples) for item in drawn]
    content = json.dumps([list(generations), questions, shown, [asdict(item) for item in drawn]])
    key = Key(hashlib.sha256(content.encode()).hexdigest()[:16], [*generations], questions, drawn)
    with lock(out, KEY, "study"):
        if not (out / KEY).exists():
            write_record(out / KEY, asdict(key))
        elif read_key(out) != key:
            raise UserError(
                f"{out} holds another study, whose answers need its {KEY}. Choose another --out."
            )
        # The template is given nothing that could tell the systems apart.
        page = {"study": key.study, "letters": key.letters, "criteria": questions, "items": shown}
        write_text(out / PAGE, _TEMPLATES.get_template("judge.html").render(page, version=FORMAT))
        (out / ANSWERS).mkdir(exist_ok=True)
    return key


def _read_systems(systems: Sequence[str], split: str) -> Generations:
    if not 2 <= len(systems) <= len(ascii_uppercase):
        raise UserError(f"A study compares 2 to {len(ascii_uppercase)} runs, not {len(systems)}.")
    if split not in (splits := ("test", "validation")):
        raise UserError(f"There is no split {split!r}. {did_you_mean(split, splits)}")
    generations: dict[str, list[Any]] = {}
    for system in systems:
        name, folder = _name_and_folder(system)
        if folder.state != "finished":
            raise UserError(f"{folder.path} is not a finished run.")
        if name in generations:
            raise UserError(f"Two runs are called {name}. Tell them apart with NAME=RUN.")
        generations[name] = list(folder.replies(split))
        if not generations[name]:
            raise UserError(f"{folder.path} has no replies to its {split} set.")
    # The last turn alone, since runs may keep more or less of the history.
    asked = {
        name: [(line["context"][-1], line["response"]) for line in lines]
        for name, lines in generations.items()
    }
    first, *others = asked
    for name in others:
        if asked[name] != asked[first]:
            raise UserError(f"{name} and {first} replied to different {split} sets.")
    return generations


def _name_and_folder(system: str) -> tuple[str, RunFolder]:
    name, _, path = system.partition("=")
    if not (name and path) or Path(system).is_dir():  # a trial's folder may have = in its name
        name, path = Path(system).resolve().name, system
    return name, RunFolder(Path(path).expanduser())


def _questions(criteria: Sequence[str]) -> dict[str, str]:
    questions = {}
    for criterion in criteria:
        name, _, question = (part.strip() for part in criterion.partition("="))
        if not name or not (question or name in QUESTIONS):
            hint = did_you_mean(name, QUESTIONS)
            raise UserError(f"Unknown criterion {name!r}. {hint} Give your own as NAME=QUESTION.")
        if name in questions:
            raise UserError(f"The criterion {name} stands twice.")
        questions[name] = question or QUESTIONS[name]
    return questions


def _draw(names: list[str], available: int, items: int, seed: int) -> list[Item]:
    """Every system stands in each place equally often, so a taste for the first favours none."""
    random = generator(seed, "study")
    lines = random.permutation(available)[:items].tolist()
    orders: list[np.ndarray] = []
    while len(orders) < len(lines):
        order = random.permutation(len(names))
        orders += [np.roll(order, turn) for turn in range(len(names))]
    return [
        Item(line + 1, [names[system] for system in orders[index]])
        for line, index in zip(lines, random.permutation(len(lines)), strict=True)
    ]


def _blind(item: Item, generations: Generations, samples: int) -> dict[str, Any]:
    lines = {name: generations[name][item.line - 1] for name in generations}
    replies = [lines[name].get("samples", [lines[name]["reply"]]) for name in item.systems]
    for name, each in zip(item.systems, replies, strict=True):
        if len(each) < samples:  # showing fewer would give the system away
            raise UserError(f"--samples is {samples}, but {name} has {len(each)} for a context.")
    context = max((line["context"] for line in lines.values()), key=len)
    return {"context": context, "replies": [each[:samples] for each in replies]}

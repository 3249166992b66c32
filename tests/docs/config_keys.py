"""The tables of docs/reference/config.md, from the settings' classes. Run it to rewrite them."""

import json
from pathlib import Path

from ray_amcl.config.curriculum import Curriculum, CurriculumConfig
from ray_amcl.config.data import DataConfig
from ray_amcl.config.models import DEFAULT_MODEL, MODELS
from ray_amcl.config.run import DecodingConfig, RunConfig, TrainConfig
from ray_amcl.config.search import Asha, Search
from ray_amcl.config.selection import SelectionConfig
from ray_amcl.config.sweep import ResourcesConfig, SweepConfig

PAGE = Path(__file__).parents[2] / "docs/reference/config.md"
MARK = "<!-- What follows is written by `python -m tests.docs.config_keys`. -->\n"


def default(field):
    if field.is_required():
        return "required"
    return "" if field.default is None else f"`{json.dumps(field.default)}`".replace('"', "")


def meaning(field):
    return " ".join(field.description.split()).removesuffix(".")


def table(heading, columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return f"\n## {heading}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def section(heading, classes):
    """`classes` is a prefix to its settings. A key that only holds a section has no description."""
    rows = [
        [f"`{prefix}{name}`", default(field), meaning(field)]
        for prefix, settings in classes.items()
        for name, field in settings.model_fields.items()
        if field.description
    ]
    return table(heading, ["Key", "Default", "Meaning"], rows)


def models():
    owners = {}
    for model, settings in MODELS.items():
        for name, field in settings.model_fields.items():
            owners.setdefault(name, {}).setdefault((default(field), meaning(field)), []).append(
                model
            )
    rows = [
        [f"`model.{name}`", f"`{DEFAULT_MODEL}`" if name == "name" else value, text, among(names)]
        for name, variants in owners.items()
        for (value, text), names in variants.items()
    ]
    return table("model", ["Key", "Default", "Meaning", "Models"], rows)


def among(names):
    others = [name for name in MODELS if name not in names]
    if len(others) >= len(names):
        return ", ".join(names)
    return f"all but {', '.join(others)}" if others else "all"


def page():
    parts = [
        section("A run", {"": RunConfig}),
        section("data", {"data.": DataConfig}),
        section("selection", {"selection.": SelectionConfig}),
        models(),
        section("curriculum", {"curriculum.": CurriculumConfig}),
        section("An item of curriculum.curricula", {"": Curriculum}),
        section("train", {"train.": TrainConfig}),
        section("decoding", {"decoding.": DecodingConfig}),
        section(
            "A sweep",
            {"": SweepConfig, "resources.": ResourcesConfig, "search.": Search, "asha.": Asha},
        ),
    ]
    return PAGE.read_text().partition(MARK)[0] + MARK + "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())

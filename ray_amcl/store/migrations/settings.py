"""The settings that an older run really had, and those that its command must go on meaning."""

import os
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from ray_amcl.config.curriculum import BUILT_IN, COLUMN, PAPER_ATTRIBUTES, Curriculum
from ray_amcl.config.data import OWN
from ray_amcl.config.layers import Layer, Preset, flatten, merge, nest, read_layer
from ray_amcl.config.presets import TWINS

# Each key that format 3 lacked, and the value that it behaved as.
_ADDED_IN_4: Layer = {}
# How corpora were read before these keys existed.
_READING = {"data.copies": "exact", "data.blind_replies": True, "data.verbatim": True}
# What an attribute's name meant where the corpus had a column of that name.
_IF_A_COLUMN = {name: BUILT_IN + name for name in (*PAPER_ATTRIBUTES, "length", "fit")}
_IF_A_COLUMN["relevance"] = f"{COLUMN}relevance"
# What a preset, or the one that it replaced, gave then.
_OF_PRESETS = {
    "pretrained": {"curriculum.policy": "reinforce"},
    "wae_diverse": {"model.posterior": "sum"},
}
# How a retired sweep differed from its twin, in the sweep's own keys.
_OF_RETIRED: dict[str, Layer] = {
    "lei2020_table1": {"base": "lei2020", "note": "", "published": {}},
    "cai2020_table3": {
        "base": "cai2020",
        "grid.model": [
            {"name": "seq2seq"},
            {"name": "cvae", "latent_size": 64},
            {"name": "transformer", "layers": 6, "heads": 8},
            {"name": "hred"},
            {"name": "dialogwae", "generator_rate": 5e-5, "critic_rate": 1e-5},
        ],
        "note": "",
        "published": {},
    },
}


def run_settings(stored: Layer, audit: Mapping[str, Any]) -> Layer:
    """`audit` is that of the corpus, if it was read: it names the sources and the columns."""
    if not isinstance(stored.get("data"), dict):
        return stored
    # The settings' own `format` is 1 throughout, so they are told apart by their keys.
    if "copies" not in stored["data"]:
        stored = _settings_in_3(stored, audit)
    return _settings_in_4(stored)


def _settings_in_4(stored: Layer) -> Layer:
    """Today's settings pass through this too, and must come out as they are."""
    added = {name: keys for name, keys in nest(_ADDED_IN_4).items() if stored.get(name)}
    return merge(merge(stored, added), stored)


def _settings_in_3(stored: Layer, audit: Mapping[str, Any]) -> Layer:
    defaults = former_defaults(flatten(stored).get("model.name"))
    settings = merge(merge(stored, defaults), stored)  # in the order that they were stored in
    sources = settings["data"]["sources"]
    is_folder = isinstance(sources, str) and not os.path.isfile(sources)  # noqa: PTH113
    found = [name for name in audit.get("sources", ()) if is_folder and name != OWN]
    respelt = _respelt(flatten(settings), audit.get("columns", ()))
    return merge(settings, nest(respelt | _READING | {"data.only": found or None}))


def former_defaults(model: str | None = None) -> Layer:
    defaults = deepcopy(_frozen())
    defaults["model"] |= defaults.pop("models").get(model, {})
    return defaults


@cache
def _frozen() -> Layer:
    return read_layer(Path(__file__).with_name("defaults.yaml"))


def kept_values(stored: Layer, layers: Sequence[Layer], wanted: Layer) -> Layer:
    """Where `layers` come to `wanted` today, but would have come to `stored`. All by dotted key.

    Any other difference is the command's own, whether it gives a key or has dropped one.
    """
    givers = {key: layer for layer in layers for key in flatten(nest(layer))}
    by_user = {key for key, layer in givers.items() if not isinstance(layer, Preset)}
    defaults = flatten(former_defaults(wanted["model.name"])) | _READING
    then = wanted | {key: value for key, value in defaults.items() if key not in givers}
    if _READING.items() <= stored.items():  # it began under an older format
        for preset in (layer for layer in layers if isinstance(layer, Preset)):
            values = _OF_PRESETS.get(preset.name, {}).items()
            then |= {k: v for k, v in values if k not in by_user and stored.get(k) == v}
        if "data.only" not in givers:
            then["data.only"] = stored.get("data.only")
        meant = {each["attribute"] for each in stored.get("curriculum.curricula") or ()}
        then |= _respelt(then, [name for name in _IF_A_COLUMN if _IF_A_COLUMN[name] in meant])
    return {
        key: value for key, value in stored.items() if wanted.get(key, value) != value == then[key]
    }


def _respelt(then: Layer, columns: Collection[str]) -> Layer:
    """Today's words for the values that have another meaning now."""
    # A closing stage kept its best weights, where any other run kept the last.
    select = then["train.select"] or ("loss" if then["curriculum.closing"] else None)
    return {
        "data.deduplicate": then["data.deduplicate"] and OWN,
        "train.select": select,
        "curriculum.curricula": _unambiguous(then, columns) or then["curriculum.curricula"],
    }


def _unambiguous(then: Layer, columns: Collection[str]) -> list[Layer] | None:
    """The curricula, if one is sorted by a name that both a built-in and a column have."""
    if then["curriculum.policy"] == "none" or then["curriculum.pools"] != "attributes":
        return None
    curricula = then["curriculum.curricula"] or [
        Curriculum(attribute=name).model_dump() for name in then["curriculum.attributes"]
    ]
    meanings = {name: _IF_A_COLUMN[name] for name in columns if name in _IF_A_COLUMN}
    said = [
        each | {"attribute": meanings[name], "name": each["name"] or name}
        if (name := each["attribute"]) in meanings
        else each
        for each in curricula
    ]
    return said if said != curricula else None


def retired_preset(kind: str, name: str) -> tuple[str, Layer]:
    """For a folder that it made: the preset that replaced it, and changes to that one."""
    if name not in TWINS[kind] or Path(name).is_file():
        return name, {}
    return TWINS[kind][name], deepcopy(_OF_RETIRED.get(name, {}))

"""The settings that an older run really had."""

import logging
import os
import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from ray_amcl.config.curriculum import BUILT_IN, COLUMN, PAPER_ATTRIBUTES, Curriculum
from ray_amcl.config.data import OWN
from ray_amcl.config.layers import Layer, flatten, merge, nest, read_layer

# Each key that format 3 lacked, and the value that it behaved as.
_ADDED_IN_4: Layer = {"data.old_rules": True, "data.share": 1.0}
# The keys of each model that became constants. None bears on a trained model or on its replies.
_FIXED_IN_4: dict[str, Layer] = {
    "seqgan": {"head_start": 0.1, "reward_weight": 1.0},
    "cvae_co": {"code_weight": 1.0},
    "dialogwae": {"temperature": 0.1},
    "exemplar_wae": {"temperature": 0.1, "search": "auto"},
}
IGNORED_CARDS = "ignored_cards"  # put in the audit of a run that read the Hub before format 4
KEPT_APART = "kept_apart"  # likewise: the names of sources that would now be joined
# No pattern, and no name with a file's suffix.
_HUB_FOLDER = re.compile(r"hf://datasets/[^/]+/[^/]+(?!.*\.[a-zA-Z]\w{0,6}$)(/[^*]*)?")
# How corpora were read before these keys existed.
_READING = {"data.copies": "exact", "data.blind_replies": True, "data.verbatim": True}
# What an attribute's name meant where the corpus had a column of that name.
_IF_A_COLUMN = {name: BUILT_IN + name for name in (*PAPER_ATTRIBUTES, "length", "fit")}
_IF_A_COLUMN["relevance"] = f"{COLUMN}relevance"

log = logging.getLogger(__name__)


def run_settings(stored: Layer, audit: Mapping[str, Any]) -> Layer:
    """`audit` is that of the corpus, if it was read: it names the sources and the columns."""
    if not isinstance(stored.get("data"), dict):
        return stored
    # The settings' own `format` is 1 throughout, so they are told apart by their keys.
    if "copies" not in stored["data"]:
        stored = _settings_in_3(stored, audit)
    if audit.get(IGNORED_CARDS):
        stored = stored | {"data": _with_every_file(stored["data"])}
    if audit.get(KEPT_APART) and isinstance(stored["data"]["sources"], str):
        stored = merge(stored, {"data": {"only": stored["data"].get("only") or audit[KEPT_APART]}})
    return _settings_in_4(stored)


def _with_every_file(value: Any) -> Any:
    """A data set on the Hub, or a folder of it, stood for all its files. So does a pattern."""
    if isinstance(value, dict):
        return {key: _with_every_file(each) for key, each in value.items()}
    is_folder = isinstance(value, str) and _HUB_FOLDER.fullmatch(value)
    return value.rstrip("/") + "/**" if is_folder else value


def _settings_in_4(stored: Layer) -> Layer:
    """Today's settings pass through this too, and must come out as they are."""
    stored = _without_fixed_keys(stored)
    if passes := flatten(stored).get("train.own_epochs"):  # they were two settings, and are one
        stored = merge(stored, {"curriculum": {"closing": passes}})
    added = {name: keys for name, keys in nest(_ADDED_IN_4).items() if stored.get(name)}
    return merge(merge(stored, added), stored)


def _without_fixed_keys(stored: Layer) -> Layer:
    fixed = _FIXED_IN_4.get(str(flatten(stored).get("model.name")))
    if not fixed:
        return stored
    model = dict(stored["model"])
    for key, constant in fixed.items():
        if (value := model.pop(key, constant)) != constant:
            _warn_of_fixed(key, str(value), str(constant))
    return stored | {"model": model}


@cache  # once, however often a folder is read
def _warn_of_fixed(key: str, was: str, now: str) -> None:
    log.warning(
        f"A stored run had model.{key}={was}, which is now always {now}. "
        f"Its model and scores stand, but any more training takes {now}."
    )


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

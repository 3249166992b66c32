"""Which files of a data set on the Hub are meant: those of one config, and of some of its splits.

`datasets` says what a card's configs mean, and which splits a data set without any has. Its
`load_dataset_builder` would also call on two other hosts, so only its parts are used.
"""

import logging
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from glob import escape
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import yaml

from ray_amcl.errors import UserError, did_you_mean, some_of
from ray_amcl.reading.downloads import Facts
from ray_amcl.reading.hub import Address, address_of, download, on_hub
from ray_amcl.reading.layout import SPLITS, split_named
from ray_amcl.reading.opening import stem_of, unpacked_name

_FORMATS = (".parquet", ".arrow", ".jsonl", ".json", ".csv", ".tsv")  # as `datasets` prefers them

log = logging.getLogger(__name__)


class Listed(NamedTuple):
    files: dict[str, tuple[str, Facts]]  # each one's URL, to its name and what tells its version
    left: dict[str, str]  # the splits, configs and files that are passed over, to the reason


@cache
def listing(location: str) -> Listed:
    """The files of a data set that is pinned to a commit."""
    from huggingface_hub import HfFileSystem

    at = address_of(location)
    wanted, place = dict(parse_qsl(at.query[1:])), (at.root + at.path).rstrip("/")
    for key in wanted.keys() - {"config", "split"}:
        raise UserError(f"{place} takes no {key}. {did_you_mean(key, ['config', 'split'])}")
    found: Any
    with on_hub(place):
        system = HfFileSystem(**_options())
        if "*" in place or system.info(place)["type"] == "file":
            if wanted not in ({}, {"split": "train"}):
                raise UserError(f"{place} names files, so it can have no config or split.")
            found = system.glob(place if "*" in place else escape(place), detail=True)
            start = place.partition("*")[0].rindex("/") + 1
            names = {f"hf://{each}": f"hf://{each}"[start:] for each in found}
            left: dict[str, str] = {}
        else:
            found = system.find(place, detail=True)
            names, left = _taken(at, place, wanted)
    facts = {f"hf://{path}": each for path, each in found.items() if each["type"] == "file"}
    return Listed({url: (names[url], facts[url]) for url in sorted(names) if url in facts}, left)


def _taken(at: Address, folder: str, wanted: dict[str, str]) -> tuple[dict[str, str], ...]:
    """In a data set or a folder of it: each file that is meant, with its name; and what is left."""
    from datasets.utils.metadata import MetadataConfigs

    present = _matches(folder, ["**"])
    configs = MetadataConfigs.from_dataset_card_data(_card(at.root))
    config = wanted.get("config") or (configs.get_default_config_name() if configs else "default")
    if config not in (choices := list(configs) or ["default"]) and (config or not at.path[1:]):
        raise _choose("config", config, choices, folder)
    splits = _splits(at.root, configs[config], present) if config in configs else {}
    if not configs or (at.path[1:] and not splits and "config" not in wanted):  # the card is silent
        config, splits = None, _splits(folder, {}, present)
        rest = {e for e in present.difference(*splits.values()) if e.endswith(_FORMATS)}
        if rest and splits.keys() <= {"validation", "test"}:  # as `chats.csv` beside `test.csv`
            splits["train"] = _in_one_format(rest)
    if not splits:
        raise UserError(f"{folder} has no data files{f' in its config {config}' * bool(config)}.")

    asked = wanted.get("split")
    if at.path[1:] and len(splits) == 1 and asked in (None, "train"):  # named by its folder
        asked = next(iter(splits))
    roles = _roles(splits, asked, folder)
    strays = present.difference(*splits.values()) if len(configs) < 2 else ()
    left = [
        *(f"the split {each}" for each in splits if each not in roles),
        *(f"the config {each}" for each in configs if config and each != config),
        *sorted(each[len(folder) + 1 :] for each in strays),
    ]
    taken = _listed("split", roles) + f" of the config {config}" * bool(config)
    log.info("Taking %s from %s.", taken, folder)
    names = {url: url[len(folder) + 1 :] for split in roles for url in splits[split]}
    if "split" not in wanted:
        unnamed = "train" if len(roles) == 1 else None
        for split, role in roles.items():
            misnamed = (e for e in splits[split] if (split_named(names[e]) or unnamed) != role)
            names |= {url: _named_for(role, names[url]) for url in misnamed}
    return names, dict.fromkeys(left, f"{at.repo} gives only {taken}")


def _card(root: str) -> Any:
    """The head of the README, or the file that may stand for it."""
    from huggingface_hub import metadata_load

    card: dict[str, Any] = {}
    readers = {"README.md": metadata_load, ".huggingface.yaml": _yaml}
    for name, read in readers.items():
        if _matches(root, [name]):
            card |= read(download(f"{root}/{name}")) or {}
    for config in card.get("configs") or ():
        if "config_name" in config:  # YAML reads one called 2024 as a number
            config["config_name"] = str(config["config_name"])
    return card


def _yaml(path: Path) -> Any:
    return yaml.safe_load(path.read_bytes())


def _splits(root: str, config: dict[str, Any], among: set[str]) -> dict[str, set[str]]:
    from datasets.data_files import get_data_patterns, sanitize_patterns

    base = f"{root}/{config.get('data_dir') or ''}".rstrip("/")
    patterns = {}
    if config.get("data_files"):
        patterns = sanitize_patterns(config["data_files"])
    else:
        with suppress(FileNotFoundError):
            patterns = get_data_patterns(base, _download_config())
    found = {str(split): _matches(base, each) & among for split, each in patterns.items()}
    return {split: _in_one_format(files) for split, files in found.items() if files}


def _in_one_format(files: set[str]) -> set[str]:
    """Many offer `train.csv` beside `train.parquet`, and a user cannot move either away."""
    best = {file: file for file in files if not unpacked_name(file).endswith(_FORMATS)}
    for suffix, file in product(_FORMATS, sorted(files)):
        if (name := unpacked_name(file)).endswith(suffix):
            best.setdefault(name.removesuffix(suffix), file)
    return set(best.values())


def _matches(base: str, patterns: list[str]) -> set[str]:
    from datasets.data_files import resolve_pattern

    options, found = _download_config(), set()
    for pattern in patterns:
        with suppress(FileNotFoundError):
            # Joined here, so that a card cannot name a local file or another host.
            found.update(resolve_pattern(f"{base}/{pattern}", base, download_config=options))
    return found


def _download_config() -> Any:
    from datasets import DownloadConfig

    return DownloadConfig(storage_options={"hf": _options()})


def _options() -> dict[str, Any]:
    """fsspec keeps a file system for each set of options, so `datasets` shares our listings."""
    from huggingface_hub import constants

    return {"endpoint": constants.ENDPOINT, "token": None}


def _roles(splits: Collection[str], asked: str | None, folder: str) -> dict[str, str]:
    """The splits to take, each with its use. `train` also means a lone `train_sft` or `full`."""
    like = {role: [each for each in splits if split_named(each) == role] for role in SPLITS}
    like["train"] = like["train"] or [each for each in splits if not split_named(each)]
    like = {role: [role] if role in each else each for role, each in like.items()}
    roles = {each[0]: role for role, each in like.items() if len(each) == 1}
    training = next((split for split, role in roles.items() if role == "train"), None)
    names = [training if each == "train" else each for each in re.split("[ ,]+", asked or "train")]
    for name in names:
        if name not in splits:
            raise _choose("split", name, splits, folder)
    return dict.fromkeys(map(str, names), "train") if asked else roles


def _named_for(role: str, path: str) -> str:
    """A corpus's files are told apart by their names, and a card may call `a.csv` its test."""
    file = PurePosixPath(path)
    stem = stem_of(file.name)
    return str(file.with_name(f"{stem}.{role}{file.name.removeprefix(stem)}"))


def _choose(kind: str, name: str | None, choices: Collection[str], folder: str) -> UserError:
    lack = f"no {kind} {name}" if name else f"no {kind} that is plainly the one to train on"
    return UserError(
        f"{folder} has {lack}, but {_listed(kind, choices)}. "
        f"Name one at the end of its URL, as in ?{kind}={next(iter(choices))}"
    )


def _listed(kind: str, names: Collection[str]) -> str:
    return f"the {kind}{'s' * (len(names) > 1)} {some_of(names, most=30)}"

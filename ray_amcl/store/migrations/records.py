"""The JSON files of runs, sweeps and scorings."""

import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ray_amcl.config.data import OWN
from ray_amcl.config.layers import read_layer
from ray_amcl.errors import UserError
from ray_amcl.store.formats import FORMAT, digest_of, read_record
from ray_amcl.store.migrations.settings import (
    IGNORED_CARDS,
    KEPT_APART,
    former_defaults,
    run_settings,
)

Record = dict[str, Any]

_ADDED_IN_2: dict[str, Record] = {
    "inputs": {"metrics": [], "pools": {}},
    "result": {"cut": {"train": {}, "test": {}}},
    "timing": {"agreement": 0.0},
    "draws": {"pools": {}},
}
_ADDED_IN_4: dict[str, Record] = {"inputs": {"cut": 0, "leaks": 0}}  # neither was stored
_PART_IN_4 = re.compile(
    r"(?i)(^\d+_)?((part|shard|chunk)[-_]?\d|\d{4}[-_.]\d\d[-_.]\d\d|[0-9a-f]{8}).*|0\d{2,}$"
)
_UNSEALED = ("rounds.jsonl", "generations.jsonl", "model/words.json")


def run_record(run: Path, name: str, record: Record | None) -> Record | None:
    """`record` is what the run's file of that name holds, if it has one."""
    if record is None and name == "digests" and finished_in_format_1(run):
        # It kept no digests, so only a file that is lost can be told.
        files = {each: digest_of(run / each) or "lost" for each in _UNSEALED}
        return {"format": FORMAT, "files": files}
    if record is None or record["format"] == FORMAT:
        return record
    version = record["format"]
    if version < 2:
        record = _ADDED_IN_2.get(name, {}) | record
        if name in ("inputs", "result"):
            record["signature"] = _unrecorded(run) | record["signature"]
    if version < 3 and name == "inputs":
        record = _inputs_in_3(run, record)
    if name == "inputs" and "config" in record:
        if "hf://" in str(record["config"].get("data")):
            record["audit"] = record["audit"] | {IGNORED_CARDS: True}
        if names := _sources_now_joined(record["audit"]):
            record["audit"] = record["audit"] | {KEPT_APART: names}
        record["config"] = run_settings(record["config"], record["audit"])
    return _ADDED_IN_4.get(name, {}) | record | {"format": FORMAT}


def finished_in_format_1(run: Path) -> bool:
    return _as_written(run / "result.json").get("format") == 1


def _inputs_in_3(run: Path, record: Record) -> Record:
    if "config" not in record:
        with suppress(UserError):  # whoever needs the settings is told
            record["config"] = read_layer(run / "config.yaml")
    if "config" in record:
        record.setdefault("steps", record["config"].get("train", {}).get("steps"))
    curriculum = former_defaults()["curriculum"] | record["curriculum"]
    return record | {"curriculum": curriculum, "audit": _audit(record["audit"])}


def _sources_now_joined(audit: Record) -> list[str]:
    """All its sources, if two of them would be parts of one from format 4 on."""
    names = [name for name in audit.get("sources", ()) if name != OWN]
    wholes = {_PART_IN_4.sub("", name).strip("-_. ") for name in names}
    return names if len(wholes) < len(names) else []


def _audit(audit: Record) -> Record:
    return {"unused": {}, "shows_tools": False} | audit


def round_line(line: Record) -> Record:
    """Format 1 wrote a reward of 0 where there was none."""
    if line["format"] == FORMAT:
        return line
    return line | {"format": FORMAT, "rewarded": line.get("rewarded", line["reward"] != 0)}


def manifest_record(record: Record) -> Record:
    return {"search": None, "looks": None, "note": "", "published": {}, "scheduling": {}} | record


def scheduling(manifest: Record, runs: list[Record]) -> Record:
    """As much of it as an earlier sweep's trials show. `runs` has their settings."""
    trials, search, looks = manifest["trials"], manifest["search"], manifest["looks"]
    seeds = [(run["seed"], run["data"]["seed"]) for run in runs]
    keys = {
        "seeds": list(dict.fromkeys(trial["seed"] for trial in trials)),
        "rotate": any(own for own, _ in seeds) and all(own == data for own, data in seeds),
        "max_seeds": looks[1] if looks and not search else None,
    }
    if search:
        groups = {trial["setting"]: str([trial["arm"], trial["cell"]]) for trial in trials}
        tried = max(Counter(groups.values()).values())
        # A random search lists all its settings at once. The others had 10 by default.
        keys["search.samples"] = tried if search["method"] == "random" else max(tried, 10)
        keys["search.one_seed"] = "seed" in search
    return keys


def analysis_record(record: Record) -> Record:
    if record["format"] == FORMAT:
        return record
    return record | {"format": FORMAT, "audit": _audit(record["audit"])}


def scoring_record(folder: Path, record: Record) -> Record:
    if record["format"] == FORMAT:
        return record
    return run_settings(record, _as_written(folder / "analysis.json").get("audit", {}))


class _Trial(NamedTuple):
    corpus: str | None
    vectors: str | None
    signature: dict[str, str]


def _unrecorded(run: Path) -> dict[str, str]:
    """The parts of a signature that tell of the training words, which format 1 did not record.

    Trials with one corpus have the same words, and so do those that learnt the same vectors. Such a
    trial of the same sweep may have recorded them. Otherwise the vectors stand in.
    """
    own, sweep = _trial(run), run.absolute().parent
    files = sorted(sweep.glob("*/*.json")) if (sweep / "sweep.json").exists() else []
    others = _trials(tuple((path.parent, path.stat().st_mtime_ns) for path in files))
    alike = [own, *(each for each in others if each.corpus == own.corpus)]
    vectors = {str(each.vectors) for each in alike}
    alike += [each for each in others if each.vectors in vectors]
    units = own.signature.get("loss")
    witnesses = {"frequencies": alike}
    if units:
        witnesses["vocabulary"] = [each for each in alike if each.signature.get("loss") == units]
    return {
        part: next(
            (each.signature[part] for each in trials if part in each.signature),
            f"those behind the vectors {min(vectors)}",
        )
        for part, trials in witnesses.items()
    }


@lru_cache(maxsize=1)  # each trial of a sweep asks about all the others
def _trials(written: tuple[tuple[Path, int], ...]) -> list[_Trial]:
    return [_trial(run) for run in dict(written)]


def _trial(run: Path) -> _Trial:
    inputs, result = _as_written(run / "inputs.json"), _as_written(run / "result.json")
    made_from = inputs.get("fingerprints", {})
    signature = (result or inputs).get("signature", {})
    return _Trial(made_from.get("data.path"), made_from.get("data.vectors"), signature)


def _as_written(path: Path) -> Record:
    with suppress(UserError):
        return read_record(path) or {}
    return {}

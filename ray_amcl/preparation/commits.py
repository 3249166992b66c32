"""A model or a data set on huggingface.co may get new commits, and a run stays with its own."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ray_amcl.config.layers import flatten
from ray_amcl.config.run import RunConfig
from ray_amcl.errors import Damaged
from ray_amcl.reading.hub import pinned
from ray_amcl.store.run_folder import RunFolder

_COMMIT = re.compile(r"@[0-9a-f]{40}")


def at_stored_commits(config: RunConfig, *runs: RunFolder) -> RunConfig:
    """`config`, held at the commits with which any of `runs` began, or else at today's."""
    model, data = config.model, config.data.model_dump(include={"path", "sources"})
    named = model.hub_keys()
    on_hub = {key: url for key, url in flatten(data).items() if str(url).startswith("hf://")}
    for inputs in _inputs_of(runs) if named or on_hub else ():
        began = inputs["config"]
        if named and all(began["model"].get(key) == value for key, value in named.items()):
            model, named = model.held_at(inputs["fingerprints"]["model.path"]), {}
        for key, url in flatten(began["data"]).items():
            # One that read every file of a data set goes on with them all.
            meant = (_unpinned(str(url)), _unpinned(str(url)).removesuffix("/**"))
            if key in on_hub and _unpinned(on_hub[key]) in meant:
                on_hub[key] = on_hub[key] if _COMMIT.search(on_hub[key]) else url
    pins = {url: pinned(on_hub[key]) for key, url in flatten(data).items() if key in on_hub}
    held = config.data.model_copy(update=_replaced(data, pins)) if pins else config.data
    return config.model_copy(update={"model": model, "data": held})


def _inputs_of(runs: Iterable[RunFolder]) -> Iterator[dict[str, Any]]:
    for run in runs:
        with suppress(Damaged):
            if inputs := run.read("inputs"):
                yield inputs


def _unpinned(url: str) -> str:
    return re.sub(r"@(refs/[\w-]+/)?[^/?]+", "", url).rstrip("/")


def _replaced(value: Any, urls: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(each, urls) for key, each in value.items()}
    return urls.get(value, value) if isinstance(value, str) else value

"""A data set on the Hub: its address, its commit, and copies of its files."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from ray_amcl.reading.reaching import SILENCE, reaching
from ray_amcl.urls import without_secrets

_ADDRESS = re.compile(
    r"hf://datasets/([^/@?]+/[^/@?]+)(?:@(refs/[\w-]+/[\w-]+|[^/?]+))?(/.*?)?(\?\w+=.*)?"
)
_COMMIT = re.compile(r"[0-9a-f]{40}")


class Address(NamedTuple):
    repo: str
    revision: str
    path: str  # with its first slash
    query: str  # with its question mark

    @property
    def root(self) -> str:
        return f"hf://datasets/{self.repo}@{self.revision}"


def address_of(location: str) -> Address:
    parts = _ADDRESS.fullmatch(location)
    assert parts
    return Address(*parts.groups(""))


def is_data_set(location: str | None) -> bool:
    return bool(_ADDRESS.fullmatch(location or ""))


def as_source(location: str) -> str:
    """Of a source, the training split alone is meant. One's own corpus has held-out splits too."""
    if not is_data_set(location) or re.search("[?&]split=", query := address_of(location).query):
        return location
    return f"{location}{'&' if query else '?'}split=train"


def pinned(location: str) -> str:
    """A data set at its commit, so that it cannot change under a run or a scan."""
    if not is_data_set(location) or _COMMIT.fullmatch((at := address_of(location)).revision):
        return location
    return at._replace(revision=_commit(at.repo, at.revision)).root + at.path + at.query


@cache
def _commit(repo: str, revision: str) -> str:
    from huggingface_hub import HfApi

    with on_hub(f"hf://datasets/{repo}@{revision}".rstrip("@")):
        return str(HfApi().dataset_info(repo, revision=unquote(revision) or None).sha)


def download(url: str) -> Path:
    """Into the Hub's own cache, which `datasets` and later commits share."""
    from huggingface_hub import hf_hub_download

    at = address_of(url)
    with on_hub(url):
        path = hf_hub_download(at.repo, at.path[1:], repo_type="dataset", revision=at.revision)
    return Path(path)


@contextmanager
def on_hub(url: str) -> Iterator[None]:
    """Left alone, `huggingface_hub` waits for a listing for ever, and warns with signed URLs."""
    from huggingface_hub import get_session

    for name in ("file_download", "utils._http"):
        logging.getLogger(f"huggingface_hub.{name}").addFilter(_hide_secrets)
    hooks = get_session().event_hooks["request"]
    hooks.append(_limit_silence)
    try:
        with reaching(url):
            yield
    finally:
        hooks.remove(_limit_silence)


def _limit_silence(request: Any) -> None:
    limits = request.extensions["timeout"]
    request.extensions["timeout"] = {step: limit or SILENCE for step, limit in limits.items()}


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), ()
    return True

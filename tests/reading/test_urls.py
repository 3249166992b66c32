"""Files at a URL, from a server that misbehaves as real ones do."""

import json
import random
import traceback

import fsspec
import pytest

from ray_amcl.config.data import DataConfig
from ray_amcl.config.sweep import load_sweep
from ray_amcl.errors import UserError
from ray_amcl.reading import downloads
from ray_amcl.reading.places import path_of
from ray_amcl.reading.sources import source_configs
from ray_amcl.selection.heap import Heap
from ray_amcl.urls import without_secrets


def talks(name, count=20):
    lines = ({"prompt": f"What is {name} {n}?", "response": f"It is {name}."} for n in range(count))
    return "".join(json.dumps(each) + "\n" for each in lines).encode()


def scanned(url):
    return sum(Heap(DataConfig(sources=url)).scan(lambda batch: [0] * len(batch), 1).read.values())


def copy(url):
    return path_of(DataConfig(path=url)).read_bytes()


@pytest.fixture
def url(site):
    site.files["a.jsonl"] = talks("a")
    return f"{site.url}/a.jsonl?signature=secret"


@pytest.mark.parametrize("has_tags", [True, False])
@pytest.mark.parametrize("has_lengths", [True, False])
def test_a_file_is_read_whole_and_afresh_once_it_changes(site, url, forget, has_lengths, has_tags):
    site.has_lengths, site.has_tags = has_lengths, has_tags
    assert scanned(url) == 20 and copy(url) == talks("a")
    forget()
    site.files["a.jsonl"] = talks("b", 30)
    assert scanned(url) == 30 and copy(url) == talks("b", 30)


def test_a_folder_and_a_pattern_share_one_copy_of_each_file(site):
    site.files = {"d/a.jsonl": talks("a", 3), "d/e/b.jsonl": talks("b", 4), "d/README.md": b"No"}
    assert [scanned(f"{site.url}/d/{each}") for each in ("", "*.jsonl", "e/b.jsonl")] == [7, 3, 4]
    assert (path_of(DataConfig(path=f"{site.url}/d/")) / "e/b.jsonl").read_bytes() == talks("b", 4)
    assert site.sent == len(talks("a", 3) + talks("b", 4))


def test_a_folder_within_that_cannot_be_listed_is_not_taken_for_empty(site):
    site.files = {"d/a.jsonl": talks("a"), "d/e/b.jsonl": talks("b")}
    site.faults["/e/?$"] = [404]
    with pytest.raises(UserError, match="nothing there"):
        scanned(f"{site.url}/d/")


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_download_that_breaks_off_goes_on(site, url, seed, has_ranges):
    site.has_ranges, site.breaks = has_ranges, sorted(random.Random(seed).sample(range(150), 6))
    wasted = 0 if has_ranges else sum(site.breaks)
    assert copy(url) == talks("a")
    assert site.sent == len(talks("a")) + wasted


@pytest.mark.parametrize("later", ["a", "b"])
def test_the_next_command_goes_on_too_unless_the_file_has_changed(site, url, forget, later):
    site.breaks = [300, 0, 0, 0]
    with pytest.raises(UserError, match="Cannot read"):
        copy(url)
    forget()
    site.files["a.jsonl"] = talks(later)
    assert copy(url) == talks(later)
    assert site.requests[-1][2] == ("bytes=300-" if later == "a" else None)


def test_a_store_goes_on_where_it_broke_off(tmp_path):
    fsspec.filesystem("memory").pipe_file("/store/a.jsonl", b"0123456789")
    (tmp_path / ".a.part").write_bytes(b"abcd")
    path = downloads.download("memory://store/a.jsonl", {"size": 10}, tmp_path / "a")
    assert path.read_bytes() == b"abcd456789"


def test_only_silence_is_limited(site, url, monkeypatch):
    assert downloads.system_of(url)[0].client_kwargs["timeout"].total is None
    monkeypatch.setattr(downloads, "SILENCE", 0.05)
    site.faults["a"] = "silence"
    with pytest.raises(UserError, match="timed out"):
        copy(url)


def test_a_proxy_is_used(site, url, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", site.cdn)
    assert copy(url) == talks("a")
    assert {path for _, path, _ in site.requests} == {url}  # as only a proxy is asked


def test_a_signature_is_sent_as_it_is_spelt(site, url):
    assert scanned(f"{url}%2F%7E*") == 20
    assert {path for _, path, _ in site.requests} == {"/a.jsonl?signature=secret%2F%7E*"}


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (401, "wants a login"),
        (403, "may have expired"),
        (404, "nothing there"),
        (429, "too many requests"),
        (503, "503"),
    ],
)
def test_each_refusal_has_its_message_and_no_secret(site, url, status, words):
    site.faults["a"] = [status]
    with pytest.raises(UserError, match=words) as refusal:
        copy(url.replace("://", "://ann:secret@"))
    assert "secret" not in "".join(traceback.format_exception(refusal.value, limit=0))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://ann:p@ss@x.org/a@b?sig=1a&b=2", "https://HIDDEN@x.org/a@b?HIDDEN"),
        ("at 'https://token@x.org/a' failed", "at 'https://HIDDEN@x.org/a' failed"),
        ("ftp://ann:pass@x.org/a", "ftp://HIDDEN@x.org/a"),
        ("https://x.org:80/a?download=true", None),
        ("abfs://container@account/a", None),
        ("hf://datasets/a/b@main?split=test", None),
    ],
)
def test_secrets_are_hidden_and_nothing_else(url, shown):
    assert without_secrets(url) == without_secrets(shown or url) == (shown or url)


def test_a_login_names_no_source_and_no_trial(site, url):
    url = url.replace("://", "://ann:secret@")
    assert list(source_configs(DataConfig(sources=url))) == ["a"]
    with pytest.raises(UserError, match="give a signed URL in an arm"):
        sweep = load_sweep({"base": "demo", "arms": {"a": {}}, "grid": {"data.path": [url]}})
        sweep.trials(*sweep.groups()[0])

import shutil
from fnmatch import fnmatch

import httpx2
import pytest
from huggingface_hub.utils import are_progress_bars_disabled

from ray_amcl import UserError
from ray_amcl.api.local import train_here
from ray_amcl.models.pretrained import files
from ray_amcl.preparation.commits import at_stored_commits
from ray_amcl.store.run_folder import RunFolder
from tests.pretrained.test_adapters import config_of
from tests.pretrained.test_files import opened
from tests.tiny import numbers


class Hub:
    """Stands in for `snapshot_download`. Its one model has a folder for each commit."""

    def __init__(self, cache):
        self.cache, self.commits, self.asked = cache, {}, []

    def __call__(self, name, revision, allow_patterns, ignore_patterns):
        assert are_progress_bars_disabled()
        if name != "someone/tiny":
            raise OSError("404")
        self.asked.append(revision)
        commit = revision if revision in self.commits else [*self.commits][-1]
        (self.cache / commit).mkdir(parents=True, exist_ok=True)
        for file in self.commits[commit].iterdir():
            if any(fnmatch(file.name, pattern) for pattern in allow_patterns):
                shutil.copy(file, self.cache / commit)
        return self.cache / commit

    def push(self, commit, folder):
        self.commits[commit] = folder
        files._download.cache_clear()  # as in a later command


@pytest.fixture
def hub(network, tmp_path, monkeypatch):
    hub = Hub(tmp_path / "hub")
    hub.push("c0ffee", shutil.copytree(network("llama"), tmp_path / "pushed"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", hub)
    return hub


def test_a_name_fetches_one_commits_safetensors_and_no_code(hub):
    wanted = {file.name for file in hub.commits["c0ffee"].iterdir()}
    for name in ("own.py", "pytorch_model.bin", "model.onnx"):
        (hub.commits["c0ffee"] / name).touch()
    opened("someone/tiny", revision="v2")
    assert {file.name for file in (hub.cache / "c0ffee").iterdir()} == wanted
    assert hub.asked == ["v2", "c0ffee"]
    with pytest.raises(UserError, match="someone/tinny is no folder here"):
        opened("someone/tinny")


@pytest.mark.parametrize("error", [httpx2.ProxyError, httpx2.ReadTimeout])
def test_a_proxys_or_a_connections_error_ends_in_a_message(monkeypatch, error):
    def fail(*_, **__):
        raise error("It said no")

    monkeypatch.setattr("huggingface_hub.snapshot_download", fail)
    with pytest.raises(UserError, match=r"any proxy.*\(It said no\)"):
        opened("someone/far")


def test_a_run_resumes_at_the_commit_that_it_began_with(hub, network, corpus_file, tmp_path):
    config = config_of(corpus_file, "someone/tiny", "train.steps=4")
    straight, stopped = train_here(config, tmp_path / "straight"), RunFolder(tmp_path / "stopped")

    def interrupt(task, done, total, note):
        if (task, done) == ("train", 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_here(config, stopped.path, interrupt)
    hub.push("decade", network("gpt2"))
    train_here(config, stopped.path)
    assert numbers(stopped.path) == numbers(straight.path)
    assert "c0ffee" in (stopped.model / "adapter_config.json").read_text()

    other = config_of(corpus_file, "someone/tiny", "model.revision=decade")
    assert at_stored_commits(other, stopped).model.source == ("someone/tiny", "decade")

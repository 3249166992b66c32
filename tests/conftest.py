import gzip
import json
import logging
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from ray_amcl.cli.main import main
from ray_amcl.collector import collect_rarely
from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.audit import read_pairs

collect_rarely()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Tests run side by side, and equal numbers need equal thread counts.
os.environ["OMP_NUM_THREADS"] = "1"
# TRL would report each trainer that the manual's programs make, and `datasets` each file it loads.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# A Ray that a test starts by mistake, and not through us, keeps to loopback too.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AMCL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and vectors."""
    folder = Path(os.environ.get("RAY_AMCL_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "corpora").is_dir():
        pytest.skip(f"no real corpora in {folder}: set RAY_AMCL_SHARED")
    return folder.resolve()


@pytest.fixture(scope="session")
def corpus_file(tmp_path_factory):
    from tests.tiny import write_corpus

    return write_corpus(tmp_path_factory.mktemp("corpus") / "dialogues.txt")


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `ray-amcl` in this process, in an empty folder, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, value in {"handlers": [], "propagate": True}.items():
        monkeypatch.setattr(logging.getLogger("ray_amcl"), name, value)

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["ray-amcl", *map(str, words)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        run.notes = printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture
def write(tmp_path):
    """Write text, bytes, or a list as JSON Lines, gzipped if the name says so."""

    def write(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        data = content.encode() if isinstance(content, str) else content
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return str(path)

    return write


@pytest.fixture
def pairs_in():
    """A file's (context, response) pairs, in its order."""

    def pairs_in(path, **settings):
        pairs = read_pairs(DataConfig(path=str(path), **settings))
        return [(pair["context"], pair["response"]) for pair in pairs]

    return pairs_in

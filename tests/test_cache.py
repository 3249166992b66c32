import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ray_amcl.cache import cached
from ray_amcl.errors import UserError


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AMCL_CACHE", str(tmp_path / "cache"))


class Counting:
    calls = 0

    def __call__(self):
        self.calls += 1
        time.sleep(0.02)
        return {"x": np.arange(1000)}


def test_an_entry_is_known_by_its_kind_and_key():
    compute = Counting()
    for kind, key in [("a", {"p": 1, "q": 2}), ("a", {"q": 2, "p": 1}), ("a", 3), ("b", 3)]:
        assert cached(kind, key, compute)["x"].tolist() == list(range(1000))
    assert compute.calls == 3


def test_threads_compute_once():
    compute = Counting()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: cached("a", 1, compute), range(4)))
    assert compute.calls == 1


def test_processes_compute_once():
    script = (
        "import time; from ray_amcl.cache import cached\n"
        "cached('a', 1, lambda: print('computed') or time.sleep(0.5) or {'x': [1]})"
    )
    children = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in "ab"
    ]
    assert sorted(child.communicate()[0].strip() for child in children) == [b"", b"computed"]
    assert [child.returncode for child in children] == [0, 0]


def test_entries_nest():
    assert cached("a", 1, lambda: cached("a", 2, Counting()))["x"][-1] == 999


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-100], lambda b: b[:4000] + b"\xff" + b[4001:]]
)
def test_a_damaged_entry_is_computed_again(damage, tmp_path):
    compute = Counting()
    cached("a", 1, compute)
    (entry,) = tmp_path.rglob("*.npz")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("a", 1, compute)["x"].tolist() == list(range(1000))
    cached("a", 1, compute)
    assert compute.calls == 2


def test_objects_are_refused_and_the_lock_is_freed():
    with pytest.raises(TypeError, match="no Python objects"):
        cached("a", 1, lambda: {"x": np.array([{}])})
    assert cached("a", 1, Counting())["x"][-1] == 999


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(UserError, match="Set RAY_AMCL_CACHE"):
        cached("a", 1, Counting())

import json
import subprocess
import sys
from ipaddress import ip_address

import pytest

from ray_amcl import load_config
from ray_amcl.api.local import train_here
from ray_amcl.config.layers import flatten
from ray_amcl.store.run_folder import RunFolder
from tests.cluster.harness import PATIENCE, REPO, as_a_user
from tests.tiny import TINY, write_yaml

SETTINGS = {
    "base": TINY,
    "curriculum": {"attributes": ["length", "specificity"], "duration": 6, "probe_pairs": 4},
    "train": {"workers": 2, "precision": "fp32", "select": "loss", "steps": 15},
}
AGREEMENT = {"curriculum.policy": "bandit", "curriculum.reward": "agreement"}
# With dropout, one process has to take the same micro-batches. Without, the whole batch.
CASES = {
    "train": (AGREEMENT | {"model.dropout": 0.2, "train.accumulate": 2}, 4),
    "sweep": ({"curriculum.policy": "reinforce"}, 1),
}


def figures(run):
    return flatten({"test": run.read("result")["test"], **dict(enumerate(run.rounds()))})


def interrupt(task, step, total, note):
    if step == 6:
        raise KeyboardInterrupt


@pytest.mark.long
@pytest.mark.parametrize(("command", "kill"), [("train", "no"), *((c, "kill") for c in CASES)])
def test_two_workers_resume_and_give_the_numbers_of_one(corpus_file, tmp_path, command, kill):
    (changes, accumulate), out = CASES[command], tmp_path / "out"
    file = write_yaml(tmp_path / "run.yaml", SETTINGS | changes | {"data.path": str(corpus_file)})
    alone = load_config(file, {"train.workers": 1, "train.accumulate": accumulate})
    if kill == "no":
        with pytest.raises(KeyboardInterrupt):
            train_here(alone, out / "base-seed0", interrupt)
    script = [sys.executable, "-m", "tests.cluster.two_workers", command, file, out, kill]
    (temporary := tmp_path / "a long name, with spaces and an é").mkdir()
    environment = as_a_user() | {"TMPDIR": str(temporary)}
    subprocess.run(script, cwd=REPO, env=environment, check=True, timeout=PATIENCE)

    found = json.loads((out / "found.json").read_text())
    assert [found["steps"].count(step) for step in (6, 9)] == ([1, 2] if kill == "kill" else [0, 1])
    assert found["addresses"]
    assert all(ip_address(each.removeprefix("::ffff:")).is_loopback for each in found["addresses"])
    expected = figures(train_here(alone, tmp_path / "alone"))
    assert figures(RunFolder(out / "base-seed0")) == pytest.approx(expected, rel=1e-4, abs=1e-5)

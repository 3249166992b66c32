"""After any death, the same command gives the numbers of an undisturbed run in one process."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ray_amcl.store.checkpoints import Checkpoints
from ray_amcl.store.run_folder import RunFolder
from tests.cluster import harness
from tests.cluster.harness import (
    ARMS,
    KILLS,
    ONE_AT_A_TIME,
    ROUNDS,
    family,
    living,
    moments,
    named,
    start,
    wait_for,
)
from tests.tiny import numbers

LINGER = 45  # seconds. They need two or three, and left to themselves Ray's agents stay for 60


@pytest.fixture(scope="module")
def reference(corpus_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    sweep_file = harness.real_sweep(folder / "sweep.yaml", corpus_file)
    return sweep_file, harness.undisturbed(sweep_file, folder)


def rounds_lost(path):
    saved = Checkpoints(path / "checkpoints").latest()
    return len(RunFolder(path).rounds()) - (len(saved["rounds"]) if saved else 0)


@pytest.mark.parametrize("kill", range(KILLS))
def test_a_killed_train(reference, command, tmp_path, kill):
    sweep_file, expected = reference
    name, out, log = list(expected)[kill % len(ARMS) - 1], tmp_path / "run", tmp_path / "log"
    words = ("train", sweep_file.parent / name / "config.yaml", "--out", out)
    process = start(*words, log=log)
    next(moments(out, 1, ROUNDS - 4, seed=kill))
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert rounds_lost(out) <= harness.CHECKPOINT_EVERY
    command(*words)
    assert numbers(out) == expected[name]


@pytest.mark.long
@pytest.mark.parametrize(
    "deaths", [["actor", "driver"] * KILLS, ["ctrl-c", "sigterm"]], ids=["killed", "interrupted"]
)
def test_a_sweep_that_is_killed_or_interrupted(reference, command, tmp_path, deaths):
    sweep_file, expected = reference
    out, log = tmp_path / "sweep", tmp_path / "log"
    words = ("sweep", sweep_file, "--out", out, *ONE_AT_A_TIME)
    driver, finished = start(*words, log=log), {}
    try:
        for number, _ in enumerate(moments(out, len(deaths), 2 * ROUNDS, seed=0), 1):
            death = deaths[number - 1]
            processes = family(driver.pid)
            if death == "actor":
                named(processes, "TrainerActor")[0].kill()
                continue
            home = Path(named(processes, "--raylet_socket_name")[0].environ()["HOME"])
            if death == "driver":
                driver.kill()
            elif death == "sigterm":
                before = log.read_text()
                driver.terminate()
                assert driver.wait(harness.PATIENCE) == 143
                said = log.read_text().removeprefix(before)
                assert "To resume" in said and not re.search("Traceback|SIGTERM received", said), (
                    said
                )
            else:
                os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
                assert driver.wait(harness.PATIENCE) == 130
                assert f"To resume, run: ray-amcl sweep {sweep_file} --out {out}" in log.read_text()
            wait_for(lambda these=processes: not living(these), f"an end after {death}", LINGER)
            assert not home.exists()
            finished = {
                path: path.stat().st_mtime_ns for path in out.glob("*/result.json")
            } | finished
            if number < len(deaths):
                driver = start(*words, log=log)
    finally:
        harness.kill_tree(driver.pid)
    command(*words)
    assert {name: numbers(out / name) for name in expected} == expected
    assert finished or KILLS > 1
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())


@pytest.mark.long
def test_two_nodes_without_a_shared_disk_one_of_which_is_killed(reference, tmp_path):
    sandbox = [
        "unshare",
        "--map-root-user",
        "--net",
        "--mount-proc",
        "--pid",
        "--fork",
        "--kill-child",
    ]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*sandbox, "true"]):
        pytest.skip("needs Linux namespaces, unshare and ip")
    sweep_file, expected = reference
    script = [sys.executable, "-m", "tests.cluster.two_nodes", sweep_file, tmp_path]
    options = {"cwd": harness.REPO, "env": harness.as_a_user(), "timeout": 4 * harness.PATIENCE}
    subprocess.run([*sandbox, *script], check=True, **options)
    out = tmp_path / "head-only" / "sweep"
    assert {name: numbers(out / name) for name in expected} == expected
    assert RunFolder(out / "own-seed0").state == "finished"

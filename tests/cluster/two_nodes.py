"""A head without CPUs, and a worker that sees neither its results, cache nor modules.

test_kills.py runs this in private namespaces, which end whatever it leaves.
"""

import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from ray_amcl.api.select import select
from ray_amcl.cluster.session import NO_METRICS, USERS_PRIORITY
from tests.cluster.harness import (
    KILLS,
    ONE_AT_A_TIME,
    ROUNDS,
    finish,
    kill_tree,
    moments,
    start,
)
from tests.mixing.conftest import FOREIGN, pairs_of, write
from tests.tiny import WORDS, write_yaml

ADDRESS = "127.0.0.1:6379"
OWN_MODEL = "from tests.stand_in import StandInModel\nclass Own(StandInModel): pass\n"


def main(sweep_file, scratch):
    private, home, log = scratch / "head-only", scratch / "home", scratch / "log"
    private.mkdir()
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", "/mnt"], check=True)  # short, for Ray's sockets
    os.environ.update(
        NO_METRICS | USERS_PRIORITY,
        HOME=str(home),
        RAY_AMCL_CACHE=str(private / "cache"),
        RAY_AUTH_TOKEN=secrets.token_hex(16),
        RAY_TMPDIR="/mnt",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",
        RAY_health_check_period_ms="1000",
    )
    ray = [str(Path(sys.executable).with_name("ray")), "start", "--object-store-memory=200000000"]
    subprocess.run([*ray, "--head", "--num-cpus=0", "--include-dashboard=false"], check=True)

    def start_worker():
        join = shlex.join([*ray, f"--address={ADDRESS}", "--num-cpus=2", "--num-gpus=1", "--block"])
        hide = shlex.join(["mount", "-t", "tmpfs", "none", str(private)])
        worker = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", f"{hide} && exec {join}"],
            stdout=subprocess.PIPE,
            text=True,
            # Ray hands out a GPU that no machine has, so no build of torch can use it.
            env=os.environ | {"PYTHONUNBUFFERED": "1", "CUDA_VISIBLE_DEVICES": "99"},
        )
        assert any("runtime started" in line for line in worker.stdout), "the worker did not join"
        return worker

    # This arm's model is in the head's working folder, and fails if it can see into that folder.
    (private / "own_model.py").write_text(OWN_MODEL)
    sweep = json.loads(sweep_file.read_text())
    sweep["arms"]["own"] = {
        "model": {"name": "own_model:Own", "hidden_folder": str(private)},
        "curriculum.policy": "none",
        "train.device": "auto",
    }
    command = ("sweep", write_yaml(private / "sweep.yaml", sweep), "--address", ADDRESS, "--out")

    worker = start_worker()
    driver = start(*command, "sweep", *ONE_AT_A_TIME, log=log, cwd=private)
    for _ in moments(private / "sweep", KILLS, 2 * ROUNDS, seed=1):
        kill_tree(worker.pid)
        worker = start_worker()
    finish(driver, log)
    assert "Training on the CPU. Ray sees a GPU that torch cannot use" in log.read_text()
    select_on_the_cluster_and_here(scratch, log)


def select_on_the_cluster_and_here(scratch, log):
    write(scratch / "own.jsonl", pairs_of(WORDS, 40, 0))
    for seed in (1, 2, 3):
        records = pairs_of(FOREIGN, 200, seed) + pairs_of(WORDS, 30, seed)
        write(scratch / f"heap/part{seed}.jsonl", records)
    keys = [f"data.sources={scratch}/heap", "selection.records=50"]
    words = ("select", scratch / "own.jsonl", *keys, "--out", scratch / "there.jsonl")
    finish(start(*words, "--address", ADDRESS, log=log), log)
    shutil.rmtree(os.environ["RAY_AMCL_CACHE"])  # or the second would find the first's scores
    select(scratch / "own.jsonl", scratch / "here.jsonl", keys)
    there, here = ((scratch / f"{name}.jsonl").read_text() for name in ("there", "here"))
    assert there == here and len(here.splitlines()) == 50


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Real processes for the tests to run, watch and kill."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil

from ray_amcl.api.local import train_here
from ray_amcl.config.sweep import load_sweep
from tests.tiny import TINY, numbers, write_yaml

REPO = Path(__file__).parents[2]
# Of each kind: a `train`, an actor, a driver and a node. 5 makes the manual's twenty.
KILLS = int(os.environ.get("RAY_AMCL_KILLS", "1"))
ROUNDS, CHECKPOINT_EVERY = 20, 2
PATIENCE = 900  # seconds. Only a hang should reach it, even on a slow and busy machine
# Most of a tiny sweep's time goes to starting two processes for each trial that runs at once.
ONE_AT_A_TIME = ["resources.cpu=2"] if KILLS == 1 else []
ARMS = {
    "reinforce": {"model.dropout": 0.1},
    "ppo": {"curriculum.policy": "ppo", "curriculum.attributes": ["length", "continuity"]},
    "wae": {
        "model": {
            "name": "exemplar_wae",
            "latent_size": 4,
            "phase_epochs": [0.5, 0.5],
            "critic_steps": 1,
        },
        "curriculum.attributes": ["length", "continuity"],
    },
}


def as_a_user():
    """The environment of a child, which has to keep Ray on loopback by itself."""
    kept = {k: v for k, v in os.environ.items() if k != "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"}
    return kept | {"PYTHONPATH": str(REPO)}


def start(*words, log, prefix=(), **options):
    with Path(log).open("a") as file:
        return subprocess.Popen(
            [*prefix, sys.executable, "-m", "ray_amcl", *map(str, words)],
            stdout=file,
            stderr=file,
            env=as_a_user(),
            start_new_session=True,
            # Tests started with `&` ignore Ctrl-C, and their children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **options,
        )


def finish(process, log, status=0):
    try:
        assert process.wait(PATIENCE) == status, Path(log).read_text()
    finally:
        kill_tree(process.pid)


def family(pid):
    try:
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def kill_tree(pid):
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def living(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def named(processes, part):
    """Those whose command line has `part`. Ray shows an actor's class there."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if part in " ".join(process.cmdline()) else []
    return found


def wait_for(condition, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


def rounds_done(out):
    return sum(path.read_bytes().count(b"\n") for path in out.rglob("rounds.jsonl"))


def moments(out, count, rounds, seed):
    """Waits for each of `count` random moments among the first `rounds` rounds under `out`."""
    rng = random.Random(seed)
    for target in sorted(rng.sample(range(1, rounds), count)):
        target = max(target, rounds_done(out) + 1)  # the last kill has been recovered from
        wait_for(lambda target=target: rounds_done(out) >= target, f"round {target}")
        time.sleep(rng.random() * 0.05)
        yield


def real_sweep(path, corpus, **more):
    """Three small real runs: under `reinforce`, under `ppo`, and of the exemplar WAE."""
    base = {
        "base": TINY,
        "data.path": str(corpus),
        "train.steps": 3 * ROUNDS,
        "train.device": "cpu",
        "curriculum.duration": 20,
    }
    return write_yaml(path, {"base": base, "arms": ARMS, "seeds": [0], **more})


class LauncherWithoutRay:
    """Trains a sweep's trials in this process."""

    def __init__(self, config, runs, folder, *_):
        self.folder = folder

    @classmethod
    def install(cls, monkeypatch):
        monkeypatch.setattr("ray_amcl.cluster.sweep.connected", lambda *_: nullcontext())
        monkeypatch.setattr("ray_amcl.cluster.sweep.Launcher", cls)

    def run(self, trials, shares):
        for trial in trials:
            train_here(trial.config, self.folder.path / trial.name)
        return {}


def undisturbed(sweep_file, out):
    """Each trial's numbers, from training it in this process."""
    sweep = load_sweep(sweep_file)
    trials = [trial for arm, cell in sweep.groups() for trial in sweep.trials(arm, cell)]
    return {
        trial.name: numbers(train_here(trial.config, out / trial.name).path) for trial in trials
    }

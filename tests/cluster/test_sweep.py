"""Sweeps of a stand-in model under a real, local Ray."""

import csv
import ipaddress
import json
import os
import re
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import ray
from ray import tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.tune.schedulers import FIFOScheduler

from ray_amcl import select, trainable
from ray_amcl.api.local import train_here
from ray_amcl.cluster.scan import heap_of
from ray_amcl.cluster.session import connected, environment
from ray_amcl.cluster.sweep import run_sweep
from ray_amcl.config.data import DataConfig
from ray_amcl.config.sweep import load_sweep
from ray_amcl.errors import RunError, UserError
from ray_amcl.store.checkpoints import load
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import SweepFolder
from tests.cluster.harness import (
    ONE_AT_A_TIME,
    REPO,
    LauncherWithoutRay,
    family,
    finish,
    named,
    start,
)
from tests.tiny import STAND_IN, TINY, numbers, tiny_config, write_corpus, write_yaml

FAULTS = {"diverge": "diverged", "bug": "KeyError: 'a bug in the model'"}


def stand_in_sweep(path, corpus, **settings):
    return write_yaml(
        path, {"base": STAND_IN | {"data.path": str(corpus)}, "seeds": [0], **settings}
    )


@pytest.fixture(scope="module")
def swept(corpus_file, tmp_path_factory):
    """A sweep in which two arms of three fail, two at a time, with its network calls traced."""
    folder = tmp_path_factory.mktemp("swept")
    arms = {"sound": {}} | {fault: {"model.fault": fault} for fault in FAULTS}
    sweep_file = stand_in_sweep(folder / "sweep.yaml", corpus_file, arms=arms)
    calls = "trace=bind,listen,connect,sendto"
    trace = ["strace", "-f", "-qq", "--seccomp-bpf", "-s0", "-e", calls, "-o", folder / "trace"]
    prefix = trace if shutil.which("strace") else ()
    finish(
        start("sweep", sweep_file, "--out", folder / "out", log=folder / "log", prefix=prefix),
        folder / "log",
        status=1,
    )
    return sweep_file, SweepFolder(folder / "out")


@pytest.fixture(scope="module")
def running_ray():
    """One for the sweeps that run in this process."""
    with environment({"PYTHONPATH": str(REPO)}), connected(None):
        yield


def test_failures_are_recorded_and_the_rest_finish(swept):
    sweep_file, folder = swept
    for fault, cause in FAULTS.items():
        assert cause in folder.run(f"{fault}-seed0").read("failure")["cause"]
    with (folder.path / "results.csv").open(encoding="utf-8-sig") as file:
        losses = {row["arm"]: row["loss"] for row in csv.DictReader(file)}
    assert float(losses.pop("sound")) == pytest.approx(
        folder.run("sound-seed0").read("result")["test"]["loss"]
    )
    assert losses == dict.fromkeys(FAULTS, "")
    printed = sweep_file.with_name("log").read_text()
    assert "2 trial(s) failed" in printed
    assert "Traceback" not in printed


def test_a_local_sweep_keeps_to_loopback(swept):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    trace = swept[0].with_name("trace").read_text()
    found = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace)
    addresses = {ipaddress.ip_address(each.removeprefix("::ffff:")) for each in found}
    assert "listen(" in trace
    assert addresses
    assert [each for each in addresses if not each.is_loopback] == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["train.steps=15", "seeds=5"], r"train\.steps \(12 there, 15 here\)"),
        (["grid.model.floor=1,2"], r"different config: grid"),
        (["arms={other: {}}"], "holds a different sweep"),
        (["train.device=cuda:1"], "Ray hands out the GPUs"),
    ],
)
def test_another_sweep_is_refused_before_ray_starts(swept, overrides, message):
    sweep_file, folder = swept
    before = folder.manifest_file.read_bytes()
    with pytest.raises(UserError, match=message):
        run_sweep(load_sweep(sweep_file, overrides), folder.path)
    assert folder.manifest_file.read_bytes() == before


def test_other_data_and_a_second_process_are_refused(swept, tmp_path):
    sweep_file, folder = swept
    with pytest.raises(UserError, match=r"content of data\.path"):
        run_sweep(
            load_sweep(sweep_file, [f"data.path={write_corpus(tmp_path / 'c.txt', seed=1)}"]),
            folder.path,
        )
    with folder.lock(), pytest.raises(UserError, match="Another process"):
        run_sweep(load_sweep(sweep_file), folder.path)


def test_added_seeds_and_arms_and_damaged_trials_alone_are_run_and_logged(
    swept, running_ray, command, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")  # SQLite's takes seconds to set up
    store = (tmp_path / "mlruns").as_uri()
    mlflow = {"name": "ray.air.integrations.mlflow:MLflowLoggerCallback", "tracking_uri": store}
    callbacks = [mlflow | {"experiment_name": "a-secret"}, "ray.tune.logger:CSVLoggerCallback"]
    out = shutil.copytree(swept[1].path, tmp_path / "out")
    written = (out / "sound-seed0" / "result.json").stat().st_mtime_ns
    shutil.copytree(out / "sound-seed0", out / "damaged-seed0")
    replies = (out / "damaged-seed0/generations.jsonl").read_text()
    (out / "damaged-seed0/generations.jsonl").write_text(replies[:100])
    more = ["seeds=0,1", "arms={sound: {}, lower: {model.floor: 0}, damaged: {}}"]
    command(
        "sweep", swept[0], *more, f"callbacks={json.dumps(callbacks)}", *ONE_AT_A_TIME, "--out", out
    )
    trained = set(re.findall(r"(\S+): 12/12", command.notes))
    assert trained == {"sound-seed1", "lower-seed0", "lower-seed1"}
    twins = [
        SweepFolder(out).run(f"{arm}-seed1").read("result")["test"] for arm in ("sound", "damaged")
    ]
    assert twins[0] == twins[1]
    assert (out / "sound-seed0" / "result.json").stat().st_mtime_ns == written
    assert len(SweepFolder(out).read().trials) == 8
    assert [SweepFolder(out).run(f"lower-seed{n}").settings()["seed"] for n in (0, 1)] == [0, 1]
    assert (out / "damaged-seed0/generations.jsonl").read_text() == replies
    assert not load(*(out / "sound-seed1/checkpoints").iterdir())["trainer"]["optimisers"]

    from mlflow import MlflowClient

    client = MlflowClient(store)
    runs = client.search_runs([client.get_experiment_by_name("a-secret").experiment_id])
    assert {run.info.run_name for run in runs} == trained | {"damaged-seed0", "damaged-seed1"}
    for run in runs:  # also those that took their rounds from a checkpoint or a twin
        folder, params = SweepFolder(out).run(run.info.run_name), run.data.params
        curve = [(line["step"], line["metrics"]["loss"]) for line in folder.rounds()]
        logged = client.get_metric_history(run.info.run_id, "loss")
        assert [(each.step, each.value) for each in logged] == curve
        assert run.data.metrics["validation/loss"] == folder.read("result")["validation"]["loss"]
        assert f"{params['arm']}-seed{params['seed']}" == run.info.run_name
        assert len((folder.path / "tune/progress.csv").read_text().splitlines()) == 1 + len(curve)
    assert not any(b"a-secret" in each.read_bytes() for each in out.rglob("*") if each.is_file())


def test_a_local_ray_exports_no_metrics(running_ray):
    (raylet,) = named(family(os.getpid()), "--raylet_socket_name")
    assert raylet.environ()["RAY_enable_open_telemetry"] == "0"
    logs = Path(ray._private.worker._global_node.get_logs_dir_path())
    assert "Disabled stats" in next(logs.glob("python-core-driver*")).read_text()


def test_a_local_rays_workers_have_the_users_priority(running_ray):
    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)


def test_a_trial_that_ray_kills_for_memory_ends_the_sweep_with_a_line(
    corpus_file, running_ray, command, tmp_path, monkeypatch
):
    def killed(tuner):
        task, error = Mock(), ray.exceptions.OutOfMemoryError("a page of Ray's")
        RayActorManager._actor_task_failed(Mock(), task, error)

    monkeypatch.setattr(tune.Tuner, "fit", killed)
    sweep_file = stand_in_sweep(tmp_path / "sweep.yaml", corpus_file)
    assert "memory ran out" in command("sweep", sweep_file, "--out", "out", status=1)


# It lets only the best so far go on, so it must remember the first wave to stop the third setting.
TUNES_ASHA = {"name": "ray.tune.schedulers:ASHAScheduler", "time_attr": "step", "max_t": 12}
TUNES_ASHA |= {"grace_period": 3, "reduction_factor": 100}


@pytest.mark.parametrize(
    ("stopping", "wave"),
    [
        ({"asha": {"grace": 3}}, 4),
        pytest.param({"asha": {"grace": 3}}, 2, marks=pytest.mark.long),
        pytest.param({"scheduler": TUNES_ASHA}, 2, marks=pytest.mark.long),
    ],
    ids=["ours", "ours in waves", "Tune's in waves"],
)
def test_optuna_with_asha_finishes_the_best_setting_and_stops_others(
    corpus_file, running_ray, command, tmp_path, stopping, wave
):
    space = {"model.floor": {"low": 0, "high": 9}}
    search = {"method": "optuna", "samples": 4, "wave": wave, "space": space}
    sweep_file = stand_in_sweep(
        tmp_path / "sweep.yaml", corpus_file, search=search, seeds=[0, 1], **stopping
    )
    command("sweep", sweep_file, *ONE_AT_A_TIME, "--out", "out")
    folder = SweepFolder(tmp_path / "out")
    trials = sorted(folder.read().trials, key=lambda entry: entry.sampled["model.floor"])
    states = [folder.run(entry.name).state for entry in trials]
    assert len(states) == 8
    assert states[:2] == ["finished"] * 2
    assert set(states) == {"finished", "pruned"}


class PausingAndStopping(FIFOScheduler):
    def __init__(self, pauses):
        super().__init__()
        self.pauses = pauses

    def on_trial_result(self, tune_controller, trial, result):
        if result["step"] == trial.config["seed"]:
            return self.STOP
        return self.PAUSE if result["step"] in self.pauses else self.CONTINUE


@pytest.mark.long
@pytest.mark.parametrize("pauses", [[], [9]])
def test_a_users_tuner_may_pause_and_stop_trials_and_each_leaves_a_whole_run(
    corpus_file, running_ray, command, tmp_path, pauses
):
    """One is stopped in its first phase, and the other at its last round."""
    shutil.copy(corpus_file, "here.txt")  # a trial's working folder is another
    changes = ["model.name=exemplar_wae", "model.latent_size=4", "model.critic_steps=1"]
    changes += ["model.phase_epochs=0.3,0.1", "curriculum.policy=none", "train.select=loss"]
    alone = train_here(tiny_config(corpus_file, *changes, "seed=12"), tmp_path / "alone")
    results = tune.Tuner(
        trainable(TINY, changes, out="runs", resources={"cpu": ray.cluster_resources()["CPU"]}),
        param_space={"seed": tune.grid_search([3, 12]), "data.path": "here.txt"},
        tune_config=tune.TuneConfig(
            metric="loss", mode="min", scheduler=PausingAndStopping(pauses), reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=str(tmp_path / "tune"), verbose=0),
    ).fit()
    assert results.errors == []
    stopped, whole = (RunFolder(Path(each.metrics["run"])) for each in results)
    assert list(results[1].metrics_dataframe["step"]) == [3, 6, 9, 12]
    assert numbers(whole.path) == numbers(alone.path)

    assert stopped.read("result")["steps"] == 3
    command("report", stopped.path)
    scores = json.loads(command("evaluate", stopped.path, "--json"))
    assert scores["loss"] == pytest.approx(stopped.read("result")["test"]["loss"])
    command("export", stopped.path, "--out", "drawn.jsonl")


@pytest.mark.parametrize("under_ray", [False, pytest.param(True, marks=pytest.mark.long)])
def test_sweep_select_ends_with_an_answer_and_resumes(
    running_ray, command, tmp_path, monkeypatch, under_ray
):
    if not under_ray:  # each of its waves would start two processes
        LauncherWithoutRay.install(monkeypatch)
    own, heap = write_corpus(tmp_path / "own.txt", 40), write_corpus(tmp_path / "heap.txt", 80, 1)
    base = {"base": "select", "model": {"name": STAND_IN["model.name"]}, "train.own_epochs": 1}
    words = [f"data.path={own}", f"data.sources={heap}", f"base={json.dumps(base)}", "seeds=0,1,2"]
    words += ['search.space={"train.amount": [0.5, 1]}', *ONE_AT_A_TIME, "--out", "out"]
    words.append("arms={own: {train.amount: 0}, chosen: {}}")
    command("sweep", "select", *words)
    assert "The sweep has 7 trials" in command.notes
    folder = SweepFolder(tmp_path / "out")
    added = json.loads((folder.path / "verdict.json").read_text())["add"]
    # The stand-in gains by every batch, so the arm with the most of them wins.
    assert (added["answer"], added["own"]) == ("add", 40)
    inputs = [folder.run(f"{added['trial'][:-1]}{seed}").read("inputs") for seed in range(3)]
    assert len(inputs[0]["audit"]["chosen"]) == added["conversations"] >= 50
    assert len({each["signature"]["test"] for each in inputs}) == 3
    assert not any(folder.run("chosen-try0-seed0").checkpoints.iterdir())
    command("sweep", "select", *words)
    assert "Training" not in command.notes
    command("export", "out", "--out", "add.jsonl", "--own", "mine.jsonl")
    written = [len(Path(name).read_text().splitlines()) for name in ("add.jsonl", "mine.jsonl")]
    assert written == [added["conversations"], 40]


def test_ray_data_chooses_as_one_process_does(running_ray, tmp_path, monkeypatch):
    own = write_corpus(tmp_path / "own.txt", 40)
    (tmp_path / "heap").mkdir()
    for seed in (1, 2, 3):
        write_corpus(tmp_path / f"heap/part{seed}.txt", 60, seed)
    keys = [f"data.sources={tmp_path}/heap", "selection.records=50"]
    for workers in (1, 2):
        monkeypatch.setenv("RAY_AMCL_CACHE", str(tmp_path / f"cache{workers}"))
        select(own, tmp_path / f"{workers}.jsonl", keys, workers=workers)
    one, two = ((tmp_path / f"{workers}.jsonl").read_text() for workers in (1, 2))
    assert one == two and len(one.splitlines()) == 50


@pytest.mark.long
def test_a_shard_that_kills_its_worker_is_tried_three_times_and_named(running_ray, tmp_path):
    def score(batch):
        with (tmp_path / "tries").open("a") as tries:
            tries.write("x")
        os._exit(1)

    data = DataConfig(sources=str(write_corpus(tmp_path / "deadly.txt", 5)))
    message = r"died 3 times over deadly.txt of the source deadly, at bytes 0 to \d+"
    with heap_of(data, workers=2) as heap, pytest.raises(RunError, match=message):
        heap.scan(score, 1)
    assert (tmp_path / "tries").read_text() == "xxx"

"""A sweep that is read back from its folder proposes what its own command would. Nothing trains."""

import shlex
from itertools import islice
from pathlib import Path

import pytest

from ray_amcl.api.resuming import sweep_plan
from ray_amcl.cluster.search import waves
from ray_amcl.config.sweep import load_sweep
from ray_amcl.errors import UserError
from ray_amcl.store.formats import read_record, write_record
from ray_amcl.store.manifests import manifest_with
from ray_amcl.store.plans import stored_plan
from ray_amcl.store.sweep_folder import SweepFolder
from tests.report.synthetic import write_run
from tests.tiny import write_yaml

ARMS = {"arms": {"none": {"curriculum.policy": "none"}, "Wide one": {"model.hidden": 32}}}
WALK = {"model.learning_rate": [1e-3, 2e-3, 4e-3, 8e-3, 2e-2, 4e-2], "model.hidden": [16, 96, 128]}
RANGE = {"model.learning_rate": {"low": 1e-3, "high": 1e-2}, "train.steps": {"low": 30, "high": 90}}
SWEEPS = {
    "grid": {
        "grid": {"model": [{"name": "hred"}, {"name": "cvae", "latent_size": 8}]},
        "max_seeds": 5,
    },
    "rotated": {"rotate": True, "seeds": [7, 2], "resources": {"gpu": 0.25}},
    "random": {"search": {"space": RANGE, "samples": 3}, "asha": {"grace": 20}},
    "optuna": {"search": {"space": RANGE, "method": "optuna", "samples": 5, "wave": 2}},
    "walk": {"search": {"space": WALK, "method": "walk", "one_seed": True}, "rotate": True},
}


def play(plan, folder, most=None):
    played = []
    for trials in islice(waves(plan, folder), most):
        folder.path.mkdir(exist_ok=True)
        folder.write(manifest_with(trials, plan, folder))
        for trial in trials:
            if not (run := folder.run(trial.name)).enrolled:
                loss = 3 + 10 * abs(trial.config.model.learning_rate - 0.02)
                write_run(run.path, loss, rounds=1, inputs={"config": trial.config.plain()})
                run.enrol(trial.config)
        played += trials
    return played


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("kind", SWEEPS)
def test_the_printed_command_goes_on_as_the_first_would_have(tmp_path, kind, version):
    file = str(write_yaml(tmp_path / "sweep.yaml", ARMS | SWEEPS[kind]))
    plan, folder = load_sweep(file), SweepFolder(tmp_path / "stopped")
    expected = play(plan, SweepFolder(tmp_path / "whole"))
    play(plan, folder, most=1)
    if version == 3:
        record = read_record(folder.manifest_file)
        del record["scheduling"]
        write_record(folder.manifest_file, record | {"format": 3})

    with pytest.raises(UserError, match=r"different config: data\.noise") as refusal:
        sweep_plan(file, ["data.noise=0.1"], folder, None)
    words = shlex.split(str(refusal.value).partition(" run: ")[2])[2:-2]
    assert version == 3 or words == [str(folder.path)]
    again = sweep_plan(words[0], words[1:], folder, None)[0]
    assert again.config.scheduling() == plan.config.scheduling()
    assert play(again, folder) == expected


def test_an_arm_gets_no_cell_that_it_never_had(tmp_path):
    folder = SweepFolder(tmp_path)
    play(load_sweep({"arms": {"a": {}}, "grid": {"data.noise": [0, 0.2]}}), folder)
    play(load_sweep({"arms": {"a": {}, "b": {}}, "grid": {"data.noise": [0.4]}}), folder)
    trials = next(waves(stored_plan(folder), folder))
    assert [each.name for each in trials] == [each.name for each in folder.read().trials]
    with pytest.raises(UserError, match=r"grid\.data\.noise: the trials"):
        stored_plan(folder, ["grid.data.noise=0.1"])


def test_a_presets_name_means_the_preset_beside_a_folder_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    play(load_sweep("demo", ["seeds=9"]), SweepFolder(Path("demo")))
    seeds = [sweep_plan(name, [], None, None)[0].config.seeds for name in ("demo", "./demo")]
    assert seeds == [(0, 1, 2), (9,)]

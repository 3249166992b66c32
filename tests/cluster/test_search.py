"""Searching and halving, without starting Ray."""

import numpy as np
import pytest

from ray_amcl.cluster.asha import Milestones, SettingHalving
from ray_amcl.cluster.search import waves
from ray_amcl.config.sweep import Asha, load_sweep
from ray_amcl.errors import UserError
from ray_amcl.preparation.preparation import prepare
from ray_amcl.store.manifests import manifest_with
from ray_amcl.store.sweep_folder import SweepFolder
from tests.tiny import tiny_config

SPACE = {
    "model.learning_rate": {"low": 1e-4, "high": 1, "log": True},
    "model.hidden": {"low": 2, "high": 4},
    "curriculum.attributes": [["length"], ["length", "specificity"]],
}


def enter(trials, sweep, folder):
    folder.write(manifest_with(trials, sweep, folder))
    for trial in trials:
        folder.run(trial.name).enrol(trial.config)


def test_random_search_covers_its_space_alike_for_every_arm():
    sweep = load_sweep(
        {"arms": {"a": {}, "b": {}}, "seeds": [0], "search": {"space": SPACE, "samples": 100}}
    )
    (trials,) = waves(sweep, None)
    assert [trial.sampled for trial in trials[:100]] == [trial.sampled for trial in trials[100:]]
    assert {trial.config.model.hidden for trial in trials} == {2, 3, 4}
    assert {len(trial.config.curriculum.attributes) for trial in trials} == {1, 2}
    assert np.mean([trial.config.model.learning_rate < 1e-2 for trial in trials]) == pytest.approx(
        0.5, abs=0.15
    )


def test_a_bound_that_no_run_could_have_is_refused_at_once():
    with pytest.raises(UserError, match=r"model\.dropout"):
        next(
            waves(load_sweep({"search": {"space": {"model.dropout": {"low": 0, "high": 2}}}}), None)
        )


def test_optuna_follows_the_validation_mean_and_resumes(tmp_path):
    sweep = load_sweep(
        {"seeds": [0, 1], "search": {"space": SPACE, "method": "optuna", "samples": 32}}
    )
    folder, seen = SweepFolder(tmp_path), []
    for trials in waves(sweep, folder):
        enter(trials, sweep, folder)
        seen += trials
        for trial in trials:
            # The mean over the seeds is least at 0.1. Seed 0 alone, and test, would say 1e-4.
            x = np.log10(trial.config.model.learning_rate)
            loss = (x + 1) ** 2 + (9 * x if trial.config.seed == 0 else -9 * x)
            folder.run(trial.name).write(
                "result", {"validation": {"loss": loss}, "test": {"loss": x}}
            )
    assert np.median([np.log10(t.config.model.learning_rate) for t in seen[32:]]) == pytest.approx(
        -1, abs=0.5
    )
    assert [trial for trials in waves(sweep, folder) for trial in trials] == seen


def halving(tmp_path, milestones):
    sweep = load_sweep(
        {"arms": {"a": {}, "b": {}}, "grid": {"model.hidden": [1, 2]}, "seeds": [0, 1]}
    )
    (trials,) = waves(sweep, None)
    folder = SweepFolder(tmp_path)
    enter(trials, sweep, folder)
    scheduler = SettingHalving(
        Asha(reduction=2), "loss", folder, {t.name: milestones(t) for t in trials}
    )
    return folder, lambda name, step, loss: scheduler.judge(
        name, {"step": step, "metrics": {"loss": loss}}
    )


def test_halving_stops_a_setting_by_its_mean_on_like_seeds_within_its_arm(tmp_path):
    folder, stops = halving(tmp_path, lambda trial: Milestones(10, 10, 100))
    assert not stops("a-hidden=1-seed0", 10, 2.0)
    assert not stops("a-hidden=1-seed1", 10, 5.0)
    assert not stops("b-hidden=1-seed0", 10, 9.0)
    assert not stops("a-hidden=2-seed0", 10, 1.0)
    assert not stops("a-hidden=2-seed1", 10, 5.5)  # behind on this seed, and ahead on the mean
    assert stops("b-hidden=2-seed0", 10, 9.5)
    assert folder.run("b-hidden=2-seed1").state == "pruned"


@pytest.mark.parametrize("slow", [Milestones(10, 60, 100), Milestones(60, 0, 100)])
def test_nobody_is_judged_until_the_slowest_starter_is_ready(tmp_path, slow):
    _, stops = halving(
        tmp_path, lambda t: slow if t.cell["model.hidden"] == 2 else Milestones(10, 0, 100)
    )
    for step in range(10, 70, 10):
        assert not stops("a-hidden=1-seed0", step, 1.0)
        assert stops("a-hidden=2-seed0", step, 2.0) == (step == 60)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["curriculum.policy=none"], (3, 0)),
        (["curriculum.duration=7"], (3, 35)),
        (["curriculum.start=1", "curriculum.begin=0.75"], (3, 9)),
        (["curriculum.duration=8", "curriculum.clock=shared", "curriculum.cap=0.5"], (3, 2)),
        (
            ["curriculum.policy=none", "model.name=exemplar_wae", "model.phase_epochs=0.2,0.2"],
            (9, 0),
        ),
    ],
)
def test_when_a_trial_is_ready(corpus_file, overrides, expected):
    config = tiny_config(corpus_file, *overrides)
    assert Milestones.of(config, prepare(config))[:2] == expected

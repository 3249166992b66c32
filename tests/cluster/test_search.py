"""Searching and halving, without starting Ray."""

from collections import defaultdict
from itertools import islice
from unittest.mock import Mock

import numpy as np
import pytest

from ray_amcl.api.sweep import checked_plan
from ray_amcl.cluster.named import build_scheduler
from ray_amcl.cluster.schedulers import Milestones, OneForEachArm, SettingHalving
from ray_amcl.cluster.search import waves
from ray_amcl.config.search import Asha, Named
from ray_amcl.config.sweep import load_sweep
from ray_amcl.errors import UserError
from ray_amcl.preparation.preparation import prepare
from ray_amcl.store.manifests import manifest_with
from ray_amcl.store.plans import stored_plan
from ray_amcl.store.sweep_folder import SweepFolder
from tests.cluster.searchers import Unseeded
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


def test_random_search_draws_what_earlier_releases_drew():
    """Or an arm that is added to a stored sweep would be tuned on other settings than the rest."""
    (trials,) = waves(load_sweep({"seeds": [0], "search": {"space": SPACE, "samples": 2}}), None)
    assert [list(trial.sampled.values()) for trial in trials] == [
        [pytest.approx(0.0054535919), 4, ["length"]],
        [pytest.approx(0.0022055986), 2, ["length", "specificity"]],
    ]


def test_a_bound_that_no_run_could_have_is_refused_at_once():
    with pytest.raises(UserError, match=r"model\.dropout"):
        next(
            waves(load_sweep({"search": {"space": {"model.dropout": {"low": 0, "high": 2}}}}), None)
        )


def play(sweep, folder, most=None):
    """The mean over the seeds is least at a rate of 0.1. Seed 0 alone, and test, would say 1e-4."""
    seen = []
    for trials in islice(waves(sweep, folder), most):
        enter(trials, sweep, folder)
        seen += trials
        for trial in trials:
            x = np.log10(trial.config.model.learning_rate)
            loss = (x + 1) ** 2 + (9 * x if trial.config.seed == 0 else -9 * x)
            folder.run(trial.name).write(
                "result", {"validation": {"loss": loss}, "test": {"loss": x}}
            )
    return seen


def searching(method, samples, space=SPACE):
    search = {"space": space, "method": method, "samples": samples}
    return load_sweep({"seeds": [0, 1], "search": search})


@pytest.mark.parametrize("first", ["optuna", "another seed"])
def test_optuna_follows_the_validation_mean_and_resumes(tmp_path, monkeypatch, first):
    """With another seed it is as with a sweep of format 3, whose settings it would not suggest."""
    sweep, folder = searching("optuna", 24), SweepFolder(tmp_path)
    with monkeypatch.context() as patch:
        if first == "another seed":
            patch.setattr("ray_amcl.cluster.searchers.derive", lambda *_: 1)
        begun = play(sweep, folder, most=4)
    seen = play(sweep, folder)
    assert seen[:32] == begun and len(seen) == 48
    rates = [np.log10(trial.config.model.learning_rate) for trial in seen[32:]]
    assert np.median(rates) == pytest.approx(-1, abs=0.5)


def test_a_named_searcher_of_tunes_gets_its_arguments_also_from_the_folder(tmp_path):
    point = {"model.learning_rate": 0.125}
    method = {"name": "ray.tune.search.optuna:OptunaSearch", "points_to_evaluate": [point]}
    sweep = searching(method | {"seed": 3}, 6, {"model.learning_rate": {"low": 0.01, "high": 1}})
    whole = play(sweep, SweepFolder(tmp_path))
    assert whole[0].sampled == point and len(whole) == 12
    assert stored_plan(SweepFolder(tmp_path)).config.search == sweep.config.search


def test_a_users_searcher_is_told_the_means_and_cannot_change_what_was_tried(tmp_path, monkeypatch):
    monkeypatch.setattr(Unseeded, "told", told := [])
    space = {"model.learning_rate": {"low": 1e-3, "high": 1e-2}}
    sweep, folder = searching(f"{Unseeded.__module__}:Unseeded", 5, space), SweepFolder(tmp_path)
    begun = play(sweep, folder, most=1)
    seen = play(sweep, folder)
    assert seen[:8] == begun and len(seen) == 10
    mean = (np.log10(seen[-1].config.model.learning_rate) + 1) ** 2
    assert told == ["error"] * 4 + [{"loss": pytest.approx(mean)}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("search.method=optnua", "Did you mean optuna"),
        ("search.method=os:system", "no subclass of Tune's Searcher"),
        ("search.method={name: 'tests.cluster.searchers:Unseeded', key: seed}", "not in search"),
        ("scheduler=asha", "scheduler: name a class"),
        ("scheduler=ray.tune.schedulers:HyperBandScheduler", "pauses trials"),
        ("scheduler=ray.tune.schedulers:ASHAScheduler scheduler.max_t=0", "time_attr. not valid"),
        ("scheduler=ray.tune.schedulers:ASHAScheduler scheduler.mode=max", "mode must be min"),
        ("scheduler=ray.tune.schedulers:ASHAScheduler asha.grace=1", "place of asha"),
        ("callbacks=nowhere:Logger", "Cannot load"),
        ("callbacks=[{name: 'ray.tune.logger:CSVLoggerCallback', file: x}]", "cannot make"),
    ],
)
def test_a_class_that_cannot_serve_is_refused_before_ray_starts(change, message):
    words = change.split() if change.startswith("scheduler") else [change]
    with pytest.raises(UserError, match=message):
        checked_plan({"search": {"space": SPACE}}, words, None, None)


def judging(tmp_path, scheduler_for):
    """A folder, and whether a trial in it is stopped after a round."""
    sweep = load_sweep(
        {"arms": {"a": {}, "b": {}}, "grid": {"model.hidden": [1, 2]}, "seeds": [0, 1]}
    )
    (trials,) = waves(sweep, None)
    enter(trials, sweep, folder := SweepFolder(tmp_path))
    scheduler = scheduler_for(folder, trials)
    tunes = {each.name: Mock(trial_id=each.name, config={"name": each.name}) for each in trials}
    for each in tunes.values():
        scheduler.on_trial_add(None, each)
    return (
        folder,
        lambda name, step, loss: (
            scheduler.on_trial_result(None, tunes[name], {"step": step, "loss": loss}) == "STOP"
        ),
    )


def halving(tmp_path, milestones):
    return judging(
        tmp_path,
        lambda folder, trials: SettingHalving(
            Asha(reduction=2), "loss", folder, {t.name: milestones(t) for t in trials}
        ),
    )


def test_a_named_scheduler_ranks_neither_seeds_nor_arms_against_each_other(tmp_path):
    asha = Named(name="ray.tune.schedulers:ASHAScheduler", time_attr="step", grace_period=10)
    schedulers = defaultdict(lambda: build_scheduler(asha, "loss"))
    folder, stops = judging(tmp_path, lambda out, _: OneForEachArm(schedulers, "loss", out, 0))
    assert not stops("a-hidden=1-seed0", 10, 2.0)
    assert not stops("a-hidden=1-seed1", 10, 5.0)
    assert not stops("b-hidden=1-seed0", 10, 9.0)
    assert not stops("b-hidden=2-seed0", 10, 8.0)
    assert stops("a-hidden=2-seed0", 10, 3.0)
    assert folder.run("a-hidden=2-seed1").state == "pruned"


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

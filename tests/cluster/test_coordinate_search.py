"""The search of `sweep select`, on made-up results."""

import math

import pytest

from ray_amcl.cluster.arm_search import ArmSearch
from ray_amcl.cluster.search import waves
from ray_amcl.cluster.sharing import plan_sharing
from ray_amcl.config.sweep import load_sweep
from ray_amcl.errors import UserError
from ray_amcl.store.manifests import manifest_with
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.sweeps import Sweep
from tests.report.synthetic import write_run


def select(*changes):
    """With the search over amounts that the changelog gives."""
    amounts = "search.space.train.amount=[0, 0.5, 1, 2, 4]"
    return load_sweep("select", ["data.sources=heap", amounts, *changes])


def loss_of(trial):
    """Least at a rate of 3e-4; with twice the cut if it is chosen, and with none at random."""
    config = trial.config
    best = 2 if trial.arm == "chosen" else 0
    return math.log(config.model.learning_rate / 3e-4) ** 2 + abs(config.train.amount - best)


def play(sweep, folder, loss=loss_of, conversations=None):
    played = []
    for trials in waves(sweep, folder):
        folder.write(manifest_with(trials, sweep, folder))
        played += trials
        for trial in trials:
            run, found = folder.run(trial.name), loss(trial)
            if found is not None and not run.path.exists():  # test would choose the opposite
                held_out = conversations(found, trial) if conversations else None
                write_run(run.path, 200 - found, validation=found, held_out=held_out, rounds=1)
    return played


def settings(trials, arm, seed):
    ours = (each.config for each in trials if (each.arm, each.config.seed) == (arm, seed))
    return [(config.model.learning_rate, config.train.amount) for config in ours]


def test_each_arm_climbs_to_its_best_on_one_seed_and_only_that_runs_on_the_others(tmp_path):
    trials = play(sweep := select(), folder := SweepFolder(tmp_path))
    rates = [3e-5, 1e-4, 3e-4, 1e-3]
    assert settings(trials, "own", 0) == [(rate, 0) for rate in rates]
    assert settings(trials, "chosen", 0) == [*((rate, 1) for rate in rates), (3e-4, 2), (3e-4, 4)]
    assert settings(trials, "random", 0)[4:] == [(3e-4, 2), (3e-4, 0.5), (3e-4, 0)]
    for seed in sweep.config.seeds[1:]:
        assert settings(trials, "own", seed) == settings(trials, "random", seed) == [(3e-4, 0)]
        assert settings(trials, "chosen", seed) == [(3e-4, 2)]
    assert all(each.config.data.seed == each.config.seed for each in trials)
    assert play(select(), folder) == trials

    twins = {name: share.source for name, share in plan_sharing(trials).items()}
    assert twins["random-try20-seed2"] == "own-try4-seed2"
    assert not any(name.startswith("chosen") for name in twins)


def test_a_search_keeps_to_its_budget_and_passes_over_failures(tmp_path):
    def diverging(trial):
        return None if trial.config.model.learning_rate > 3e-5 else loss_of(trial)

    trials = play(select("search.samples=4"), SweepFolder(tmp_path), diverging)
    assert settings(trials, "chosen", 0) == [(3e-5, 1), (1e-4, 1), (1e-5, 1), (3e-5, 2)]
    assert settings(trials, "chosen", 1) == [(3e-5, 2)]


@pytest.mark.parametrize(("gain", "rate"), [(0.001, 3e-5), (0.5, 1e-4)])
def test_only_a_clear_gain_takes_another_setting_to_the_other_seeds(tmp_path, gain, rate):
    def loss(trial):
        return 3 - gain * (trial.config.model.learning_rate == 1e-4)

    def conversations(mean, trial):
        spread = 0.1 * (trial.config.model.learning_rate == 1e-4)
        return [{"dialogue": n, "nats": mean + spread * (-1) ** n, "tokens": 1} for n in range(4)]

    trials = play(select(), folder := SweepFolder(tmp_path), loss, conversations)
    assert settings(trials, "own", 1) == [(rate, 0)]
    assert all(group.chosen.by_seed.keys() > {0} for group in Sweep(folder).groups)


def test_a_damaged_trial_of_a_later_seed_is_run_again(tmp_path):
    trials = play(select("search.samples=1"), folder := SweepFolder(tmp_path))
    run = folder.run(trials[-1].name)
    run.write("digests", {"files": {"rounds.jsonl": "of other bytes"}})
    assert play(select("search.samples=1"), folder) == trials and run.state == "unfinished"


def test_the_cost_is_counted_for_a_search_that_stays_and_for_the_longest(tmp_path_factory):
    def staying(trial):
        config = trial.config
        return (config.model.learning_rate != 3e-5) + (config.train.amount != 1)

    def straying(trial):
        return trial.config.train.amount - 1e4 * trial.config.model.learning_rate

    sweep, folders = select(), map(tmp_path_factory.mktemp, "ab")
    trials = (play(sweep, SweepFolder(next(folders)), loss) for loss in (staying, straying))
    counts = tuple(len(settings(each, "chosen", 0)) for each in trials)
    searcher = ArmSearch(sweep, sweep.config.search, "chosen", {}).searcher
    assert counts == searcher.counts() == (5, 8)


def test_nothing_follows_where_all_fails_and_the_searched_seed_cannot_change(tmp_path):
    trials = play(select(), folder := SweepFolder(tmp_path), lambda trial: None)
    assert {each.config.seed for each in trials} == {0}
    with pytest.raises(UserError, match="search"):
        play(select("seeds=1,2,3"), folder)
    with pytest.raises(UserError, match=r"data\.seed"):
        select("data.seed=1")

"""The one-standard-error rule, against errors worked by hand."""

import pytest

from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.sweeps import Sweep
from tests.report.synthetic import AUDIT, SweepBuilder

WALK = {"method": "walk", "space": {"k": [1, 2, 3]}, "seed": 0}


def run(loss, spread=0.0, added=0):
    """Four conversations at ± `spread`: their mean has a standard error of `spread` / √3."""
    lines = [{"dialogue": n, "nats": loss + spread * (-1) ** n, "tokens": 1} for n in range(4)]
    inputs = {"audit": AUDIT | {"chosen": [0] * added}}
    return {"loss": loss, "held_out": lines, "inputs": inputs, "rounds": 1}


def chosen(path, search, settings):
    sweep = SweepBuilder(path, search=search)
    for k, runs in settings.items():
        sweep.add("arm", runs, search={"k": k})
    (group,) = Sweep(SweepFolder(path)).groups
    return group.chosen.entries[0].sampled["k"]


@pytest.mark.parametrize(("gain", "winner"), [(0.05, 2), (0.06, 3)])  # the error is 0.0577
def test_on_one_seed_the_start_stays_within_the_conversations_error(tmp_path, gain, winner):
    settings = {2: [run(3)], 3: [run(3 - gain, 0.1)], 1: [run(3.001)]}
    assert chosen(tmp_path, WALK, settings) == winner


@pytest.mark.parametrize("space", [[1, 2], {"low": 1, "high": 2}])
@pytest.mark.parametrize(("gain", "winner"), [(0.09, 1), (0.11, 2)])  # the error is 0.1
def test_over_seeds_the_first_or_lowest_value_wins_within_theirs(tmp_path, space, gain, winner):
    settings = {2: [3.1 - gain, 2.9 - gain], 1: [3.0, 3.0]}
    assert chosen(tmp_path, {"method": "random", "space": {"k": space}}, settings) == winner


def test_fewer_added_conversations_are_simpler_than_the_start(tmp_path):
    settings = {2: [run(3, 0.1, added=20)], 1: [run(3.01, added=10)]}
    assert chosen(tmp_path, WALK, settings) == 1


def test_a_setting_that_ran_on_the_other_seeds_stays_chosen(tmp_path):
    assert chosen(tmp_path, WALK, {2: [run(3)], 3: [run(2.99, 0.1)] * 3}) == 3

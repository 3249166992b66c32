"""Trials that take over another's training, against the same trials run apart."""

import pytest

from ray_amcl import Responder, Trainer, prepare, sweep
from ray_amcl.api.finished import evaluate_run
from ray_amcl.api.local import train_here
from ray_amcl.cluster.search import waves
from ray_amcl.cluster.sharing import Share, describe_work, plan_sharing
from ray_amcl.config.sweep import load_sweep
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.store.checkpoints import load
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.run import TrainingLoop
from tests.tiny import STAND_IN, TINY, numbers

LATE = {"attributes": ["length", "specificity"], "duration": 4, "begin": 0.6, "reward": "loss"}
ARMS = {
    "fixed": LATE | {"policy": "fixed", "mixture": [1, 3], "draw": "least_seen"},
    "none": {"policy": "none"},
    "none_again": {"policy": "none", "reward": "loss", "cap": 0.5},
    "bandit": LATE | {"policy": "bandit", "decide_every": 2, "begin": 0.4},
    "reinforce": LATE | {"policy": "reinforce"},
    "reinforce_again": LATE | {"policy": "reinforce", "mixture": [1, 2]},
    "fixed_again": LATE
    | {"policy": "fixed", "mixture": [1, 3], "draw": "least_seen", "reward": "gain"},
    "early": LATE | {"policy": "random", "begin": 0.1},
}


def trials_of(*source):
    return next(waves(load_sweep(*source), None))


def train(trial, folder, *sharing, **options):
    """Gives the steps that it reported."""
    prepared, run = prepare(trial.config), RunFolder(folder / trial.name)
    run.path.mkdir(parents=True)
    inputs, trainer = prepared.inputs(trial.config), Trainer(trial.config, prepared)
    loop = TrainingLoop(trial.config, inputs, run, trainer, *sharing, **options)
    return [line["step"] for line in loop]


@pytest.mark.parametrize(
    ("without", "length"),
    [("", {"train.steps": 18}), ("none", {"train.epochs": 1})],  # of 137 pairs, 8 a batch
    ids=["from none", "from a late start, in epochs"],
)
def test_shared_trials_give_the_numbers_of_separate_ones(corpus_file, tmp_path, without, length):
    base = {"base": TINY, "data.path": str(corpus_file), "model.dropout": 0.1, **length}
    arms = {arm: {"curriculum": keys} for arm, keys in ARMS.items() if arm.split("_")[0] != without}
    trials = trials_of({"base": base | {"train.select": "loss"}, "arms": arms, "seeds": [0]})
    shares, first = plan_sharing(trials, Preparation().steps), {}
    for trial in sorted(trials, key=lambda each: (each.name in shares, "again" in each.name)):
        share = shares.get(trial.name)
        source = share and (RunFolder(tmp_path / "shared" / share.source), share.step)
        first[trial.arm] = train(trial, tmp_path / "shared", source, [6, 9], is_trial=True)[:1]
        train(trial, tmp_path / "apart")
        assert numbers(tmp_path / "shared" / trial.name) == numbers(tmp_path / "apart" / trial.name)
    expected = {"fixed": [3 if without else 12], "bandit": [9], "reinforce": [12], "early": [3]}
    assert first == {arm: expected.get(arm, [3] if arm == "none" else []) for arm in arms}


def test_a_grid_over_a_curriculum_key_trains_each_baseline_once():
    trials = trials_of("demo", ["grid.curriculum.cap=0.5,0.8,1"])
    shares = plan_sharing(trials)
    assert shares["none-cap=1-seed2"] == Share("none-cap=0.5-seed2", None)
    assert describe_work(trials, shares).startswith("Training 12 trial(s). 6 more equal")


def test_only_like_data_and_like_schedules_are_shared():
    shares = plan_sharing(trials_of("recommended"))
    assert len(shares) == 10
    assert shares["recommended-noise=0.4-seed3"] == Share("none-noise=0.4-seed3", 1800)
    assert plan_sharing(trials_of("mix")) == plan_sharing(trials_of("controls")) == {}


def test_seeds_are_added_until_the_verdict_is_settled(corpus_file, tmp_path):
    """Every trial that it could want is there already, so no Ray has to start."""
    base = STAND_IN | {"data.path": str(corpus_file), "train.steps": 3}
    arms = {"plain": {}, "lower": {"model.floor": 0.5}, "same": {}}
    for trial in trials_of({"base": base, "arms": arms, "seeds": list(range(5))}):
        train_here(trial.config, tmp_path / "out" / trial.name)
    (tmp_path / "out/verdict.json").write_text("{}")

    def swept(*names):
        settings = {"base": base, "arms": {name: arms[name] for name in names}}
        return sweep(settings, {"max_seeds": 5}, out=tmp_path / "out")

    first, second = swept("plain", "lower"), swept(*arms)
    assert [each.verdict["arms"]["lower"]["seeds"] for each in (first, second)] == [3, 5]
    losses = second.trials.set_index("trial")["loss"]
    stored = RunFolder(tmp_path / "out/lower-seed4").read("result")["test"]["loss"]
    assert (len(losses), losses["lower-seed4"]) == (15, pytest.approx(stored, rel=1e-12))


@pytest.mark.parametrize("select", ["loss", None])
def test_a_trial_ends_without_its_optimiser_and_can_end_again(corpus_file, tmp_path, select):
    base = {"base": TINY, "data.path": str(corpus_file), "train.select": select, "train.average": 4}
    arms = {"lean": {}, "full": {"train.keep_optimiser": True}}
    trials = trials_of({"base": base | {"curriculum.policy": "none"}, "arms": arms, "seeds": [0]})
    for trial in trials:
        train(trial, tmp_path, is_trial=True)
    lean, full = (RunFolder(tmp_path / trial.name) for trial in trials)
    (kept,), (best, whole) = (sorted(run.checkpoints.iterdir()) for run in (lean, full))
    assert load(whole)["trainer"]["optimisers"]["main"]["state"]
    assert not load(kept)["trainer"]["optimisers"]
    assert kept.stat().st_size < (1.5 if select else 2.5) * best.stat().st_size
    assert evaluate_run(lean.path) == full.read("result")["test"]

    (lean.model / "weights.pt").unlink()
    train_here(trials[0].config, lean.path, lambda *_: pytest.fail("It trained again"))
    assert numbers(lean.path) == numbers(full.path)
    assert Responder(lean.path).reply(["the cat"]) == Responder(full.path).reply(["the cat"])

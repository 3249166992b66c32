"""`train SWEEP`, on sweeps of one real trial."""

import json
import shlex
from pathlib import Path

import pytest

from ray_amcl import load_config
from ray_amcl.api.local import train_here
from ray_amcl.store.checkpoints import read_pairs
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import Entry, Manifest, SweepFolder
from tests.tiny import tiny_config
from tests.training.test_finding_the_amount import selecting  # noqa: F401
from tests.training.test_run import interrupt


def sweep_of(config, name="sweep"):
    trial = train_here(config, Path(name) / "only-seed0")
    entry = Entry(trial.path.name, "only", "only", 0)
    SweepFolder(Path(name)).write(Manifest("only", "loss", "test", [entry]))
    return trial


def printed_commands(text):
    return [shlex.split(line)[1:] for line in text.splitlines() if line.startswith("  ray-amcl")]


def test_the_printed_commands_train_on_the_choice_and_all_the_own(selecting, command):  # noqa: F811
    trial = sweep_of(selecting("model.learning_rate=0.02"), "select")  # a preset's name, too
    train, chat, export = printed_commands(command("report", "select"))
    assert printed_commands(command(*train)) == [chat]
    final, told = RunFolder(Path(train[-1])), command(*export)

    audit, result = final.read("inputs")["audit"], trial.read("result")
    assert audit["dialogues"] == {"train": 100, "validation": 0, "test": 0}
    assert audit["chosen"] == trial.read("inputs")["audit"]["chosen"][: result["added"]]
    assert len(audit["chosen"]) == len(Path("add.jsonl").read_text().splitlines())
    # A pass over 60 own pairs took 10 of the trial's batches, and each added pair came once.
    added = sum(n for line in trial.rounds() for pool, n in line["drawn"].items() if pool != "own")
    passes, seen = (result["selected_step"] - added) // 10, read_pairs(final.path)["seen"]
    assert (seen[:100].min(), seen[100:].min()) == (passes, 1)
    assert seen.sum() < 100 * passes + result["added"] + 6 * (passes + 1)
    assert f"then {passes} pass" in told and "learning rate is 0.02" in told
    assert final.settings()["model"]["learning_rate"] == 0.02
    assert "held out no test pairs" in command("evaluate", final.path, status=2)

    config = load_config(final.config_file)
    interrupt(config, broken := Path("broken"), at=final.rounds()[0]["step"])
    assert train_here(config, broken).read("digests") == final.read("digests")


@pytest.mark.parametrize("change", ["train.amount=0", "curriculum.mixture={own: 1}"])
def test_where_nothing_was_added_it_trains_on_the_own_alone(change, selecting, command):  # noqa: F811
    policy = ["curriculum.policy=fixed"] * ("mixture" in change)
    assert sweep_of(selecting(change, *policy)).read("result")["added"] == 0
    command("train", "sweep", "--out", "final")
    seen = read_pairs(Path("final"))["seen"]
    assert len(seen) == 100 and seen.min() >= 1


def test_a_learnt_policy_gives_way_to_the_shares_that_it_drew(corpus_file, command):
    keys = ["curriculum.attributes=length,specificity", "curriculum.policy=bandit"]
    trial = sweep_of(tiny_config(corpus_file, *keys))
    command("train", "sweep", "--out", "final")
    final, drawn = RunFolder(Path("final")), trial.read("draws")["pools"]
    shares = {name: each["drawn"] / (12 * 8) for name, each in drawn.items()}
    assert final.rounds()[0]["mixture"] == pytest.approx(shares)
    assert final.read("result")["steps"] == trial.read("result")["selected_step"]
    refusal = command("train", "final", "curriculum.policy=bandit", "--out", "other", status=2)
    assert "needs validation pairs" in refusal
    assert "has a seq2seq" in command("export", "final", "--as", "model", "--out", "m", status=2)
    assert "is a sweep" in command("export", "sweep", "--as", "model", "--out", "m", status=2)


def test_splits_that_the_files_name_stay_held_out(write, command):
    for split, count in {"train": 9, "test": 3}.items():
        write(
            f"chats/{split}.jsonl", [[f"{split} ask {n}", f"say {n} {split}"] for n in range(count)]
        )
    config = tiny_config("chats", "curriculum.policy=none", "data.held_out=0", "train.steps=2")
    run = train_here(config, Path("run"))
    assert run.read("inputs")["audit"]["dialogues"] == {"train": 9, "validation": 0, "test": 3}
    assert json.loads(command("evaluate", "run", "--json")) == run.read("result")["test"]
    assert "the test loss is" in command("report", "run")

import errno
import json
import logging
import os
import shutil

import numpy as np
import pytest
import torch
from tensorboardX.proto.event_pb2 import Event

from ray_amcl.api.finished import Responder, evaluate_run
from ray_amcl.api.local import train_here
from ray_amcl.config.metrics import ROUND_METRICS, SAMPLED_METRICS
from ray_amcl.errors import RunError, UserError
from ray_amcl.store.run_folder import RunFolder
from tests.tiny import STAND_IN, numbers, tiny_config, tiny_trainer, write_corpus

WAE = [
    "model.name=exemplar_wae",
    "model.phase_epochs=0.175,0.175",
    "model.dropout=0.1",
    "model.latent_size=4",
]


def interrupt(config, out, at):
    def progress(task, done, total, note):
        if task == "train" and done == at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_here(config, out, progress)


def trained_steps(config, out):
    steps = []
    train_here(config, out, lambda task, done, *_: task == "train" and steps.append(done))
    return steps


def logged_steps(folder):
    """From the event files' own framing: length, checksum, record, checksum."""
    steps = []
    for path in folder.glob("events.out.tfevents.*"):
        content = path.read_bytes()
        while content:
            size = int.from_bytes(content[:8], "little")
            event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
            steps += [event.step for value in event.summary.value if value.tag == "metrics/loss"]
    return steps


@pytest.fixture(scope="module")
def finished(corpus_file, tmp_path_factory):
    return train_here(tiny_config(corpus_file), tmp_path_factory.mktemp("finished"))


def test_the_files_of_a_run(finished):
    rounds, result = finished.rounds(), finished.read("result")
    assert [line["step"] for line in rounds] == logged_steps(finished.path) == [3, 6, 9, 12]
    assert all(sum(line["drawn"].values()) == 3 and len(line["mixture"]) == 5 for line in rounds)
    assert (result["format"], result["steps"]) == (4, 12)
    assert tuple(result["validation"]) == tuple(result["test"]) == tuple(ROUND_METRICS)
    assert (
        len(list(finished.generations("test")))
        == finished.read("inputs")["audit"]["used_pairs"]["test"]
    )
    for path in finished.path.rglob("*.pt"):
        assert torch.load(path, weights_only=True)


def test_each_held_out_line_has_its_conversation_and_its_part_of_the_loss(corpus_file, finished):
    lines, talks = [*finished.generations("test")], corpus_file.read_text().splitlines()
    nats, tokens = (np.array([line[key] for line in lines]) for key in ("nats", "tokens"))
    assert nats.sum() / tokens.sum() == pytest.approx(finished.read("result")["test"]["loss"])
    assert tokens.tolist() == [min(len(line["response"].split()), 7) + 1 for line in lines]
    said = {}
    for line in lines:
        said.setdefault(line["dialogue"], []).append(line["response"])
    assert 1 < len(said) < len(lines)
    for responses in said.values():
        assert any(all(each in talk for each in responses) for talk in talks)


def test_one_seed_gives_the_same_numbers_and_another_does_not(corpus_file, finished, tmp_path):
    torch.rand(5)
    train_here(tiny_config(corpus_file), tmp_path / "same")
    train_here(tiny_config(corpus_file, "seed=1"), tmp_path / "other")
    assert numbers(tmp_path / "same") == numbers(finished.path) != numbers(tmp_path / "other")


@pytest.mark.parametrize(
    "overrides",
    [
        ["model.dropout=0.2", "curriculum.decide_every=1"],
        ["curriculum.policy=bandit", "train.select=dist_2"],
        WAE,
    ],
)
def test_resuming_gives_the_same_numbers(corpus_file, tmp_path, overrides):
    config = tiny_config(corpus_file, "train.steps=18", *overrides)
    train_here(config, tmp_path / "whole")
    interrupt(config, tmp_path / "broken", at=15)
    assert trained_steps(config, tmp_path / "broken") == [15, 18]
    assert numbers(tmp_path / "broken") == numbers(tmp_path / "whole")
    assert logged_steps(tmp_path / "broken") == [3, 6, 9, 12, 15, 18]
    assert trained_steps(config, tmp_path / "broken") == []


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:30_000] + b"\1" * 9999 + b[39_999:]]
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    corpus_file, finished, tmp_path, caplog, damage
):
    config = tiny_config(corpus_file, "train.checkpoint_every=1")
    interrupt(config, tmp_path, at=9)
    newest = tmp_path / "checkpoints" / "step-000000009.pt"
    newest.write_bytes(damage(newest.read_bytes()))
    with caplog.at_level(logging.WARNING):
        assert trained_steps(config, tmp_path) == [9, 12]
    assert "step-000000009.pt is missing, cut off or damaged" in caplog.text
    assert numbers(tmp_path) == numbers(finished.path)


def test_a_full_disk_is_named_and_loses_nothing(corpus_file, finished, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_up(task, done, *_):
        if done == 9:
            monkeypatch.setattr(os, "fsync", full)

    with pytest.raises(RunError, match=r"Cannot write .*: No space left on device"):
        train_here(tiny_config(corpus_file), tmp_path, fill_up)
    monkeypatch.undo()
    assert not list(tmp_path.rglob("*.partial"))
    assert trained_steps(tiny_config(corpus_file), tmp_path) == [9, 12]
    assert numbers(tmp_path) == numbers(finished.path)


@pytest.mark.parametrize(("fault", "cause"), [("diverge", "diverged"), ("memory", "Out of memory")])
def test_a_failure_is_recorded_with_its_cause(corpus_file, tmp_path, fault, cause):
    with pytest.raises(RunError, match=cause):
        train_here(tiny_config(corpus_file, f"model.fault={fault}", base=STAND_IN), tmp_path)
    assert cause in RunFolder(tmp_path).read("failure")["cause"]


def test_patience_stops_and_select_scores_the_best_weights(corpus_file, tmp_path):
    # Twenty epochs over random text: validation loss turns upward long before the end.
    settings = [
        "train.steps=400",
        "train.validate_every=10",
        "model.learning_rate=0.05",
        "train.validation_pairs=999",
    ]
    config = tiny_config(
        corpus_file, *settings, "curriculum.policy=none", "train.patience=2", "train.select=loss"
    )
    folder = train_here(config, tmp_path)
    best, result = (
        min(folder.rounds(), key=lambda line: line["metrics"]["loss"]),
        folder.read("result"),
    )
    assert (result["selected_step"], result["steps"]) == (best["step"], best["step"] + 20)
    assert result["validation"] == best["metrics"]


def test_early_phases_pick_nothing_stop_nothing_and_earn_nothing(corpus_file, tmp_path):
    settings = [
        "train.select=length",
        "train.patience=1",
        "curriculum.reward=loss",
        "train.steps=18",
    ]
    folder = train_here(tiny_config(corpus_file, *WAE, *settings), tmp_path)
    rounds, result = folder.rounds(), folder.read("result")
    assert [line["phase"] for line in rounds[:4]] == [1, 2, 3, 3]
    assert [line["reward"] != 0 for line in rounds[:4]] == [False, False, False, True]
    assert result["selected_step"] >= 9
    assert set(SAMPLED_METRICS) | {"reconstruction"} < set(result["test"])
    assert len(next(folder.generations("test"))["samples"]) == 10


def test_a_learnt_policy_can_be_frozen_or_trained_on(corpus_file, tmp_path):
    def learnt(folder):
        return torch.load(folder / "policy.pt", weights_only=True)["learnt"]["4.bias"]

    first = train_here(tiny_config(corpus_file, "curriculum.reward=loss"), tmp_path / "first")
    start = f"curriculum.policy_from={first.path}"
    frozen = train_here(
        tiny_config(corpus_file, start, "curriculum.frozen=true"), tmp_path / "frozen"
    )
    train_here(tiny_config(corpus_file, start, "curriculum.reward=loss"), tmp_path / "warm")
    assert np.ptp(list(frozen.rounds()[0]["mixture"].values())) > 0
    assert learnt(frozen.path).equal(learnt(first.path))
    assert not learnt(tmp_path / "warm").equal(learnt(first.path))
    with pytest.raises(UserError, match="holds reinforce over"):
        train_here(
            tiny_config(corpus_file, start, "curriculum.attributes=length"), tmp_path / "unlike"
        )


def test_a_folder_in_use_or_of_something_else_is_left_alone(corpus_file, finished, tmp_path):
    before = numbers(finished.path)
    with pytest.raises(
        UserError, match=r"seed \(0 there, 1 here\), train.steps \(12 there, 9 here\)"
    ):
        train_here(tiny_config(corpus_file, "seed=1", "train.steps=9"), finished.path)
    with pytest.raises(UserError, match=r"content of data\.path"):
        train_here(tiny_config(write_corpus(tmp_path / "other.txt", seed=1)), finished.path)
    with finished.lock(), pytest.raises(UserError, match="Another process"):
        train_here(tiny_config(corpus_file), finished.path)
    with pytest.raises(UserError, match="something other than a run"):
        train_here(tiny_config(corpus_file), tmp_path)
    assert numbers(finished.path) == before
    assert (
        trained_steps(tiny_config(shutil.copy(corpus_file, tmp_path / "moved.txt")), finished.path)
        == []
    )


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "result.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="newer ray-amcl"):
        RunFolder(tmp_path).read("result")


def test_evaluating_again_gives_the_runs_result(finished):
    assert evaluate_run(finished.path) == finished.read("result")["test"]
    assert evaluate_run(finished.path, ["decoding.max_words=1"])["length"] == 1
    with pytest.raises(UserError, match=r"model\.hidden was fixed in training"):
        evaluate_run(finished.path, ["model.hidden=3"])


def test_a_moved_run_replies_without_its_corpus_or_cache(tmp_path, monkeypatch):
    corpus = write_corpus(tmp_path / "corpus.txt")
    train_here(
        tiny_config(corpus, "curriculum.policy=none", "train.precision=fp32"), tmp_path / "run"
    )
    corpus.unlink()
    monkeypatch.setenv("RAY_AMCL_CACHE", str(tmp_path / "empty"))
    moved = RunFolder((tmp_path / "run").rename(tmp_path / "moved"))
    lines = list(moved.generations("test"))
    assert Responder(moved.path).reply([line["context"] for line in lines]) == [
        line["reply"] for line in lines
    ]
    assert Responder(moved.path).reply(["entirely unheard-of words"])[0]


def test_the_best_weights_are_those_of_the_checkpoint_that_names_them(corpus_file, tmp_path):
    config = tiny_config(corpus_file, "train.select=length", "decoding.max_words=1")  # never better
    whole = train_here(config, tmp_path / "whole")
    assert whole.read("result")["selected_step"] <= 6
    interrupt(config, tmp_path / "broken", at=9)
    (tmp_path / "broken/checkpoints/best.pt").write_bytes(b"cut off")
    broken = train_here(config, tmp_path / "broken")
    assert numbers(broken.path) == numbers(whole.path)
    assert (
        torch.load(broken.checkpoints / "best.pt")["step"] == whole.read("result")["selected_step"]
    )


def test_the_average_of_the_weights_is_what_is_scored_and_training_ignores_it(corpus_file):
    averaged, plain = tiny_trainer(corpus_file, "train.average=2"), tiny_trainer(corpus_file)
    expected = plain.weights()["output.bias"]
    for step in range(1, 9):
        assert averaged.train(np.ones(1), 1) == plain.train(np.ones(1), 1)
        share = max(1 / 2, 5 / (step + 5))
        expected = (1 - share) * expected + share * plain.weights()["output.bias"]
        scores = averaged.validate().metrics
    torch.testing.assert_close(averaged.weights()["output.bias"], expected)
    plain.load_weights(averaged.weights())
    assert plain.validate().metrics == scores

"""Each example learns, and one that is stopped and started again ends on the same weights."""

import json
from functools import partial

import pytest
import torch
from safetensors.torch import load_file

from examples import hugging_face_trainer, plain_loop
from ray_amcl import CurriculumSampler
from tests.pretrained.networks import write_network


def stop_and_resume(command, monkeypatch, batches):
    step = CurriculumSampler.step

    def interrupted(sampler, *seen):
        if sampler.trained == batches:
            raise KeyboardInterrupt
        step(sampler, *seen)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CurriculumSampler, "step", interrupted)
        command()
    command()


def test_the_plain_loop(dialogues_file, tmp_path, monkeypatch, capsys):
    def train(out):
        words = [dialogues_file, "--out", tmp_path / out, "--steps", 12, "--validate-every", 3]
        plain_loop.main(list(map(str, words)))

    train("straight")
    printed = capsys.readouterr().out
    first, *_, last = map(json.loads, printed.splitlines())
    assert last["step"] == 12 and last["loss"] < first["loss"] - 1

    stop_and_resume(partial(train, "resumed"), monkeypatch, 7)
    assert capsys.readouterr().out == printed


def test_the_hugging_face_trainer(dialogues_file, tmp_path, monkeypatch):
    model = write_network(tmp_path / "model", "llama", attention_dropout=0.1)

    def train(out):
        words = [dialogues_file, "--out", tmp_path / out, "--steps", 6, "--validate-every", 2]
        hugging_face_trainer.main([*map(str, words), "--model", str(model)])
        return tmp_path / out / "checkpoint-6"

    straight = train("straight")
    history = json.loads((straight / "trainer_state.json").read_text())["log_history"]
    losses = [line["eval_loss"] for line in history if "eval_loss" in line]
    assert losses[0] > losses[1] > losses[2]
    scheduler = torch.load(straight / "curriculum.pt", weights_only=True)["scheduler"]
    assert scheduler["status"]["step"] == 12
    assert scheduler["policy"]["rewards"] == [losses[0] - losses[1], losses[1] - losses[2]]

    stop_and_resume(partial(train, "resumed"), monkeypatch, 6)
    weights = (
        load_file(tmp_path / out / "checkpoint-6/model.safetensors")
        for out in ("straight", "resumed")
    )
    torch.testing.assert_close(*weights, rtol=0, atol=0)

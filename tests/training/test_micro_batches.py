"""Epochs, AdamW, and a batch in micro-batches."""

import math

import numpy as np
import pytest
import torch

from ray_amcl import ModelSettings, UserError, load_config, prepare
from ray_amcl.api.local import train_here
from ray_amcl.models.base import DialogueModel, Loss, Setup
from ray_amcl.models.optimiser import Optimiser
from ray_amcl.training.hardware import Hardware
from ray_amcl.training.micro_batches import ALONE, accumulated_step
from tests.tiny import STAND_IN, tiny_config, tiny_trainer

ONLY = np.ones(1)


def test_epochs_are_passes_over_the_training_pairs(corpus_file, tmp_path):
    config = tiny_config(corpus_file, "train.epochs=1.5", base=STAND_IN)
    folder = train_here(config, tmp_path)
    draws, result = folder.read("draws"), folder.read("result")
    assert result["steps"] == math.ceil(1.5 * draws["pairs"] / 8)
    assert (draws["least"][0]["drawn"], draws["most"][0]["drawn"]) == (1, 2)
    assert "untrained" not in result
    assert load_config({"train.epochs": 2}, ["train.steps=5"]).train.steps_over(999) == 5


def test_weight_decay_is_adamws_and_spares_biases():
    ours, theirs = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    settings = ModelSettings(name="m", weight_decay=0.5, learning_rate=0.1, decay=1, clip=1e9)
    optimiser = Optimiser(ours.parameters(), settings, steps=4)
    groups = [{"params": [theirs.weight]}, {"params": [theirs.bias], "weight_decay": 0}]
    adamw = torch.optim.AdamW(groups, 0.1, weight_decay=0.5)
    falling = torch.optim.lr_scheduler.LinearLR(adamw, 1, 0, total_iters=4)
    for step in range(4):
        optimiser(ours(torch.ones(3)).square().sum(), step)
        adamw.zero_grad()
        theirs(torch.ones(3)).square().sum().backward()
        adamw.step()
        falling.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(("name", "clip"), [("seq2seq", 99), ("seq2seq", 0.1), ("transformer", 99)])
def test_uneven_micro_batches_give_the_whole_batchs_loss_and_step(corpus_file, name, clip):
    # SGD, under which a wrong scale of the gradient shows.
    plain = [
        f"model.name={name}",
        "model.optimiser=sgd",
        "model.learning_rate=0.3",
        f"model.clip={clip}",
    ]
    whole, split = (tiny_trainer(corpus_file, *plain, f"train.accumulate={n}") for n in (1, 3))
    expected, found = whole.train(ONLY, 3), split.train(ONLY, 3)
    assert (found.loss, found.margin) == pytest.approx((expected.loss, expected.margin), rel=1e-5)
    torch.testing.assert_close(split.weights(), whole.weights())


def test_micro_batches_add_into_one_gradient(corpus_file):
    trainer, held = tiny_trainer(corpus_file, "train.accumulate=3"), []
    weight = max(trainer.model.parameters(), key=torch.numel)
    weight.register_post_accumulate_grad_hook(lambda each: held.append(each.grad))
    trainer.train(ONLY, 1)
    assert len(held) == 3
    assert len({each.data_ptr() for each in held}) == 1


class Twins(DialogueModel):
    """Autograd gives its two weights one gradient, which is 1 for each token."""

    def __init__(self):
        settings = ModelSettings(name="m", optimiser="sgd", learning_rate=1, clip=9, warm_up=0)
        super().__init__(settings, Setup([], [], steps=9))
        self.a, self.b = (torch.nn.Parameter(torch.zeros(1, 2)) for _ in "ab")

    def training_pairs(self, indices):
        return indices

    def training_loss(self, pairs, step):
        nats = torch.ones(len(pairs), 2) @ (self.a.view(2) + self.b.view(2))
        return Loss(nats, torch.ones(len(pairs)))


def test_two_weights_with_one_gradient_count_each_micro_batch_once():
    model, hardware = Twins(), Hardware.of(load_config({"train.device": "cpu"}).train)
    with hardware.own_randomness():
        accumulated_step(model, np.array_split(np.arange(5), 3), 0, 0, hardware, ALONE)
    assert model.a.tolist() == model.b.tolist() == [[-1, -1]]


@pytest.mark.parametrize("name", ["cvae_co", "seqgan", "dialogwae"])
def test_a_game_takes_as_many_steps_in_micro_batches(corpus_file, name):
    def steps_and_logs(count):
        trainer = tiny_trainer(corpus_file, f"model.name={name}", f"train.accumulate={count}")
        trainer.step = 10  # when SeqGAN's discriminator has joined
        trainer.train(ONLY, 1)
        state = trainer.state_dict()
        steps = {
            k: int(next(iter(o["state"].values()))["step"]) for k, o in state["optimisers"].items()
        }
        return steps, list(state["logs"])

    assert steps_and_logs(2) == steps_and_logs(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("train.accumulate=2", r"train\.accumulate needs a gradient outside `update`"),
        ("train.workers=2", r"train\.workers needs a gradient outside `update`"),
        ("train.accumulate=9", "is 9, more than batch_size"),
        ("train={workers: 2, device: 'cuda:0'}", "workers cannot share cuda:0"),
        ("model={name: hred, weight_decay: 0.1, optimiser: sgd}", "weight_decay is AdamW's"),
    ],
)
def test_what_cannot_work_is_refused_by_name(corpus_file, change, message):
    with pytest.raises(UserError, match=message):
        prepare(tiny_config(corpus_file, change, base=STAND_IN))

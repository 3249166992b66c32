"""`check_model` on models with one fault each."""

from dataclasses import replace

import pytest
import torch

from ray_amcl.api.check_model import Conformance, ConformanceError, check_model
from ray_amcl.errors import UserError
from ray_amcl.models.base import HeldOut, Loss
from ray_amcl.models.noise import Noise
from ray_amcl.models.word.hred import Hred

STEPS, TINY = 30, {"embedding": 16, "hidden": 32, "learning_rate": 0.03}


class Sound(Hred):
    pass


class OneLossABatch(Hred):
    def training_loss(self, pairs, step):
        nats, tokens, *_ = super().training_loss(pairs, step)
        return Loss(nats.sum(), tokens.sum())


class CountsForItself(Hred):
    updates = 0

    def training_loss(self, pairs, step):
        self.updates += 1
        loss = super().training_loss(pairs, step)
        return loss._replace(objective=loss.scalar() / self.updates)


class Deaf(Hred):
    def condition(self, pairs, noise):
        return 0 * super().condition(pairs, noise)


class RepliesOtherwise(Hred):
    def begin(self, pairs, noise):
        return [0 * part for part in super().begin(pairs, noise)]


class Peeks(Hred):
    def condition(self, pairs, noise):
        responses = pairs.context.tail(1).with_values(pairs.response)
        return super().condition(replace(pairs, context=responses), noise)


class LeansOnItsBatch(Hred):
    def condition(self, pairs, noise):
        context = super().condition(pairs, noise)
        return context + 0.1 * context.mean(0)


class DrawsFromTorch(Hred):
    def held_out(self, pairs, noise):
        nats, tokens, _ = super().held_out(pairs, noise)
        return HeldOut(nats + Noise(len(pairs), noise.device).uniform(), tokens)


class ExportsTooLittle(Hred):
    @classmethod
    def reopen(cls, settings, setup, folder):
        model = super().reopen(settings, setup, folder)
        torch.nn.init.zeros_(model.output.weight)
        return model


class Crashes(Hred):
    def reply(self, pairs, decoding, noise):
        raise KeyError("its own error")


def test_a_sound_class_passes():
    check_model(Sound, steps=STEPS, **TINY)


@pytest.mark.parametrize(
    ("model", "check", "fault"),
    [
        (OneLossABatch, "keeps_the_interface", r"`loss` from `training_loss`.*shape \[3\]"),
        (CountsForItself, "resumes", "does not resume bit for bit"),
        (Deaf, "uses_its_context", "does not use its context"),
        (Deaf, "overfits", "does not overfit|gives back only"),
        (RepliesOtherwise, "overfits", "gives back only [01] of 8"),
        (Peeks, "does_not_see_the_response", "sees the response in `held_out`"),
        (LeansOnItsBatch, "ignores_its_neighbours", "depends on a pair's neighbours"),
        (DrawsFromTorch, "ignores_its_neighbours", "draw from `noise`"),
        (ExportsTooLittle, "runs_under_a_policy", "not the same after `export` and `reopen`"),
    ],
)
def test_each_check_finds_its_fault(model, check, fault):
    with pytest.raises(ConformanceError, match=f"{model.__name__} .*({fault})"):
        Conformance(model, STEPS, TINY).run(check)


def test_check_model_goes_on_to_the_last_check():
    with pytest.raises(ConformanceError, match="`reopen`"):
        check_model(ExportsTooLittle, steps=STEPS, **TINY)


def test_a_models_own_error_says_which_check_met_it():
    with pytest.raises(KeyError, match=r"While check_model tested that \S+ keeps the interface"):
        check_model(Crashes, **TINY)


def test_a_class_that_no_config_could_name_is_refused():
    class Local(Hred):
        pass

    with pytest.raises(UserError, match="define it at the top of a module"):
        check_model(Local)


def test_phases_too_long_for_the_checks_are_refused():
    with pytest.raises(UserError, match="Pass it shorter phases"):
        check_model("exemplar_wae", phase_epochs=[10, 10])

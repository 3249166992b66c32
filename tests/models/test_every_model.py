"""What holds for each model that learns from scratch."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import ray_amcl
from ray_amcl.api.check_model import Conformance
from ray_amcl.config.loading import load_config
from ray_amcl.config.models import MODELS
from ray_amcl.config.models.word import WordModelSettings
from ray_amcl.config.run import DecodingConfig
from ray_amcl.errors import UserError
from ray_amcl.models.noise import FixedNoise
from ray_amcl.preparation.preparation import prepare
from ray_amcl.training.trainer import Trainer
from tests.plain.seq2seq import padded_responses
from tests.tiny import tiny_trainer

NAMES = [name for name, each in MODELS.items() if issubclass(each, WordModelSettings)]
# With dropout, since a resumed run has to draw the same masks.
SMALL = {"embedding": 16, "hidden": 32, "learning_rate": 0.02, "dropout": 0.05}


@pytest.fixture(scope="module", params=NAMES)
def checks(request):
    return Conformance(request.param, 60, SMALL)


def noise_for(pairs):
    return FixedNoise(pairs.response, 0, torch.device("cpu"))


@pytest.mark.parametrize("check", Conformance.CHECKS)
def test_it_passes_check_model(checks, check):
    if (checks.name, check) == ("exemplar_wae", "overfits"):
        # By default it is taught to say its exemplars' responses too, and not the gold one alone.
        checks = Conformance(checks.name, 60, SMALL | {"posterior": "choose"})
    checks.run(check)


def test_no_two_weights_share_a_gradient(checks):
    model = checks.evaluator.model.train()
    model.training_loss(checks.pairs, 0).scalar().backward()
    places = [each.grad.data_ptr() for each in model.parameters() if each.grad is not None]
    model.zero_grad()
    assert len(set(places)) == len(places) > 0


@torch.no_grad()
def test_decoding_step_by_step_scores_as_teacher_forcing_does(checks):
    model, pairs = checks.evaluator.model.eval(), checks.mismatched
    inputs, targets = padded_responses(pairs, model.settings.vocabulary, model.settings.max_words)
    state, nats = model.begin(pairs, noise_for(pairs)), 0
    for tokens, gold in zip(inputs.T, targets.T, strict=True):
        logits, state = model.step(tokens, state)
        nats += torch.nn.functional.cross_entropy(logits, gold, reduction="none")
    expected = model.held_out(pairs, noise_for(pairs)).nats
    torch.testing.assert_close(nats, expected, rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_beams_keep_their_own_states(checks):
    model = checks.evaluator.model.eval()
    # Contexts that it never saw, where it hesitates.
    pairs = replace(checks.pairs, context=checks.pairs.context.head(1))

    def replies(pairs, **decoding):
        return model.reply(pairs, DecodingConfig(max_words=8, **decoding), noise_for(pairs))

    assert replies(pairs, method="beam", beams=1) == replies(pairs)
    alone = [replies(pairs.take(np.array([i])), method="beam", beams=3)[0] for i in (2, 4, 6)]
    assert replies(pairs, method="beam", beams=3)[2::2] == alone


@pytest.mark.parametrize("name", NAMES)
def test_every_embedding_can_start_from_the_vectors(corpus_file, name):
    width = tiny_trainer(corpus_file).prepared.vectors.matrix.shape[1]
    trainer = tiny_trainer(
        corpus_file, f"model.name={name}", "model.from_vectors=true", f"model.embedding={width}"
    )
    vectors = torch.tensor(trainer.prepared.vectors.matrix[:5])
    tables = [each for each in trainer.model.modules() if isinstance(each, torch.nn.Embedding)]
    assert min(torch.cosine_similarity(each.weight[3:8], vectors).min() for each in tables) > 0.999


def test_vectors_of_another_width_are_refused(corpus_file):
    with pytest.raises(UserError, match=r"999 wide.*learnt@\w+ are \d+ wide.*data\.vectors"):
        tiny_trainer(corpus_file, "model.from_vectors=true", "model.embedding=999")


@pytest.mark.parametrize("preset", ["demo", "study"])
@pytest.mark.parametrize("name", NAMES)
def test_naming_a_model_on_a_small_preset_is_enough(corpus_file, preset, name):
    changes = {"model.name": name, "curriculum.policy": "none", "train.batch_size": 2}
    config = load_config(preset, changes | {"data.path": str(corpus_file)})
    trainer = Trainer(config, prepare(config))
    trainer.reset(0)
    assert type(trainer.model).Settings is MODELS[name]
    assert 1 < trainer.train(np.ones(1), 1).loss < 5  # 17 equally likely words are 2.8 nats


@pytest.mark.parametrize("name", NAMES)
def test_a_setting_of_another_model_is_refused_by_name(name):
    foreign = {key for each in MODELS.values() for key in each.model_fields}
    for key in sorted(foreign - MODELS[name].model_fields.keys()):
        with pytest.raises(UserError, match=rf"model\.{key} is no setting of {name}, only of \w"):
            load_config({"model": {"name": name, key: 1}})


def test_heads_that_do_not_divide_the_width_are_refused():
    with pytest.raises(UserError, match=r"heads \(5\) must divide hidden \(128\)"):
        load_config("study", ["model.name=transformer", "model.heads=5"])


def test_the_trainer_the_environment_and_the_policies_name_no_model():
    package = Path(ray_amcl.__file__).parent
    any_name = re.compile("|".join(name.replace("_", "_?") for name in MODELS), re.IGNORECASE)
    naming = {
        path.relative_to(package).as_posix()
        for folder in ("training", "preparation", "curriculum")
        for path in (package / folder).rglob("*.py")
        if any_name.search(path.read_text())
    }
    # Cai et al. define the attribute `confidence` by a Seq2Seq, whatever model is trained.
    assert naming == {"preparation/pilot.py"}

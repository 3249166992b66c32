"""The papers' tables, against the sizes that the papers state."""

import numpy as np
import pytest

from ray_amcl.config.models import MODELS
from ray_amcl.config.sweep import load_sweep
from ray_amcl.errors import UserError
from ray_amcl.models.base import model_class
from ray_amcl.words.vectors import LEARNT_SIZE, WordVectors


def arms_of(preset):
    """Each arm's configs, one for each cell of the grid."""
    sweep, arms = load_sweep(preset), {}
    for arm, cell in sweep.groups():
        arms.setdefault(arm, []).append(sweep.trials(arm, cell)[0].config)
    return arms


def test_cai_table_3_trains_each_model_alike_with_and_without_the_curriculum():
    arms = arms_of("cai2020_protocol")
    for plain, taught in zip(arms["none"], arms["curriculum"], strict=True):
        assert plain.curriculum.policy == "none"
        assert plain.model_copy(update={"curriculum": taught.curriculum}) == taught
        protocol = taught.curriculum
        assert (protocol.policy, protocol.decide_every) == ("reinforce", 1)
        assert (protocol.reward, protocol.duration, len(protocol.listed())) == ("ratio", "auto", 5)


def test_cai_table_3_has_the_papers_sizes():
    models = {config.model.name: config.model for config in arms_of("cai2020_protocol")["none"]}
    assert [*models] == ["seq2seq", "cvae", "transformer", "hred", "dialogwae"]
    assert {model.hidden for model in models.values()} == {512}
    assert [models[name].layers for name in ("seq2seq", "cvae", "transformer")] == [2, 2, 6]
    assert (models["cvae"].latent_size, models["transformer"].heads) == (64, 8)


def test_lei_table_1_has_its_eleven_rows_and_the_equations_as_printed():
    arms = {arm: config for arm, (config,) in arms_of("lei2020_protocol").items()}
    assert len({config.model for config in arms.values()}) == 12
    assert [arms[arm].model.posterior for arm in ("exemplar_wae", "as_printed")] == [
        "own",
        "choose",
    ]
    names = {config.model.name for config in arms.values()}
    assert names == MODELS.keys() - {"seq2seq", "cvae", "transformer", "pretrained"}
    sizes = {(c.model.hidden, c.train.batch_size, c.data.history, c.samples) for c in arms.values()}
    assert sizes == {(300, 32, 10, 10)}


@pytest.mark.parametrize(
    ("preset", "width"), [("cai2020_protocol", 300), ("lei2020_protocol", 200)]
)
def test_every_arm_of_a_protocol_starts_from_vectors_of_the_papers_width(preset, width):
    learnt, glove = (WordVectors.named(np.ones((2, n)), "", "") for n in (LEARNT_SIZE, width))
    for model in (config.model for configs in arms_of(preset).values() for config in configs):
        model_class(model).check_settings(model, glove)
        with pytest.raises(UserError, match=f"vectors that are {width} wide"):
            model_class(model).check_settings(model, learnt)

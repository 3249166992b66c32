import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ray_amcl.config.layers import flatten, nest
from ray_amcl.config.loading import load_config
from ray_amcl.config.presets import presets
from ray_amcl.config.sweep import load_sweep
from ray_amcl.errors import UserError


def trials(sweep):
    return [trial for arm, cell in sweep.groups() for trial in sweep.trials(arm, cell)]


def test_layers_apply_in_order(tmp_path):
    (tmp_path / "lower.yaml").write_text("base: study\ntrain: {steps: 5, batch_size: 6}\nseed: 1")
    (tmp_path / "upper.yaml").write_text("base: lower.yaml\ntrain.steps: 7\nseed: 2\ndecoding:\n")
    config = load_config(tmp_path / "upper.yaml", ["seed=3"])
    assert (config.curriculum.policy, config.train.batch_size, config.train.steps, config.seed) == (
        "none",
        6,
        7,
        3,
    )


@pytest.mark.parametrize("name", presets("run"))
def test_a_resolved_preset_loads_as_itself(name):
    config = load_config(name, ["data.sources=heap"] * (name == "select"))
    assert load_config(config.plain()) == config


@pytest.mark.parametrize("name", presets("sweep"))
def test_every_sweep_preset_has_trials_that_differ(name):
    sweep = load_sweep(name, ["data.sources=heap"] * (name == "select"))
    configs = [trial.config for trial in trials(sweep)]
    assert len(set(configs)) == len(configs) > 1


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("model.learning_rate=1e-3", 0.001),
        ("train.steps = 1_000", 1000),
        ("curriculum.duration=40", 40),
        ("curriculum.attributes=length", ["length"]),
        ("curriculum.attributes=length, specificity", ["length", "specificity"]),
        ("curriculum.attributes=[length,specificity]", ["length", "specificity"]),
        ("data.drop_overlap=False", False),
        ("data.responder=no", "no"),
        ("data.responder=007", "007"),
        ("data.path=/a: b #1=c", "/a: b #1=c"),
        ("data.path=-", "-"),
        ("data.sources=hf://datasets/a/b@main/*.parquet", "hf://datasets/a/b@main/*.parquet"),
        ("data.sources.a=zip::https://host/a.zip", "zip::https://host/a.zip"),
        ("train.patience=null", None),
        ("model.name=Transformer", "transformer"),
        ("curriculum.policy=PPO", "ppo"),
        ("curriculum.duration=Auto", "auto"),
        ("train.precision=BF16", "bf16"),
        ("train.device=CUDA:0", "cuda:0"),
        ("train.select=BLEU", "bleu"),
        ("data.format=CSV", "csv"),
        ("data.responder=Bot", "Bot"),
        ("model.name=tests.stand_in:StandInModel", "tests.stand_in:StandInModel"),
    ],
)
def test_values_as_people_type_them(override, value):
    assert flatten(load_config("demo", [override]).plain())[override.split("=")[0].strip()] == value


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.step=3", "Unknown key train.step. Did you mean train.steps?"),
        ("trian.steps=3", "Unknown key trian.steps. Did you mean train.steps?"),
        ("Train.Steps=3", "Did you mean train.steps?"),
        ("steps=3", "Did you mean train.steps?"),
        ("train.learning_rate=1", "Did you mean model.learning_rate or "),
        ("model.hiden=3", "Did you mean model.hidden?"),
        ("model.exemplars=3", "model.exemplars is no setting of seq2seq, only of exemplar_wae"),
        ("model.name=seq2sq", "Did you mean seq2seq?"),
        ("model=hred", "Did you mean model.name=hred?"),
        ("model.name=no.such:Model", "Cannot load the model no.such:Model"),
        ("train=3", "train: this is a section of keys"),
        (
            "train.steps=0",
            "train.steps: input should be greater than or equal to 1, but was given '0'",
        ),
        ("model.learning_rate=nan", "model.learning_rate: input should be a finite number"),
        ("curriculum.duration=soon", "or input should be 'auto'"),
        (
            "curriculum.policy=reinforse",
            "curriculum.policy: unknown policy 'reinforse'. Did you mean reinforce?",
        ),
        ("curriculum.attributes=length,length", "two curricula are called length"),
        (
            "curriculum.curricula=[{atribute: length}]",
            "Did you mean curriculum.curricula.attribute?",
        ),
        ("curriculum.decide_every=21", "cannot exceed train.validate_every"),
        ("train.select=blue", "unknown metric 'blue'"),
        ("train.steps", "Expected KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_config("demo", [override])


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 30}]\n" for i in range(9)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ntrain:\n\tsteps: 3", "line 3"),
        ("seed: 1\nseed: 2", "line 2: seed stands twice"),
        ("- seed", "must hold settings"),
        ("train: {steps: yes}", "train.steps: this is not a switch"),
        ("base: run.yaml", "never ends"),
        ("seed: !!python/object/apply:os.getpid []", "line 1"),
        ("seed: &loop [*loop]", "nests over"),
        pytest.param("seed: " + "[" * 5000, "not readable YAML", id="deep"),
        pytest.param(BOMB, "nests over", id="aliases"),
        pytest.param("#" * 2**21, "too large", id="large"),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(UserError, match=re.escape(message)):
        load_config(tmp_path / "run.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(tmp_path, encoding):
    (tmp_path / "run.yaml").write_bytes("train:\r\n\r\n  steps: 7\r\n".encode(encoding))
    assert load_config(tmp_path / "run.yaml").train.steps == 7


def test_another_model_inherits_only_what_it_has():
    model = load_config("wae_diverse", ["model.name=hred"]).model
    assert (model.name, model.hidden) == ("hred", load_config("wae_diverse").model.hidden)
    with pytest.raises(UserError, match="no setting of hred"):
        load_config("wae_diverse", ["model.name=hred", "model.exemplars=2"])
    with pytest.raises(UserError, match=r"model\.hiden"):
        load_config({"model.hiden": 3}, ["model.name=hred"])


@given(st.dictionaries(st.from_regex(r"[ab]\.[ab]\.[abc]", fullmatch=True), st.integers()))
def test_nesting_and_flattening_undo_each_other(dotted):
    assert flatten(nest(dotted)) == dotted


def test_arms_cross_with_the_grid_and_the_seeds(tmp_path):
    text = (
        "base: study\narms:\n  no:\n  w/o I: {train: {steps: 9}}\ngrid: {model: {hidden: [8, 16]}}"
    )
    (tmp_path / "sweep.yaml").write_text(text)
    found = trials(
        load_sweep(
            tmp_path / "sweep.yaml", ["seeds=[4,5]", "train.batch_size=2", "resources.cpu=2"]
        )
    )
    seen = [(t.arm, t.config.train.steps, t.config.model.hidden, t.config.seed) for t in found]
    assert seen == [
        (*arm, h, s) for arm in (("no", 2400), ("w/o I", 9)) for h in (8, 16) for s in (4, 5)
    ]
    assert {trial.config.train.batch_size for trial in found} == {2}
    assert found[0].name == "no-hidden=8-seed4"
    assert re.fullmatch(r"w_o_i-hidden=8_\w{8}-seed4", found[4].name)


def test_the_command_line_can_add_an_arm_or_a_grid():
    sweep = load_sweep(
        "demo", ["arms.extra.curriculum.policy=ppo", "grid.model.hidden=8,16", "seeds=7"]
    )
    assert [(t.config.curriculum.policy, t.config.model.hidden) for t in trials(sweep)][-2:] == [
        ("ppo", 8),
        ("ppo", 16),
    ]
    assert trials(sweep)[-1].cell == {"model.hidden": 16}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["baseline=nome"], "Did you mean none?"),
        (["metric=dist2"], "Did you mean dist_2?"),
        (["metric=bleu_f1"], "needs decoding.samples above 1"),
        (["seds=[1]"], "Did you mean seeds?"),
        (["seed=1"], "Did you mean seeds?"),
        (["seeds=[1,1]"], "stands twice"),
        (["trian.steps=1"], "Did you mean train.steps?"),
        (["grid.model.hidden=[8]", "model.hidden=4"], "model.hidden is set twice"),
        (["arms.rl.model.hiden=4"], "Did you mean model.hidden? (In the arm rl.)"),
        (["resources.gpu=1.5"], "whole numbers"),
        ([f"grid.key{i}={list(range(100))}" for i in range(9)], "the limit is 10,000"),
    ],
)
def test_a_mistake_in_a_sweep_is_named(overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        trials(load_sweep("demo", overrides))


@pytest.mark.parametrize(
    ("keys", "select"),
    [
        ([], "loss"),
        (["model.name=dialogwae"], "reconstruction"),
        (["model.name=cvae"], "loss"),
        (["train.select=null"], None),
    ],
)
def test_the_best_weights_are_kept_by_the_metric_that_suits_the_model(keys, select):
    assert load_config("demo", keys).train.select == select


def test_a_preset_of_the_other_kind_is_named():
    with pytest.raises(UserError, match="policies is a sweep preset"):
        load_config("policies")
    with pytest.raises(UserError, match="study is a run preset"):
        load_sweep("study")


@pytest.mark.parametrize(
    ("key", "ours"),
    [
        ("lr", "model.learning_rate"),
        ("model.lr", "model.learning_rate"),
        ("curriculum.lr", "curriculum.learning_rate"),
        ("train.max_grad_norm", "model.clip"),
        ("per-device-train-batch-size", "train.batch_size"),
    ],
)
def test_other_libraries_names_lead_to_ours(key, ours):
    with pytest.raises(UserError, match=rf"Did you mean {ours}\?"):
        load_config("study", [f"{key}=1"])


@pytest.mark.parametrize(
    ("source", "keys", "warning"),
    [
        (
            {"base": "study", "curriculum": {"attributes": ["length"], "order": "hard_first"}},
            [],
            "curriculum.attributes and curriculum.order have no effect, since curriculum.policy "
            "is none (from the preset study).",
        ),
        (
            {},
            ["curriculum.mixture=1,2"],
            "curriculum.mixture has no effect, since curriculum.policy is reinforce.",
        ),
        ("recommended", ["curriculum.policy=none"], None),
        ("demo", ["curriculum.reward=loss"], None),
    ],
)
def test_keys_without_effect_are_named(caplog, source, keys, warning):
    load_config(source, keys)
    assert caplog.messages == ([warning] if warning else [])

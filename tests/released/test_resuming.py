"""Which commands go on with settings as format 2 wrote them. Nothing is trained."""

import zipfile
from pathlib import Path

import pytest
import yaml

from ray_amcl.cluster.search import waves
from ray_amcl.config.layers import flatten, merge, nest
from ray_amcl.config.loading import as_layer, build_config, run_layers
from ray_amcl.config.sweep import load_sweep
from ray_amcl.errors import UserError
from ray_amcl.store.manifests import manifest_with, refuse_other_settings
from ray_amcl.store.migrations.settings import former_defaults
from ray_amcl.store.resuming import kept_settings
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import SweepFolder

ARCHIVE = zipfile.Path(Path(__file__).with_name("format-2.zip"))
WRITTEN = yaml.safe_load((ARCHIVE / "unfinished/config.yaml").read_text())
SOURCES = {"data.sources": "/heap", "curriculum.pools": "sources"}


def store(path, keys, sources=None, columns=()):
    """A run of format 2 with these keys. It has started if it found `sources`."""
    model = keys.get("model.name", "seq2seq")
    defaults = {"format": 1, "seed": 0} | former_defaults(model)
    settings = merge(defaults, nest({"model.name": model} | keys))
    path.mkdir(parents=True)
    (path / "config.yaml").write_text(yaml.safe_dump(settings))
    if sources:
        audit = {"sources": dict.fromkeys(sources), "columns": dict.fromkeys(columns)}
        inputs = {"config": settings, "curriculum": {}, "audit": audit}
        RunFolder(path).write("inputs", {"format": 2} | inputs)
    return RunFolder(path)


def resume(run, source, keys):
    layers = [*run_layers(source), as_layer(keys)]
    config = build_config([*layers, kept_settings(layers, run.settings())])
    run.refuse_other_config(config)
    return config


def test_the_frozen_defaults_are_those_that_the_release_wrote():
    frozen, written = flatten(former_defaults("seq2seq")), flatten(WRITTEN)
    given = flatten(yaml.safe_load((ARCHIVE / "run.yaml").read_text()))
    assert written.keys() - frozen.keys() == {"format", "seed", "model.name"}
    assert {key for key in frozen if frozen[key] != written[key]} <= given.keys()


@pytest.mark.parametrize(
    ("keys", "had"),
    [
        ({}, {"train.select": None, "data.copies": "exact", "data.only": None}),
        (SOURCES, {"data.only": ["a", "b"], "curriculum.closing": 0, "data.verbatim": True}),
        ({"data.deduplicate": True}, {"data.deduplicate": "own", "data.blind_replies": True}),
        (SOURCES | {"curriculum.closing": 2}, {"train.select": "loss"}),
        (SOURCES | {"curriculum.closing": 2, "train.select": None}, {"train.select": "loss"}),
        (
            SOURCES | {"curriculum.closing": 2, "model.name": "dialogwae"},
            {"train.select": "loss"},
        ),
        (
            {"model.name": "exemplar_wae"},
            {"model.posterior": "choose", "model.near_copies": True, "model.search": "exact"},
        ),
        (
            {"model.name": "pretrained", "model.path": "a/b", "curriculum.confidence": "model"},
            {"model.max_response": 128, "model.max_context": 512, "model.end_token": "template"},
        ),
    ],
)
def test_the_same_command_gets_what_the_run_had_again_and_again(tmp_path, keys, had):
    run = store(tmp_path / "run", keys, ["own", "a", "b"])
    config = resume(run, {}, keys)
    assert {key: flatten(config.plain())[key] for key in had} == had
    run.enrol(config)
    run.write("inputs", {"config": config.plain()})
    assert resume(run, {}, keys) == config


@pytest.mark.parametrize(
    ("was", "now", "named"),
    [
        ({"data.noise": 0.4}, {}, "data.noise"),
        ({}, {"train.select": "auto"}, "train.select"),
        ({"train.select": "loss"}, {"train.select": None}, "train.select"),
        ({}, {"data.copies": "near"}, "data.copies"),
        ({}, {"data.deduplicate": True}, "data.deduplicate"),
        (SOURCES, SOURCES | {"data.only": ["a"]}, "data.only"),
        (SOURCES, SOURCES | {"curriculum.mixture": {"a": 1}}, "curriculum.mixture"),
    ],
)
def test_a_key_that_is_changed_or_dropped_is_refused(tmp_path, was, now, named):
    with pytest.raises(UserError, match=f"different config: {named}"):
        resume(store(tmp_path / "run", was, ["own", "a", "b"]), {}, now)


@pytest.mark.parametrize(
    ("preset", "key", "was", "now"),
    [
        ("pretrained", "curriculum.policy", "reinforce", "none"),
        ("wae_diverse", "model.posterior", "sum", "own"),
    ],
)
def test_a_presets_value_gives_way_and_the_users_does_not(tmp_path, preset, key, was, now):
    keys = flatten(run_layers(preset)[0]) | SOURCES | {key: was}
    if preset == "pretrained":
        keys |= {"train.select": "loss", "curriculum.confidence": "model"}
    run = store(tmp_path / "run", keys)
    assert flatten(resume(run, preset, SOURCES).plain())[key] == was
    with pytest.raises(UserError, match=key):
        resume(run, preset, SOURCES | {key: now})


def test_a_name_that_a_column_shares_keeps_its_meaning(tmp_path):
    keys = {"curriculum.attributes": ["length", "relevance", "fit"]}
    run = store(tmp_path / "run", keys, ["own"], columns=["length", "relevance", "stars"])
    assert {each.name: each.attribute for each in resume(run, {}, keys).curriculum.listed()} == {
        "length": "builtin.length",
        "relevance": "column.relevance",
        "fit": "fit",
    }
    with pytest.raises(UserError, match="different config"):
        resume(run, {}, {"curriculum.attributes": ["column.length", "relevance", "fit"]})


def test_a_retired_name_still_means_the_folder_that_it_made(command, tmp_path):
    folder, sweep = SweepFolder(tmp_path / "out"), load_sweep("exemplars_diverse", ["seeds=0"])
    trials = next(waves(sweep, None))
    for trial in trials:
        keys = flatten(sweep.base[0]) | trial.cell | {"model.posterior": "sum"}
        store(folder.path / trial.name, keys)
    folder.write(manifest_with(trials, sweep, folder))
    words = ["sweep", "exemplars", "seeds=0", "--dry-run", "--out"]
    assert command(*words, "out").count("unfinished") == 5
    assert "model.posterior=sum" in command.notes
    assert "Did you mean exemplars_diverse?" in command(*words, "new", status=2)


def test_what_is_added_to_a_sweep_takes_the_settings_of_its_trials(tmp_path):
    folder, base = SweepFolder(tmp_path), SOURCES | {"model.name": "exemplar_wae"}
    old = load_sweep({"base": base, "arms": {"begun": {}, "waiting": {}}, "seeds": [0]})
    store(tmp_path / "begun-seed0", base, ["own", "a"])
    store(tmp_path / "waiting-seed0", base)
    folder.write(manifest_with(next(waves(old, None)), old, folder))
    added = {
        "same": {},
        "closing": {"curriculum.closing": 1},
        "choosy": {"train.select": "bleu", "model.posterior": "own"},
        "hred": {"model.name": "hred"},
        "elsewhere": {"data.sources": "/other"},
    }
    sweep = load_sweep({"base": base, "arms": old.config.arms | added, "seeds": [0, 1]})
    trials = next(waves(sweep, folder))
    refuse_other_settings(trials, sweep, folder)
    stored = flatten(folder.run("begun-seed0").settings() | {"seed": 1})
    unlike = {
        trial.arm: {k: v for k, v in flatten(trial.config.plain()).items() if stored.get(k, v) != v}
        for trial in trials
        if trial.config.seed == 1
    }
    assert unlike == {"begun": {}, "waiting": {}} | added | {
        "closing": {"curriculum.closing": 1, "train.select": "reconstruction"},
        "elsewhere": {"data.sources": "/other", "data.only": None},
    }

"""A run that set a key which has since become a constant."""

import pytest
import yaml

from ray_amcl import Responder, UserError, load_config
from ray_amcl.api.local import train_here
from ray_amcl.store.formats import read_record, write_record
from ray_amcl.store.migrations.settings import former_defaults, run_settings
from tests.tiny import tiny_config


@pytest.mark.parametrize("name", ["seqgan", "cvae_co", "dialogwae", "exemplar_wae", "transformer"])
def test_an_earlier_models_defaults_are_still_settings(name, caplog):
    stored = run_settings({"data": {}, "model": {"name": name}}, {})
    kept = load_config(stored).plain()["model"]
    assert all(former_defaults(name)["model"].get(key, kept[key]) == kept[key] for key in kept)
    assert "stored run" not in caplog.text


def test_it_replies_as_before_and_says_what_is_fixed(corpus_file, tmp_path, caplog):
    config = tiny_config(corpus_file, "model.name=dialogwae", "curriculum.policy=none")
    run = train_here(config, tmp_path)
    replies = Responder(run.path).sample(["how are you"], 3)
    inputs = read_record(tmp_path / "inputs.json") | {"format": 3}
    inputs["config"]["model"]["temperature"] = 0.7
    write_record(tmp_path / "inputs.json", inputs)
    run.config_file.write_text(yaml.safe_dump(inputs["config"]))
    assert Responder(run.path).sample(["how are you"], 3) == replies
    assert caplog.text.count("model.temperature=0.7, which is now always 0.1") == 1
    with pytest.raises(UserError, match=r"Unknown key model\.temperature"):
        tiny_config(corpus_file, "model.name=dialogwae", "model.temperature=0.7")


def test_a_users_model_keeps_a_key_of_such_a_name():
    stored = {"data": {"copies": "near"}, "model": {"name": "mine:Model", "temperature": 0.7}}
    assert run_settings(stored, {})["model"] == stored["model"]

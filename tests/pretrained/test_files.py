import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from ray_amcl import UserError, load_config
from ray_amcl.models.base import Setup
from ray_amcl.models.pretrained.model import Pretrained
from tests.pretrained.networks import auto_class

OWN_CODE = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}


@pytest.fixture
def folder(network, tmp_path):
    return shutil.copytree(network("llama"), tmp_path / "model")


def settings(path, **more):
    return load_config({"model": {"name": "pretrained", "path": str(path), **more}}).model


def opened(path, **more):
    return Pretrained(settings(path, **more), Setup([], []))


def amend(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_without_the_extra_the_message_has_the_install_command(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UserError, match=r'clone.*pip install "\.\[pretrained\]"'):
        Pretrained.check_settings(settings(folder), None)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("config.json", "has no config.json"),
        ("tokenizer*", "tokeni[sz]er"),
        ("model.safetensors", "has no model.safetensors"),
    ],
)
def test_a_folder_that_lacks_a_part_is_refused_before_training(folder, files, cause):
    for file in folder.glob(files):
        file.unlink()
    with pytest.raises(UserError, match=cause):
        Pretrained.check_settings(settings(folder), None)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "bert"}, "holds a bert, which is neither"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantised"),
        ({"num_hidden_layers": 2}, "lacks 9 of its weights"),
    ],
)
def test_a_model_that_cannot_be_fine_tuned_is_refused(folder, config, cause):
    amend(folder / "config.json", **config)
    with pytest.raises(UserError, match=cause):
        opened(folder)


def test_a_missing_folder_an_adapter_and_cut_off_weights_are_named(folder):
    with pytest.raises(UserError, match="there is no folder"):
        opened(folder / "missing")
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(UserError, match="Cannot open the model in"):
        opened(folder)
    (folder / "adapter_config.json").write_text("{}")
    with pytest.raises(UserError, match="holds an adapter"):
        opened(folder)


def test_a_models_own_code_never_runs(folder, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    (folder / "custom_generate").mkdir()
    for name in ("own.py", "custom_generate/generate.py"):
        (folder / name).write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    amend(folder / "config.json", auto_map=OWN_CODE, attn_implementation="someone/kernel")
    amend(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": [None, "own.Tokeniser"]})
    assert type(opened(folder).network).__module__.startswith("transformers.models.llama")

    amend(folder / "config.json", model_type="own")
    with pytest.raises(UserError, match="never runs a model's code"):
        opened(folder)
    assert not (folder / "ran").exists()


def test_no_kernel_is_fetched(folder, monkeypatch):
    asked = []
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *_, **__: asked.append(1))
    opened(folder)
    assert not asked
    auto_class("llama").from_pretrained(folder)  # left to itself
    assert asked

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    (folder / "config.json").write_text('{"model_type": "rwkv"}')
    with pytest.raises(UserError, match="an RWKV downloads code"):
        opened(folder)


@pytest.mark.parametrize("named_by", ["nothing", "config", "index"])
def test_no_pickle_is_opened(folder, monkeypatch, named_by):
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("A pickle was opened"))
    for name in ("pytorch_model.bin", "adapter_model.bin"):
        (folder / name).write_bytes(b"")
    if named_by == "config":
        amend(folder / "config.json", transformers_weights="adapter_model.bin")
    elif named_by == "index":
        (folder / "model.safetensors").rename(folder / "model-1.safetensors")
        index = {"metadata": {}, "weight_map": {"lm_head.weight": "pytorch_model.bin"}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    else:
        (folder / "model.safetensors").unlink()
    with pytest.raises(UserError, match="safetensors"):
        opened(folder)


def test_half_precision_shards_open_as_fp32(folder):
    original = auto_class("llama").from_pretrained(folder, dtype=torch.bfloat16)
    (folder / "model.safetensors").unlink()
    original.save_pretrained(folder, max_shard_size="30KB")
    assert len(list(folder.glob("*.safetensors"))) > 1
    torch.testing.assert_close(opened(folder).network.state_dict(), original.float().state_dict())


def test_cached_scores_are_tied_to_the_weights(folder):
    before, file = Pretrained.fingerprint(settings(folder)), folder / "model.safetensors"
    save_file({name: each * 2 for name, each in load_file(file).items()}, file)
    assert Pretrained.fingerprint(settings(folder)) != before


def test_a_folder_is_told_from_a_name(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    assert settings("model").path == str(folder.resolve())
    assert settings("./missing").path == str(Path("missing").resolve())
    assert settings("someone/model").path == "someone/model"

import json
import subprocess
import sys

import pytest
import torch

from ray_amcl import UserError, load_config
from ray_amcl.api.finished import evaluate_run
from ray_amcl.api.local import train_here
from ray_amcl.api.whole_model import export_model
from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.config.run import DecodingConfig
from ray_amcl.models.base import Setup
from ray_amcl.models.pretrained import files
from ray_amcl.models.pretrained.model import Pretrained
from tests.cluster.harness import REPO
from tests.pretrained.networks import CHAT_ML, write_network
from tests.pretrained.test_adapters import config_of
from tests.pretrained.test_model import PAIRS, RECORDS, Plain, noise, opened


def in_bf16(folder, **settings):
    settings = PretrainedSettings(name="pretrained", path=str(folder), **settings)
    return Pretrained(settings, Setup([], [], bf16=True)).eval()


def nats_in(plain):
    examples = map(plain.tokens, RECORDS)
    return torch.stack([plain.fit(*each)[0] * len(each[1]) for each in examples])


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("llama", "bfloat16"), ("gpt_neox", "float16"), ("gpt2", "float32"), ("t5", "bfloat16")],
)
@torch.no_grad()
def test_a_base_in_its_own_precision_gives_the_loss_of_fp32_weights(tmp_path, kind, dtype):
    folder = write_network(tmp_path, kind, dtype=dtype)
    lean, whole = in_bf16(folder, lora=2, end_token="template"), in_bf16(folder)
    with torch.autocast("cpu"):
        torch.testing.assert_close(lean.fit(PAIRS).nats, whole.fit(PAIRS).nats)


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_a_base_in_bf16_takes_no_more_memory_than_its_file(tmp_path, kind):
    folder = write_network(tmp_path, kind, dtype="bfloat16", tie_word_embeddings=True)
    model = in_bf16(folder, lora=2)
    held = {each.data_ptr(): each.nbytes for each in model.parameters() if not each.requires_grad}
    assert sum(held.values()) < (folder / "model.safetensors").stat().st_size
    assert {each.dtype for each in model.optimisers["main"].parameters} == {torch.float32}
    with torch.autocast("cpu"):
        nats = model.fit(PAIRS).nats
    nats.sum().backward()
    torch.testing.assert_close(nats, opened(folder, lora=2).fit(PAIRS).nats, atol=0, rtol=0.01)


def test_qlora_has_the_loss_and_gradient_of_its_weights_in_full(network):
    model, plain = (opened(network("llama"), lora=2, load_in_4bit=each) for each in (True, False))
    unrounded, four_bit = plain.fit(PAIRS).nats, files.library("bitsandbytes").functional
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.requires_grad:
                plain.get_parameter(name).copy_(weight.normal_(std=0.1))
            elif "proj" in name:
                assert weight.nbytes * 8 == plain.get_parameter(name).nbytes
                plain.get_parameter(name).copy_(
                    four_bit.dequantize_4bit(weight, weight.quant_state)
                )
        model.fit(PAIRS)  # an evaluation must not spoil the training after it
    found, expected = (each.train().fit(PAIRS).nats for each in (model, plain))
    torch.testing.assert_close(found, expected)
    assert not torch.allclose(found, unrounded)
    (found.sum() + expected.sum()).backward()
    ours, theirs = ([p.grad for p in each.optimisers["main"].parameters] for each in (model, plain))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("kind", ["gpt2", "gpt_neox", "t5", "mamba", "mistral3"])
def test_qlora_takes_other_architectures(network, kind):
    model = in_bf16(network(kind), lora=2, load_in_4bit=True)
    assert any(each.dtype == torch.uint8 for each in model.parameters())
    with torch.autocast("cpu"):
        nats = model.fit(PAIRS).nats
    nats.sum().backward()
    assert all(each.grad is not None for each in model.optimisers["main"].parameters)
    torch.testing.assert_close(
        nats, opened(network(kind), lora=2).fit(PAIRS).nats, atol=0, rtol=0.05
    )


@pytest.mark.parametrize(
    ("kind", "four_bits"), [("llama", True), ("gpt2", True), ("mistral3", False)]
)
def test_a_merged_model_has_the_loss_that_its_run_reported(
    network, corpus_file, tmp_path, kind, four_bits
):
    more = [f"model.load_in_4bit={four_bits}", "train.precision=fp32", "data.history=1"]
    config = config_of(corpus_file, network(kind), *more, "model.end_token=template")
    run = train_here(config, tmp_path / "run")
    result = run.read("result")
    assert result["test"]["loss"] < result["untrained"]["loss"] - 0.05
    assert evaluate_run(run.path) == result["test"]
    export_model(run.path, tmp_path / "whole")
    plain = Plain(tmp_path / "whole", kind)
    for line in run.generations("test"):
        loss = plain.fit(*plain.tokens(line))[0].item()
        assert loss == pytest.approx(line["nats"] / line["tokens"], abs=1e-4)


def test_only_frozen_weights_are_quantised():
    with pytest.raises(UserError, match=r"load_in_4bit needs model\.lora"):
        load_config("pretrained", ["model.load_in_4bit=true"])


@pytest.mark.long
def test_bitsandbytes_fetches_no_kernel_as_it_is_imported():
    program = (
        "import kernels, sys; kernels.get_kernel = lambda *_, **__: sys.exit('fetched'); "
        "from ray_amcl.models.pretrained.files import library; library('peft'); "
        "assert sys.modules['bitsandbytes'] and sys.modules['kernels'] is kernels"
    )
    subprocess.run([sys.executable, "-c", program], cwd=REPO, check=True)


@pytest.mark.parametrize("lora", [None, 2])
def test_text_beside_a_vision_tower_has_the_librarys_loss_and_replies(network, lora):
    plain = Plain(network("mistral3"), "mistral3")
    model = opened(network("mistral3"), lora=lora, end_token="template")
    nats = model.fit(PAIRS).nats
    torch.testing.assert_close(nats, nats_in(plain))
    nats.sum().backward()
    idle = [n for n, each in model.named_parameters() if each.requires_grad and each.grad is None]
    assert not idle if lora else all("vision" in name or "projector" in name for name in idle)
    with torch.no_grad():
        expected = [plain.greedy(record, 3) for record in RECORDS]
        assert model.reply_text(PAIRS, DecodingConfig(max_words=3), noise(PAIRS)) == expected


def test_a_processors_template_is_used_and_its_files_are_kept(corpus_file, tmp_path):
    folder = write_network(tmp_path / "base", "mistral3")
    (folder / "chat_template.jinja").unlink()
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": CHAT_ML}))
    (folder / "preprocessor_config.json").write_text("{}")
    run = train_here(config_of(corpus_file, folder, "train.steps=2"), tmp_path / "run")
    assert (run.model / "chat_template.jinja").read_text() == CHAT_ML
    assert (run.model / "preprocessor_config.json").read_text() == "{}"
    assert evaluate_run(run.path) == run.read("result")["test"]


def test_a_model_whose_tokens_see_the_later_ones_is_refused(tmp_path):
    with pytest.raises(UserError, match="cannot learn from text alone"):
        opened(write_network(tmp_path, "paligemma"))

import re
from types import SimpleNamespace

import pytest
import torch
import transformers

from ray_amcl import UserError, load_config
from ray_amcl.cluster.room import Machine, require_room
from ray_amcl.models.pretrained.sizes import sizes_of
from tests.pretrained.networks import tokeniser, write_network
from tests.pretrained.test_frozen import in_bf16

EIGHT_BILLION = 8_030_261_248  # in Llama 3 8B, whose shape is below


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A folder whose weights are never read."""
    folder = tmp_path_factory.mktemp("large")
    shape = {"vocab_size": 128_256, "intermediate_size": 14_336, "num_key_value_heads": 8}
    transformers.LlamaConfig(**shape, dtype="bfloat16").save_pretrained(folder)
    tokeniser().save_pretrained(folder)
    (folder / "model.safetensors").touch()
    return folder


@pytest.mark.parametrize(
    ("kind", "dtype", "four_bits"),
    [("llama", "bfloat16", True), ("gpt2", "float32", False), ("gpt_neox", "float16", False)],
)
def test_the_sizes_of_the_weights_are_those_of_the_open_model(tmp_path, kind, dtype, four_bits):
    model = in_bf16(write_network(tmp_path, kind, dtype=dtype), lora=3, load_in_4bit=four_bits)
    sizes = sizes_of(model.settings, bf16=True, on_cpu=True)
    held = {each.data_ptr(): each.nbytes for each in model.parameters() if not each.requires_grad}
    assert sizes.frozen == pytest.approx(sum(held.values()), rel=0.005)
    assert sizes.learning == sum(each.numel() for each in model.optimisers["main"].parameters)


@pytest.mark.parametrize(
    ("gigabytes", "named"),
    [(80, "model.lora=16 it"), (24, "lora=16 model.gradient_ch"), (12, "load_in_4bit=true")],
)
def test_what_cannot_fit_is_refused_with_settings_that_do(
    large, tmp_path, caplog, gigabytes, named
):
    gpu = Machine(on_gpu=True, bf16=True, memory=gigabytes * 1e9)
    config = load_config("pretrained", [f"model.path={large}"])
    with pytest.raises(UserError, match=f"needs {16 * EIGHT_BILLION / 1e9:.1f} GB.*{named}") as no:
        require_room([config], gpu, tmp_path)
    advised = re.findall(r"model\.\w+=\w+", str(no.value))
    require_room([load_config("pretrained", [f"model.path={large}", *advised])], gpu, tmp_path)
    assert not caplog.text


def test_what_may_not_fit_gets_a_warning(large, tmp_path, caplog):
    config = load_config("lora", [f"model.path={large}"])
    require_room([config], Machine(True, True, 24e9), tmp_path)
    assert "With model.gradient_checkpointing=true it needs" in caplog.text
    require_room([config] * 2, Machine(True, True, 80e9, at_once=2), tmp_path)
    assert "Raise resources.gpu" in caplog.text
    require_room([config], Machine(True, True, 80e9, host=1e8), tmp_path)
    assert "of the host's memory" in caplog.text


def test_a_dry_run_says_what_a_trial_needs_and_refuses(large, command, corpus_file, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    # A thread that an earlier test's Tuner left behind may ask for `percent`.
    memory, disk = SimpleNamespace(total=1e12, percent=0), SimpleNamespace(free=1e12)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)
    monkeypatch.setattr("shutil.disk_usage", lambda _: disk)
    words = ["sweep", "lora", f"data.path={corpus_file}", f"model.path={large}", "model.lora=16"]
    # Rank 16 on its linear layers is 41,943,040 weights, and a finished trial has them twice.
    assert "336 MB after, so 6 trial(s) leave 2.0 GB" in " ".join(
        command(*words, "--dry-run").split()
    )
    disk.free = 2e9
    assert "of disk" in command(*words, "--dry-run", status=2)
    memory.total = 2e9
    assert "too large even in 4 bits" in " ".join(command(*words, "--dry-run", status=2).split())

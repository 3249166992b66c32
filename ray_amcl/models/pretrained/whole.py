"""A run's `model/` as one whole model, which needs neither `peft` nor its base."""

import shutil
from pathlib import Path

from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.models.pretrained import adapters, files, frozen

OURS = ("words.json", adapters.BASE)


def write_whole(settings: PretrainedSettings, model: Path, out: Path) -> None:
    """Into the empty folder `out`."""
    ignored = shutil.ignore_patterns(*OURS, "adapter_*")
    if settings.lora:
        base = files.locate(*adapters.base_of(model, settings).source, weights=True)
        network = files.open_network(base, dtype="auto")
        if settings.load_in_4bit:  # or it would not be the model that the run scored
            frozen.round_to_four_bits(network)
        adapted = files.library("peft").PeftModel.from_pretrained(
            network, model, torch_device="cpu"
        )
        adapted.merge_and_unload().save_pretrained(out)
    # Last, since the run's generation_config.json says where its replies end.
    shutil.copytree(model, out, ignore=ignored, dirs_exist_ok=True)

"""The memory that a pretrained model takes. Linux only.

`loading` opens the model of `train lora` and scores one pair, which touches every weight.
`train` and `sweep` run that command, with one trial, beside the estimates of `--dry-run`.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.timing import Figures, peak_gb
from ray_amcl import load_config
from ray_amcl.config.run import RunConfig


def loading(config: RunConfig) -> Figures:
    import torch

    from ray_amcl.corpus.corpus import corpus_from_dialogues
    from ray_amcl.models.base import Setup
    from ray_amcl.models.pretrained import files
    from ray_amcl.models.pretrained.model import Pretrained
    from ray_amcl.training.hardware import Hardware

    folder, hardware = files.locate(*config.model.source, weights=True), Hardware.of(config.train)
    pairs = corpus_from_dialogues([{"context": ["Tea?"], "response": "Yes."}], config.data).train
    files.library("peft")
    libraries = peak_gb()
    with hardware.computing(), torch.no_grad():
        model = Pretrained(config.model, Setup([], [], hardware.device, bf16=hardware.bf16))
        model.eval().fit(pairs)
    file = sum(each.stat().st_size for each in folder.glob("model*.safetensors")) / 1e9
    held = {each.data_ptr(): each.nbytes for each in model.parameters()}
    return {
        "file_gb": file,
        "libraries_gb": libraries,
        "peak_gb": peak_gb(),
        "times_the_file": (peak_gb() - libraries) / file,
        "weights_held_gb": sum(held.values()) / 1e9,
    }


def running(name: str, config: RunConfig) -> Figures:
    """Memory is the sum of the peaks of the command's processes, with Ray's own."""
    memory, disk, is_sweep = 0.0, 0, name == "sweep"
    with TemporaryDirectory() as scratch:
        file, out = Path(scratch, "settings.yaml"), Path(scratch, "out")
        plan = {"base": config.plain(), "arms": {"one": {}}, "seeds": [0]}
        file.write_text(json.dumps(plan if is_sweep else config.plain()))
        command = [sys.executable, "-m", "ray_amcl", name, file, "--out", out]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(psutil.Error, OSError, IndexError):  # a file or a process has gone
                    disk = max(disk, _bytes_in(out))
                    family = [process, *process.children(recursive=True)]
                    memory = max(memory, 1e9 * sum(peak_gb(each.pid) for each in family))
                time.sleep(0.5)
        if process.returncode:
            sys.exit(f"`{name}` failed.")
        left = _bytes_in(out / "one-seed0" if is_sweep else out)

    from ray_amcl.cluster.room import Machine
    from ray_amcl.config.sweep import ResourcesConfig

    machine = Machine.for_trials([config], ResourcesConfig(), is_local=True)
    machine = machine if is_sweep else Machine.for_run(config)
    needs = machine.needs(config)
    figures = {
        "memory": (machine.memory_of(config), memory),
        "disk_running": (needs.running, disk),
        "disk_after": (needs.finished, left),
    }
    return {
        f"{name}_{kind}_gb": value / 1e9
        for name, both in figures.items()
        for kind, value in zip(("estimated", "measured"), both, strict=True)
    }


def _bytes_in(folder: Path) -> int:
    return sum(each.stat().st_size for each in folder.rglob("*"))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.memory", description=__doc__)
    parser.add_argument("what", choices=["loading", "train", "sweep"])
    parser.add_argument("changes", nargs="*", help="KEY=VALUE, over the preset `lora`")
    arguments = parser.parse_args()
    measure = loading if arguments.what == "loading" else partial(running, arguments.what)
    for name, value in measure(load_config("lora", arguments.changes)).items():
        print(f"{name:28}{value:.3f}")


if __name__ == "__main__":
    main()

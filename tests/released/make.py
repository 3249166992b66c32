"""Stores what this checkout writes, as `format-N.zip`. Run it once for each new format.

An archive that has been released is never made again: it stands for users' folders. To try this
script, give it another folder to write to.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from ray_amcl import CurriculumSampler, load_config
from ray_amcl.api.local import train_here
from ray_amcl.store.formats import FORMAT, read_record, write_record
from tests.tiny import TINY, write_corpus, write_yaml

CURRICULUM = {
    "policy": "reinforce",
    "duration": 4,
    "begin": 0.25,
    "curricula": [{"attribute": "length"}, {"attribute": "fit", "threshold": 0.3}],
}
RUN = TINY | {"data": {"path": "corpus.txt"}, "curriculum": CURRICULUM}
MIXTURE = TINY | {
    "data": {"path": "corpus.txt", "sources": "sources"},
    "curriculum": {"policy": "bandit", "reward": "agreement", "probe_pairs": 4},
}
AMOUNT = MIXTURE | {
    "selection": {"method": "likeness"},
    "train": {"own_epochs": 2, "batch_size": 8, "checkpoint_every": 1, "threads": 1},
}
SWEEP = {
    "base": "run.yaml",
    "arms": {"none": {"curriculum.policy": "none"}, "rl": {}},
    "seeds": [0],
}
COMMANDS = (
    "sweep sweep.yaml --out sweep",
    "score run.yaml --out scoring",
    "train mixture.yaml --out mixture",
    "train mixture.yaml selection.records=30 --out selected",
    "train amount.yaml --out amount",
)


def stop_late(task, done, total, note):
    if task == "train" and done >= 9:
        raise KeyboardInterrupt


def write_everything():
    write_corpus(Path("corpus.txt"))
    write_yaml(Path("run.yaml"), RUN)
    write_yaml(Path("sweep.yaml"), SWEEP)
    write_yaml(Path("mixture.yaml"), MIXTURE)
    write_yaml(Path("amount.yaml"), AMOUNT)
    Path("sources").mkdir()
    for seed in (1, 2):
        write_corpus(Path(f"sources/other{seed}.txt"), seed=seed)
    for words in COMMANDS:
        subprocess.run([sys.executable, "-m", "ray_amcl", *words.split()], check=True)
    for name in ("run", "mixture", "amount"):
        out = Path(f"unfinished_{name}".removesuffix("_run"))
        with contextlib.suppress(KeyboardInterrupt):
            train_here(load_config(f"{name}.yaml"), out, progress=stop_late)

    scores = {"length": list(range(50)), "fit": [pair / 50 for pair in range(50)]}
    arguments = {"scores": scores, "steps": 12, "batch_size": 4, **CURRICULUM}
    sampler = CurriculumSampler(**arguments)
    for _ in zip(range(5), sampler, strict=False):
        sampler.step(1.0)
    saved = {"arguments": arguments, "state": sampler.state_dict(), "rest": list(sampler)}
    torch.save(saved, "sampler.pt")


def main(folder=Path(__file__).parent):
    archive = Path(folder).absolute() / f"format-{FORMAT}"
    if archive.with_suffix(".zip").exists():
        sys.exit(f"{archive.name}.zip exists.")
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        write_everything()
        # Pages are made again from the rest, and events are named for the host.
        for pattern in ("*.html", "*.svg", "events.*", ".lock", "**/tables/*"):
            for path in list(Path().rglob(pattern)):
                path.unlink()
        for path in Path().rglob("config.yaml"):
            path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))
        for path in [*Path().rglob("inputs.json"), Path("scoring/scoring.json")]:
            relative = json.dumps(read_record(path)).replace(f"{Path.cwd()}/", "")
            write_record(path, json.loads(relative))
        shutil.make_archive(str(archive), "zip")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Runs `train` or `sweep` on a file with two workers, and may kill one at step 9."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from ray_amcl import load_config
from ray_amcl.api.local import train_here
from ray_amcl.cluster.sweep import run_sweep
from ray_amcl.config.sweep import load_sweep


def workers():
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "TrainerActor" in " ".join(process.cmdline()):
                yield process


def main(command, file, out, kill):
    steps, addresses = [], set()

    def watch(task, step, total, note):
        if note.startswith("loss"):
            steps.append(step)
            if steps[-1] == 9 and not addresses:
                both = _, second = list(workers())
                addresses.update(c.laddr.ip for each in both for c in each.net_connections())
                if kill == "kill":
                    second.kill()

    if command == "train":
        train_here(load_config(file), Path(out, "base-seed0"), watch)
    else:
        run_sweep(load_sweep({"base": file, "seeds": [0]}), Path(out), progress=watch)
    Path(out, "found.json").write_text(json.dumps({"steps": steps, "addresses": list(addresses)}))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Whole commands: how soon they answer, and what a sweep costs beyond its training."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import psutil

from benchmarks.timing import Figures, alternate

COMMAND = [sys.executable, "-m", "ray_amcl"]
TRIALS, SETTLED = 200, 40


def start(corpus: Path) -> Figures:
    mistake = ["train", "train.step=1", "--out", "never-written"]
    sides = {
        f"{name}_seconds": partial(subprocess.run, [*COMMAND, *words], capture_output=True)
        for name, words in {"help": ["--help"], "config_error": mistake}.items()
    }
    return alternate(sides, 5)


def trials(corpus: Path) -> Figures:
    """A model that costs nothing, one trial at a time on each CPU."""
    from tests.tiny import STAND_IN, write_corpus, write_yaml

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        base = STAND_IN | {"data.path": str(write_corpus(folder / "corpus.txt"))}
        sweep = write_yaml(folder / "sweep.yaml", {"base": base, "seeds": list(range(TRIALS))})
        with (folder / "log").open("w") as log:
            words = ["sweep", sweep, "--out", folder / "out"]
            driver = psutil.Popen([*COMMAND, *words], stdout=log, stderr=log)
        readings = []
        for count in (SETTLED, TRIALS):
            while len(list(folder.glob("out/*/result.json"))) < count and driver.poll() is None:
                time.sleep(0.2)
            readings.append((time.perf_counter(), driver.memory_info().rss / 1e6))
        if driver.wait():
            raise RuntimeError((folder / "log").read_text())
    (began, before), (ended, after) = readings
    return {
        "trial_overhead_seconds": (ended - began) / (TRIALS - SETTLED),
        f"driver_mb_at_{SETTLED}_trials": before,
        f"driver_mb_at_{TRIALS}_trials": after,
    }


def sharing(corpus: Path) -> Figures:
    """One seed and one cell of `sweep recommended`, against the same with nothing shared."""
    words = ["sweep", "recommended", f"data.path={corpus}", "seeds=0", "grid.data.noise=0"]
    with TemporaryDirectory() as scratch:
        _cpu_seconds([*words, "train.steps=4", "--out", f"{scratch}/cache"])  # fills it for both
        shared, apart = (
            _cpu_seconds([*words, f"share={share}", "--out", f"{scratch}/{share}"])
            for share in (True, False)
        )
        ours, theirs = (
            [json.loads(path.read_text())["test"] for path in sorted(each.glob("*/result.json"))]
            for each in (Path(scratch, "True"), Path(scratch, "False"))
        )
    return {"sweep_cost": shared / apart, "shared_scores_are_equal": bool(ours) and ours == theirs}


def _cpu_seconds(words: list[str]) -> float:
    """Of the command and every process that it starts, each as last seen."""
    with TemporaryFile("w+") as log:
        driver = psutil.Popen([*COMMAND, *words], stdout=log, stderr=log)
        spent = {}
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for process in [driver, *driver.children(recursive=True)]:
                    spent[process.pid] = sum(process.cpu_times()[:2])
            time.sleep(0.5)
        if driver.returncode:
            log.seek(0)
            raise RuntimeError(f"ray-amcl {' '.join(words)} failed:\n{log.read()}")
    return sum(spent.values())

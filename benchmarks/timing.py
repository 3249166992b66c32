"""Clocks and memory readings."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

Figures = dict[str, Any]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def alternate(sides: Mapping[str, Callable[[], object]], turns: int) -> dict[str, float]:
    """Each side's median seconds. They take turns, so a machine's slow spell slows them all."""
    times = [{name: seconds(side) for name, side in sides.items()} for _ in range(turns)]
    return {name: median(each[name] for each in times) for name in sides}


def peak_gb(pid: int | str = "self") -> float:
    """Of a process's resident memory, so far. Another's can be read only on Linux."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    # Linux's ru_maxrss starts from the parent's.
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def in_new_process(function: Callable[..., Figures], *arguments: Any) -> Figures:
    """So that its memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()

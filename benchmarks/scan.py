"""`select` on large heaps: its speed beside DSIR's package, and how it grows and scales."""

import json
import os
import re
import string
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks import chat_pool
from benchmarks.timing import Figures, seconds

SMALL, MEDIUM, LARGE = 100, 300, 3000  # MB
TARGET = "tutor"
POLL = 2  # seconds between looks at the memory, each of which takes a twentieth of a core-second
LETTERS = np.frombuffer(string.ascii_lowercase.encode(), np.uint8)


def scan_peer(corpus: Path) -> Figures:
    """`corpus` is DailyDialog's folder, beside which the chat corpora lie."""
    with TemporaryDirectory(prefix="ray-amcl-") as name:
        chat_pool.make(corpus.parent, TARGET, folder := Path(name))
        heap = _grown(folder, SMALL)
        ours, theirs = _select(heap, 1)[0], seconds(lambda: _dsir(heap))
        longer, memory = _select(_grown(folder, MEDIUM), 1)
    return {
        "scan_speedup": theirs / ours,
        "scan_mb_per_s": SMALL / ours,
        "scan_dsir_mb_per_s": SMALL / theirs,
        "scan_medium_mb_per_s": MEDIUM / longer,
        "scan_medium_gb": memory,
    }


def scan(corpus: Path) -> Figures:
    """Two separate commands at once show the most that this machine's second core can add."""
    with TemporaryDirectory(prefix="ray-amcl-") as name, ThreadPoolExecutor(2) as pool:
        chat_pool.make(corpus.parent, TARGET, folder := Path(name))
        medium, large = (_grown(folder, size) for size in (MEDIUM, LARGE))
        (medium_s, medium_gb), (large_s, large_gb) = _select(medium, 2), _select(large, 2)
        alone_s, alone_gb = _select(large, 1)
        one, both = _select(medium, 1)[0], max(pool.map(_select, [medium] * 2, [1, 1]))[0]
        parsing = seconds(lambda: _parse(medium)) * LARGE / MEDIUM
    return {
        "scan_large_mb_per_s": LARGE / alone_s,
        "scan_parsing_share": parsing / alone_s,
        "scan_memory_10x": large_gb / medium_gb,
        "scan_large_gb": large_gb,
        "scan_large_alone_gb": alone_gb,
        "scan_growth_10x": large_s / medium_s,
        "scan_scaling": alone_s / large_s,
        "scan_scaling_ceiling": 2 * one / both,
    }


def _grown(folder: Path, megabytes: int) -> Path:
    """One file of the heap, and then of it again and again, each time under another cipher.

    So no record is a near-copy of another, and all have the shapes and lengths of real ones.
    """
    heap = b"".join(path.read_bytes() for path in sorted(folder.glob("sources/*")))
    codes, is_said = np.frombuffer(heap, np.uint8), np.zeros(len(heap), bool)
    for text in re.finditer(rb'"content": "((?:[^"\\]++|\\.)*+)"', heap):
        is_said[text.start(1) : text.end(1)] = True
    for escape in re.finditer(rb"\\u....|\\.", heap):
        is_said[escape.start() : escape.end()] = False
    cipher, rng = np.arange(256, dtype=np.uint8), np.random.default_rng(0)
    with (path := folder / f"{megabytes}.jsonl").open("wb") as file:
        while (left := megabytes * 10**6 - file.tell()) > 0:
            more = np.where(is_said, cipher[codes], codes).tobytes()
            file.write(more[: more.find(b"\n", left) + 1 or None])
            cipher[LETTERS] = rng.permutation(LETTERS)
    return path


def _select(heap: Path, workers: int) -> tuple[float, float]:
    """The whole command's seconds from an empty cache, and its processes' peak memory in GB."""
    with TemporaryDirectory(prefix="ray-amcl-") as scratch:
        words = [heap.with_name("own.jsonl"), f"data.sources={heap}", "--workers", str(workers)]
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, "-m", "ray_amcl", "select", *words, "--out", f"{scratch}/a.jsonl"],
            env=os.environ | {"RAY_AMCL_CACHE": scratch},
            stdout=subprocess.DEVNULL,
        )
        while process.poll() is None:
            with suppress(psutil.Error):  # one has just ended
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(map(_memory, family)))
            with suppress(psutil.TimeoutExpired):
                process.wait(POLL)
        if not Path(scratch, "a.jsonl").exists():
            raise RuntimeError("select failed")
        return time.perf_counter() - began, peak / 1e9


def _memory(process: psutil.Process) -> int:
    """Pages that processes share count once, where the system tells."""
    found = process.memory_full_info()
    return int(getattr(found, "pss", found.uss))


def _parse(heap: Path) -> None:
    with heap.open("rb") as file:
        for line in file:
            json.loads(line)


def _dsir(heap: Path) -> None:
    """As its README runs it, in one process."""
    from data_selection import HashedNgramDSIR

    def text(record: dict) -> str:
        return " ".join(each.get("content") or "" for each in record["messages"])

    with TemporaryDirectory(prefix="ray-amcl-") as name:
        dsir = HashedNgramDSIR(
            [str(heap)],
            [str(heap.with_name("own.jsonl"))],
            f"{name}/work",
            raw_parse_example_fn=text,
            target_parse_example_fn=text,
            num_proc=1,
        )
        dsir.fit_importance_estimator(num_tokens_to_fit="auto")
        dsir.compute_importance_weights()
        dsir.resample(f"{name}/chosen", num_to_sample=300, cache_dir=f"{name}/cache")

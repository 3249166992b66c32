"""Switches off each part of `select` in turn, on both benchmarks in small and on spoilt heaps."""

import argparse
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.finding import Row, write_csv
from benchmarks.held import HeldHeap
from benchmarks.spoilt import HIDDEN, Case, cases
from ray_amcl.config.selection import SelectionConfig
from ray_amcl.reading.texts import text_of
from ray_amcl.selection.choice import choose
from ray_amcl.selection.duplicates import originals
from ray_amcl.words.terms import COLUMNS


def _zeros(at: int, kind: type = bool) -> Callable[..., np.ndarray]:
    """A stand-in that gives a zero for each item of its argument `at`."""
    return lambda *arguments: np.zeros(len(arguments[at]), kind)


def _one_cluster(own: Any, sample: Any) -> np.ndarray:
    return np.zeros(own.shape[0], int)


# What replaces which names of `ray_amcl.selection`.
SMALL = {"choice.SAMPLE": 600, "choice.MARGIN": 400}  # in proportion to these heaps
PARTS: dict[str, dict[str, Any]] = {
    "none": {},
    "subject": {"likeness._rocchio": lambda rows, _: (np.zeros(COLUMNS), np.zeros(rows.shape[0]))},
    "hard_examples": {"likeness.BEST": 1, "likeness.SPREAD": 0},
    "self_training": {"likeness.ROUNDS": 0},
    "copied_examples": {"likeness.COPY": 2},
    "gap": {"likeness.GAP": 10**9},
    "clusters": {"likeness.clusters_of": _one_cluster, "neighbours.clusters_of": _one_cluster},
    "taking_turns": {"shortlist.Shortlist._in_turns": lambda self, order, *_: order},
    "turn_marks": {"features.Features._marked": lambda self, c: self.words([*map(text_of, c)])},
    "scraps": {"features.SCRAP": 1},
    "longest": {"features.LONGEST": 1000},
    "templates": {"features.templates_of": lambda *_: {}},
    "wrappers": {"templates._wrappers": lambda *_: {}},
    "labels": {"templates.MOST": 2, "templates.BIGRAM_SHARE": 2},
    "duplicates": {"shortlist.originals": lambda own, others, _: np.arange(len(others))},
    "junk": {"shortlist.junk": lambda *_: {}},
    "truncation": {"shortlist.truncated": _zeros(1)},
    "mismatches": {"shortlist.mismatched": _zeros(1)},
}
# Every part meets both benchmarks, and a spoilt heap meets the parts that are there for it.
MEANT_FOR = {
    "junk": ("duplicates", "junk", "truncation", "mismatches"),
    "copied": ("duplicates",),
    "wrapped": ("templates", "wrappers", "labels", "gap"),
    "longer": ("longest", "gap"),
    "rare": ("clusters", "taking_turns", "gap"),
    "scraps": ("scraps",),
}


def measure(case: Case, parts: list[str]) -> list[Row]:
    """The first N are as many as the sought source has, or HIDDEN."""
    heap, rows, known = HeldHeap(case.sources), [], {}

    def remembered(own: Any, candidates: Any, features: Any) -> np.ndarray:
        if (key := tuple(map(id, candidates))) not in known:
            known[key] = originals(own, candidates, features)
        return known[key]

    for part in parts:
        with ExitStack() as stack:
            for name, other in (SMALL | {"shortlist.originals": remembered} | PARTS[part]).items():
                stack.enter_context(patch(f"ray_amcl.selection.{name}", other))
            found = choose(case.own, heap, SelectionConfig(), None, 0)
        sources, sought = [each.place.source for each in found.ranked], heap.read[case.sought]
        kept, first = Counter(sources[: found.amount]), sources[: min(sought, HIDDEN)]
        rows.append(
            {
                "without": part,
                "heap": case.kind,
                "n": len(first),
                "among_first_n": first.count(case.sought),
                "found_at_cut": kept[case.sought],
                "junk_at_cut": kept["junk"],
                "kept": found.amount,
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.parts", description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder, as benchmarks.chat_pool reads it")
    parser.add_argument("out", type=Path, help="a CSV file")
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
    arguments = parser.parse_args()
    rows: list[Row] = []
    for case in cases(arguments.corpora):
        meant = "none", *MEANT_FOR.get(case.kind, PARTS)
        rows += (more := measure(case, [e for e in arguments.parts or PARTS if e in meant]))
        print(*(" ".join(map(str, row.values())) for row in more), sep="\n", flush=True)
        write_csv(rows, arguments.out)


if __name__ == "__main__":
    main()

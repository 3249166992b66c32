"""Measures speed and memory on DailyDialog, on one thread. Give it an idle machine."""

import argparse
import json
import os
import pkgutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Figures, in_new_process

PARTS = {
    "small": "benchmarks.training:small",
    "paper": "benchmarks.training:paper",
    "transformer": "benchmarks.training:transformer",
    "wae": "benchmarks.training:wae",
    "allocator": "benchmarks.training:allocator",
    "lora": "benchmarks.pretrained:lora",
    "metrics": "benchmarks.text:metrics",
    "bm25": "benchmarks.text:bm25",
    "relevance": "benchmarks.relevance:measure",
    "prepare": "benchmarks.text:prepare",
    "rounds": "benchmarks.rounds:rounds",
    "trials": "benchmarks.commands:trials",
    "sharing": "benchmarks.commands:sharing",
    "seeds": "benchmarks.seeds:seeds",
    "scan": "benchmarks.scan:scan",
    "scan_peer": "benchmarks.scan:scan_peer",
    "start": "benchmarks.commands:start",
}
SHARED = Path(os.environ.get("RAY_AMCL_SHARED", Path(__file__).parents[2] / "shared"))


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--corpus",
        type=Path,
        default=SHARED / "corpora" / "dailydialog",
        help="DailyDialog's folder; by default $RAY_AMCL_SHARED/corpora/dailydialog",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no part is called {', '.join(unknown)}")
    if not arguments.corpus.is_dir():
        parser.error(f"{arguments.corpus} is not a folder: give DailyDialog's with --corpus")

    figures: Figures = {}
    with TemporaryDirectory(prefix="ray-amcl-") as cache:
        os.environ.update(OMP_NUM_THREADS="1", RAY_AMCL_CACHE=cache)
        for part in arguments.parts or PARTS:
            print(f"Measuring {part}", file=sys.stderr)
            found = in_new_process(pkgutil.resolve_name(PARTS[part]), arguments.corpus.resolve())
            for key, value in found.items():
                text = f"{value:,.3f}" if isinstance(value, float) else value
                print(f"  {key:34}{text}", file=sys.stderr if arguments.json else sys.stdout)
            figures |= found
    if arguments.json:
        print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()

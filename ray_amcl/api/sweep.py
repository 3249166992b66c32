"""A sweep, from its settings to its verdict: all that `ray-amcl sweep` does."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ray_amcl.api.resuming import sweep_plan
from ray_amcl.config.loading import Overrides, Source, require_files
from ray_amcl.config.sweep import SweepPlan, Trial
from ray_amcl.progress import Progress, quiet
from ray_amcl.report.tables import Summary
from ray_amcl.store.formats import read_record
from ray_amcl.store.sweep_folder import SweepFolder

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Swept:
    verdict: dict[str, Any]  # verdict.json
    trials: "DataFrame"  # results.csv
    failures: dict[str, str]  # the cause of each, by the trial's name
    summary: Summary  # what the command prints


def sweep(
    source: Source = "demo",
    changes: Overrides = (),
    *,
    out: str | Path,
    address: str | None = None,
    progress: Progress = quiet,
) -> Swept:
    """Train every arm on every seed into `out`, or go on with the sweep that is there.

    `source` is a preset, a file, a mapping or a sweep's folder. A trial that fails raises nothing.
    """
    folder = SweepFolder(Path(out))
    plan, _ = checked_plan(source, changes, folder, address)
    # Only now, so that a mistake does not wait for torch.
    from ray_amcl.cluster.sweep import run_sweep
    from ray_amcl.report.writing import write_report

    failures = run_sweep(plan, folder.path, address, progress)
    for name, cause in failures.items():
        log.warning("%s failed: %s", name, cause)
    summary = write_report(folder.path)
    verdict = read_record(folder.path / "verdict.json") or {}
    return Swept(verdict, _table(folder.path / "results.csv"), failures, summary)


def checked_plan(
    source: Source, changes: Overrides, folder: SweepFolder | None, address: str | None
) -> tuple[SweepPlan, list[Trial]]:
    """With its first wave of trials. It reads no corpus."""
    plan, trials = sweep_plan(source, changes, folder, address)
    plan.warn_of_unused_keys(trials)
    require_files(trial.config for trial in trials)
    if plan.config.callbacks or plan.config.scheduler:
        from ray_amcl.cluster.named import build_callbacks, build_scheduler

        build_callbacks(plan.config.callbacks)
        if plan.config.scheduler:
            build_scheduler(plan.config.scheduler, plan.config.metric)
    return plan, trials


def _table(path: Path) -> "DataFrame":
    from pandas import read_csv

    return read_csv(
        path,
        dtype=dict.fromkeys(["arm", "trial", "cause"], str),
        keep_default_na=False,  # an arm may be called `None`
        na_values=[""],
    )

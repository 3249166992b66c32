"""From a folder to its report.

The modules that draw are imported late: a sweep's results must be stored even if they cannot be.
"""

from pathlib import Path

from ray_amcl.atomic import write_bytes, write_text
from ray_amcl.errors import UserError
from ray_amcl.report.exports import export_tables
from ray_amcl.report.score_tables import main_metrics, results_csv
from ray_amcl.report.tables import Summary
from ray_amcl.store.formats import write_record
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.scoring_folder import ScoringFolder
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.comparison import compare, measured
from ray_amcl.verdict.record import verdict_record
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.sweeps import Sweep

PAGE = "report.html"
# Figures are nearly all the cost of a trial's page, so a larger sweep's trials go without.
MOST_TRIALS_WITH_FIGURES = 30


def write_report(path: Path) -> Summary:
    """Report on a sweep, a run or a scoring, as far as it has come."""
    if SweepFolder(path).manifest_file.is_file():
        return _report_sweep(Sweep(SweepFolder(path)))
    if (folder := RunFolder(path)).config_file.is_file():
        from ray_amcl.report.run_page import run_page

        folder.settings()  # refuses some other program's config.yaml
        sweep = SweepFolder(path.resolve().parent)
        split = sweep.read().split if sweep.manifest_file.is_file() else ""
        return run_page(Run(folder), split).write(path / PAGE)
    if ScoringFolder(path).settings_file.is_file():
        from ray_amcl.report.scoring_page import scoring_page

        return scoring_page(ScoringFolder(path)).write(path / PAGE)
    if not path.exists():
        raise UserError(f"There is no folder {path}.")
    raise UserError(
        f"{path} is not the folder of a sweep, a run or a scoring: "
        "it has no sweep.json, config.yaml or scoring.json. If one was lost, repeat its command."
    )


def _report_sweep(sweep: Sweep) -> Summary:
    path, comparisons = sweep.folder.path, compare(sweep)
    write_text(path / "results.csv", results_csv(sweep))
    write_record(path / "verdict.json", verdict_record(sweep, comparisons))

    from ray_amcl.report.forest import MOST_ROWS, forest
    from ray_amcl.report.run_page import run_page
    from ray_amcl.report.sweep_page import sweep_page

    page = sweep_page(sweep, comparisons)
    summary = page.write(path / PAGE)
    export_tables(page.tables, path / "tables")
    if 0 < len(rows := measured(comparisons)) <= MOST_ROWS:
        write_bytes(path / "verdict.svg", forest(sweep, rows, main_metrics(sweep.metric)[:3]))
    figures = len(sweep.runs) <= MOST_TRIALS_WITH_FIGURES
    for run in sweep.runs.values():
        if _needs_page(run, sweep):
            run_page(run, sweep.split, figures).write(run.folder.path / PAGE)
    return summary


def _needs_page(run: Run, sweep: Sweep) -> bool:
    """A finished run's files no longer change, so a page made since then is kept, if it links."""
    page = run.folder.path / PAGE
    sources = (run.folder.path / "result.json", sweep.folder.manifest_file)
    if run.state == "finished" and page.exists() and f'"../{PAGE}"'.encode() in page.read_bytes():
        return page.stat().st_mtime_ns <= max(each.stat().st_mtime_ns for each in sources)
    # A folder that holds a page and no config would be refused as not a run's.
    return run.folder.config_file.exists()

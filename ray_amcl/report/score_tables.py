"""Tables of scores: by arm, beside those of random and of true replies, and by trial."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from ray_amcl.config.metrics import SAMPLED_METRICS
from ray_amcl.report.exports import csv_text
from ray_amcl.report.formatting import assignments, heading, score, setting_value, spread
from ray_amcl.report.runs import Run, ranked
from ray_amcl.report.sweeps import Group, Setting, Sweep, gather
from ray_amcl.report.tables import MISSING, Table

# A row's name to the finished runs that it averages.
Rows = Mapping[str, Sequence[Run]]


def main_metrics(declared: str) -> list[str]:
    """The few that fit a terminal, or a row of figures."""
    usual = ["loss", "dist_2", "bleu", "coherence"]
    if declared in SAMPLED_METRICS:
        usual = ["loss", "inter_dist_2", "bleu_f1", "bow_average"]
    return list(dict.fromkeys([declared, *usual]))[:4]


def brief_table(rows: Rows, split: str, declared: str) -> Table:
    own = [name for runs in rows.values() for run in runs for name in run.inputs.get("metrics", ())]
    metrics = list(dict.fromkeys([*main_metrics(declared), *own]))
    return _table(f"Scores on {split}", "brief", rows, split, metrics)


def full_tables(rows: Rows, split: str) -> list[Table]:
    """Cai et al.'s Table 3, Lei et al.'s Table 1, and what the models logged besides."""
    runs = [run for each in rows.values() for run in each]
    compared = ranked(runs)
    logged = list(dict.fromkeys(k for run in runs for k in run.scores(split) if k not in compared))
    of_one_reply = [metric for metric in compared if metric not in SAMPLED_METRICS]
    return [
        _table(f"Scores on {split}", "scores", rows, split, of_one_reply),
        _table(
            f"Scores of several replies a context, on {split}",
            "sampled",
            rows,
            split,
            list(SAMPLED_METRICS),
            "Legacy BLEU follows DialogWAE's recipe, on which even random replies score "
            "high: use it only to set beside published tables.",
        ),
        _table(
            f"What the models logged on {split}",
            "logged",
            rows,
            split,
            logged,
            "These are never ranked. A reconstruction loss, for one, has seen the answer.",
        ),
    ]


def _table(
    title: str, name: str, rows: Rows, split: str, metrics: Sequence[str], note: str = ""
) -> Table:
    scored = {
        label: having
        for label, runs in rows.items()
        if (having := [run for run in runs if run.scores(split).keys() & set(metrics)])
    }
    cells = [
        [label, str(len(runs)), *(spread(each, _values(runs, split, each)) for each in metrics)]
        for label, runs in scored.items()
    ]
    if any(len(runs) > 1 for runs in scored.values()):
        note = f"Mean ± standard deviation over seeds. {note}".strip()
    columns = ["", "Seeds", *map(heading, metrics)]
    return Table(title, columns, cells + _reference_rows(scored, split, metrics), note, name)


def with_published(table: Table, sweep: Sweep) -> Table:
    """A paper's figures under ours, in those of the table's columns that it defines alike."""
    rows = []
    for name, figures in sweep.published.items():
        cells = {heading(metric): score(metric, value) for metric, value in figures.items()}
        if table.rows and cells.keys() & set(table.columns):
            rows.append([f"published: {name}", *(cells.get(c, MISSING) for c in table.columns[1:])])
    return replace(table, rows=table.rows + rows)


def _values(runs: Sequence[Run], split: str, metric: str) -> list[float]:
    return [run.scores(split)[metric] for run in runs if metric in run.scores(split)]


def _reference_rows(rows: Rows, split: str, metrics: Sequence[str]) -> list[list[str]]:
    """Once for each way of scoring among the rows."""
    parts = (split, "tokeniser", "vectors")
    ways = gather(rows, lambda label: [rows[label][0].signature.get(part) for part in parts])
    return [
        [
            f"{kind} replies" + (f", as for {label}" if len(ways) > 1 else ""),
            MISSING,
            *(score(metric, scores.get(metric)) for metric in metrics),
        ]
        for label, *_ in ways
        for kind, scores in rows[label][0].references(split).items()
        if scores.keys() & set(metrics)
    ]


def results_csv(sweep: Sweep) -> str:
    """A row a trial, with scores as the files hold them: fractions, at full precision."""
    keys = list(dict.fromkeys(key for each in sweep.entries for key in each.cell | each.sampled))
    metrics = sweep.metrics
    rows: list[list[Any]] = [["arm", "seed", *keys, *metrics, "state", "trial", "cause"]]
    for entry in sweep.entries:
        run, values = sweep.runs[entry.name], entry.cell | entry.sampled
        rows.append(
            [
                *(entry.arm, entry.seed),
                *(setting_value(values.get(key, "")) for key in keys),
                *(run.scores(sweep.split).get(metric, "") for metric in metrics),
                *(run.state, entry.name, run.cause),
            ]
        )
    return csv_text(rows)


def trials_table(sweep: Sweep) -> Table:
    metrics = main_metrics(sweep.metric)
    rows = [
        [name, run.state, *(score(each, run.scores(sweep.split).get(each)) for each in metrics)]
        for name, run in sweep.runs.items()
    ]
    links = [
        f"{quote(name)}/report.html" if run.folder.config_file.exists() else ""
        for name, run in sweep.runs.items()
    ]
    columns = ["Trial", "State", *map(heading, metrics)]
    return Table(f"Every trial, on {sweep.split}", columns, rows, name="trials", links=links)


def failures_table(sweep: Sweep) -> Table:
    failed = {name: run.cause for name, run in sweep.runs.items() if run.state == "failed"}
    rows = [[", ".join(names), failed[names[0]]] for names in gather(failed, failed.get)]
    return Table("Failed trials", ["Trials", "Cause"], rows, name="failures", prose=True)


def search_table(sweep: Sweep, chosen_only: bool = False) -> Table:
    rows = [
        [
            group.name,
            assignments({key: _short(value) for key, value in setting.entries[0].sampled.items()}),
            score(sweep.metric, setting.validation),
            _standing(group, setting),
        ]
        for group in (sweep.groups if sweep.searched else [])
        for setting in group.settings
        if setting is group.chosen or not chosen_only
    ]
    return Table(
        "Settings that the search " + ("chose" if chosen_only else "tried"),
        ["Arm", "Setting", f"{heading(sweep.metric)} on validation", "Standing"],
        rows,
        "Only the chosen ones are judged. results.csv has their exact values.",
        "search",
    )


def _short(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) else value


def _standing(group: Group, setting: Setting) -> str:
    if setting is group.chosen:
        return "chosen"
    states = {run.state for run in setting.runs}
    return next((each for each in ("pruned", "failed", "unfinished") if each in states), "beaten")

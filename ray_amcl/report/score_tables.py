"""Tables of scores: by arm, beside those of random and of true replies, and by trial."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from ray_amcl.config.metrics import SAMPLED_METRICS
from ray_amcl.report.cells import Cell
from ray_amcl.report.exports import csv_text
from ray_amcl.report.formatting import heading, score, spread
from ray_amcl.report.tables import Table
from ray_amcl.verdict.choosing import Setting
from ray_amcl.verdict.names import assignments, setting_value
from ray_amcl.verdict.runs import Run, ranked
from ray_amcl.verdict.sweeps import Group, Sweep, gather

# A row's name to the finished runs that it averages.
Rows = Mapping[str, Sequence[Run]]
Figures = Mapping[str, dict[str, float]]  # a paper's name to its scores

NO_BLEU = 5e-5  # shown as 0.00%
WHY_NO_BLEU = "It takes four words in a row from the true reply, which a weak model rarely has."
TRUE_BLEU = (
    "The true replies score under 100% BLEU against themselves, since it counts runs of four "
    "words: a shorter reply, articles and punctuation aside, scores about 0 even when it is right."
)
LEGACY = "Legacy scores follow DialogWAE's recipe, on which even random replies score high."
LOGGED = "These are never ranked. A reconstruction loss, for one, has seen the answer."


def main_metrics(declared: str) -> list[str]:
    """The few that fit a terminal, or a row of figures."""
    usual = ["loss", "dist_2", "bleu", "coherence"]
    if declared in SAMPLED_METRICS:
        usual = ["loss", "inter_dist_2", "bleu_f1", "bow_average"]
    return list(dict.fromkeys([declared, *usual]))[:4]


def brief_table(rows: Rows, split: str, declared: str) -> Table:
    metrics = _headline_metrics([run for runs in rows.values() for run in runs], split, declared)
    return _table(rows, split, {}, f"Scores on {split}", "brief", metrics, "")


def _headline_metrics(runs: Sequence[Run], split: str, declared: str) -> list[str]:
    """The main ones and the user's own, less those that no run has."""
    own = [name for run in runs for name in run.inputs.get("metrics", ())]
    had = {declared, *(name for run in runs for name in run.scores(split))}
    return [name for name in dict.fromkeys([*main_metrics(declared), *own]) if name in had]


def full_tables(rows: Rows, split: str, published: Figures | None = None) -> list[Table]:
    """Cai et al.'s Table 3, Lei et al.'s Table 1, and what the models logged besides."""
    runs = [run for each in rows.values() for run in each]
    compared, table = ranked(runs), partial(_table, rows, split, published or {})
    logged = list(dict.fromkeys(k for run in runs for k in run.scores(split) if k not in compared))
    of_one_reply = [metric for metric in compared if metric not in SAMPLED_METRICS]
    silent = all(run.scores(split).get("bleu", 0) < NO_BLEU for run in runs)
    bleu = TRUE_BLEU + f" The model's BLEU is 0. {WHY_NO_BLEU}" * silent
    bleu *= any("bleu" in run.scores(split) for run in runs)
    of_one_reply = [name for name in of_one_reply if any(name in r.scores(split) for r in runs)]
    several = f"Scores of several replies a context, on {split}"
    return [
        table(f"Scores on {split}", "scores", of_one_reply, bleu),
        table(several, "sampled", [*SAMPLED_METRICS], LEGACY),
        table(f"What the models logged on {split}", "logged", logged, LOGGED),
    ]


def _table(
    rows: Rows, split: str, published: Figures, title: str, name: str, metrics: list[str], note: str
) -> Table:
    cells: list[list[Cell]] = []
    scored = {}
    for label, runs in rows.items():
        if having := [run for run in runs if run.scores(split).keys() & set(metrics)]:
            seeds, scored[label] = [run.scores(split) for run in having], having[0]
            means = (spread(m, [each[m] for each in seeds if m in each]) for m in metrics)
            cells.append([label, len(having), *means])
    if any(row[1] != 1 for row in cells):
        note = f"Mean ± standard deviation over seeds. {note}".strip()
    papers = {f"published: {paper}": figures for paper, figures in published.items() if cells}
    for label, scores in (_yardsticks(scored, split) | papers).items():
        if scores.keys() & set(metrics):
            cells.append([label, None, *(score(each, scores.get(each)) for each in metrics)])
    return Table(title, ["", "Seeds", *map(heading, metrics)], cells, note, name)


def _yardsticks(runs: Mapping[str, Run], split: str) -> dict[str, dict[str, float]]:
    """Scores that took no training: once for each untrained model, and each way of scoring."""
    found: list[tuple[str, Any, str, dict[str, float]]] = []  # kind, what it rests on, arm, scores
    for label, run in runs.items():
        way = [run.signature.get(key) for key in (split, "tokeniser", "vectors", "relevance")]
        found += [("untrained", before, label, before)] if (before := run.untrained(split)) else []
        found += [(f"{kind} replies", way, label, s) for kind, s in run.references(split).items()]
    distinct = [alike[0] for alike in gather(found, lambda each: each[:2])]
    kinds = Counter(kind for kind, *_ in distinct)
    return {kind + f", as for {label}" * (kinds[kind] > 1): s for kind, _, label, s in distinct}


def results_csv(sweep: Sweep) -> str:
    """A row a trial, with scores as the files hold them: fractions, at full precision."""
    keys = list(dict.fromkeys(key for each in sweep.entries for key in each.cell | each.sampled))
    metrics = sweep.metrics
    rows: list[list[Any]] = [["arm", "seed", *keys, *metrics, "state", "trial", "cause"]]
    for entry in sweep.entries:
        run, values = sweep.runs[entry.name], entry.cell | entry.sampled
        settings = (setting_value(values.get(key, "")) for key in keys)
        scores = (run.scores(sweep.split).get(metric, "") for metric in metrics)
        rows.append([entry.arm, entry.seed, *settings, *scores, run.state, entry.name, run.cause])
    return csv_text(rows)


def trial_link(run: Run) -> str:
    """From the sweep's page. A trial that has not begun has none."""
    return f"{quote(run.folder.path.name)}/report.html" if run.folder.config_file.exists() else ""


def trials_table(sweep: Sweep) -> Table:
    metrics = _headline_metrics([*sweep.runs.values()], sweep.split, sweep.metric)
    rows, links = [], []
    for name, run in sweep.runs.items():
        rows.append([name, run.state, *(score(m, run.scores(sweep.split).get(m)) for m in metrics)])
        links.append(trial_link(run))
    columns = ["Trial", "State", *map(heading, metrics)]
    return Table(f"Every trial, on {sweep.split}", columns, rows, name="trials", links=links)


def failures_table(sweep: Sweep) -> Table:
    failed = {name: run.cause for name, run in sweep.runs.items() if run.state == "failed"}
    rows = [[", ".join(names), failed[names[0]]] for names in gather(failed, failed.get)]
    return Table("Failed trials", ["Trials", "Cause"], rows, name="failures", prose=True)


def search_table(sweep: Sweep, chosen_only: bool = False) -> Table:
    rows = []
    for group in sweep.groups if sweep.searched else []:
        for setting in (each for each in group.settings if each is group.chosen or not chosen_only):
            drawn = setting.entries[0].sampled.items()
            short = {key: float(f"{v:.3g}") if isinstance(v, float) else v for key, v in drawn}
            merit = score(sweep.metric, setting.validation)
            rows.append([group.name, assignments(short), merit, _standing(group, setting)])
    title = "Settings that the search " + ("chose" if chosen_only else "tried")
    columns = ["Arm", "Setting", f"{heading(sweep.metric)} on validation", "Standing"]
    note = "Only the chosen ones are judged. results.csv has their exact values."
    return Table(title, columns, rows, note, "search")


def _standing(group: Group, setting: Setting) -> str:
    if setting is group.chosen:
        return "chosen"
    states = {run.state for run in setting.runs}
    return next(
        (each for each in ("pruned", "failed", "unfinished") if each in states), "not chosen"
    )

"""The report of a sweep."""

from dataclasses import replace

from ray_amcl.report import findings
from ray_amcl.report.corpus_tables import (
    OVERLAP_KEPT,
    audit_table,
    brief_replies_table,
    draws_table,
    keeps_overlap,
    replies_table,
)
from ray_amcl.report.curves import (
    CURVE_METRICS,
    grid_figures,
    has_choice,
    learning_curves,
    mixtures,
)
from ray_amcl.report.forest import KEY, MOST_ROWS, forest, measured
from ray_amcl.report.formatting import heading
from ray_amcl.report.mixing import advice, pool_tables, sources_table, steered
from ray_amcl.report.page import Figure, Page
from ray_amcl.report.plots import STROKES
from ray_amcl.report.run_page import signature_table
from ray_amcl.report.runs import Run
from ray_amcl.report.score_tables import (
    brief_table,
    failures_table,
    full_tables,
    main_metrics,
    search_table,
    trials_table,
    with_published,
)
from ray_amcl.report.sweeps import Group, Sweep, gather
from ray_amcl.report.tables import Table, filled
from ray_amcl.report.verdict import Comparison

# Bounds on what is drawn or quoted, so that any sweep's page stays quick. Scores are never cut.
MOST_PANELS = 12
MOST_QUOTED = 8


def sweep_page(sweep: Sweep, comparisons: list[Comparison]) -> Page:
    firsts = _first_runs(sweep)
    audits = {
        names[0]: firsts[names[0]].inputs["audit"]
        for names in gather(firsts, lambda name: firsts[name].inputs["audit"])
    }
    alike = gather(firsts, lambda name: firsts[name].signature)
    signatures = {
        "all arms" if len(alike) == 1 else ", ".join(names): firsts[names[0]] for names in alike
    }
    return Page(
        f"Sweep {sweep.folder.path.resolve().name}",
        findings.headline(sweep, comparisons),
        _caveats(sweep, comparisons),
        {
            "Verdict": [
                findings.verdict_table(sweep, comparisons),
                _forests(sweep, comparisons),
                failures_table(sweep),
            ],
            "Scores": [
                *(
                    with_published(t, sweep)
                    for t in full_tables(_finished_runs(sweep), sweep.split)
                ),
                *grid_figures(sweep),
                findings.exploratory_table(sweep, comparisons),
            ],
            "Learning": [*_curves(sweep), findings.speed_table(sweep)],
            "Curricula": [_mixtures(sweep), *(pool_tables(_steered(sweep)) or _draws(firsts))],
            "Replies": [replies_table(_answering_alike(sweep, MOST_QUOTED), sweep.split)],
            "Data": [
                audit_table(audits),
                *map(sources_table, list(audits.values())[:1]),
                signature_table(signatures, sweep.split),
            ],
            "Trials": [search_table(sweep), trials_table(sweep)],
        },
        f"{sweep.note} {advice(_steered(sweep))}".strip(),
    )


def sweep_summary(sweep: Sweep, comparisons: list[Comparison]) -> list[Table]:
    tables = filled(
        findings.verdict_table(sweep, comparisons),
        search_table(sweep, chosen_only=True),
        brief_table(_finished_runs(sweep), sweep.split, sweep.metric),
        *pool_tables(_steered(sweep))[:1],
        failures_table(sweep),
        brief_replies_table(_answering_alike(sweep, 3), sweep.split),
    )
    if tables:
        note = " ".join([tables[0].note, *_caveats(sweep, comparisons)]).strip()
        tables[0] = replace(tables[0], note=note)
    return tables


def _caveats(sweep: Sweep, comparisons: list[Comparison]) -> list[str]:
    kept = any(keeps_overlap(run.inputs["audit"]) for run in _first_runs(sweep).values())
    cuts = [line for run in _first_runs(sweep).values() for line in run.cuts][:1]
    return findings.caveats(sweep, comparisons) + cuts + ([OVERLAP_KEPT] if kept else [])


def _baseline_first(sweep: Sweep) -> list[Group]:
    return sorted(sweep.groups, key=lambda group: group.arm != sweep.baseline)


def _finished_runs(sweep: Sweep) -> dict[str, list[Run]]:
    return {group.name: list(group.finished.values()) for group in _baseline_first(sweep)}


def _steered(sweep: Sweep) -> list[Run]:
    """The runs of the first arm that learnt a mixture of sources."""
    return next(filter(None, map(steered, _finished_runs(sweep).values())), [])


def _first_runs(sweep: Sweep) -> dict[str, Run]:
    """One run to quote from each group."""
    return {name: runs[0] for name, runs in _finished_runs(sweep).items() if runs}


def _answering_alike(sweep: Sweep, most: int) -> dict[str, Run]:
    """Runs whose replies can stand side by side: the baseline's, and the last of the others."""
    runs = _first_runs(sweep)
    same_set = gather(runs, lambda name: runs[name].signature[sweep.split])
    names = same_set[0] if same_set else []
    return {name: runs[name] for name in names[:1] + names[1:][1 - most :]}


def _drawn(group: Group) -> list[Run]:
    """A mean would jump where a seed breaks off, so such seeds are drawn only if all are such."""
    return list(group.finished.values()) or group.runs


def _cut(shown: int, of: int) -> str:
    return f" Only the first {shown} of {of} are drawn." if of > shown else ""


def _forests(sweep: Sweep, comparisons: list[Comparison]) -> Figure:
    rows = measured(comparisons)
    panels = {
        heading(metric): forest(sweep, rows[:MOST_ROWS], [metric])
        for metric in (main_metrics(sweep.metric)[:3] if rows else [])
    }
    title = f"Differences from {findings.baseline_name(sweep)}"
    return Figure(title, panels, KEY + _cut(MOST_ROWS, len(rows)))


def _curves(sweep: Sweep) -> list[Figure]:
    """One figure if the groups are few and were validated alike, or else one for each part."""
    started = [group for group in _baseline_first(sweep) if any(run.rounds for run in group.runs)]
    by_cell = len(started) > len(STROKES) and len(sweep.arms) > 1

    def part(group: Group) -> list[object]:
        signature = next(run for run in group.runs if run.rounds).inputs["signature"]
        return [group.cell if by_cell else None, signature["validation"], signature["vectors"]]

    parts = [
        groups[start : start + len(STROKES)]
        for groups in gather(started, part)
        for start in range(0, len(groups), len(STROKES))
    ]
    metrics = list(dict.fromkeys([sweep.metric, *CURVE_METRICS, "length"]))[:9]
    if len(parts) > 1:
        metrics = [sweep.metric, *main_metrics("loss")[:3]]
    figures = [
        learning_curves({group.name: _drawn(group) for group in groups}, metrics)
        for groups in parts[: MOST_PANELS // 2]
    ]
    if len(parts) > 1:
        figures = [
            replace(each, title=f"{each.title}, part {number} of {len(parts)}")
            for number, each in enumerate(figures, 1)
        ]
        figures[-1] = replace(figures[-1], note=figures[-1].note + _cut(len(figures), len(parts)))
    return figures


def _mixtures(sweep: Sweep) -> Figure:
    groups = [group for group in sweep.groups if has_choice(group.runs)]
    figure = mixtures({group.name: _drawn(group) for group in groups[:MOST_PANELS]})
    return replace(figure, note=figure.note + _cut(MOST_PANELS, len(groups)))


def _draws(firsts: dict[str, Run]) -> list[Table]:
    """Of the last arm that has curricula. Each trial's page has its own."""
    paced = [run for run in firsts.values() if run.inputs["curriculum"]["policy"] != "none"]
    return [draws_table(run, run.folder.path.name, examples=5) for run in paced[-1:]]

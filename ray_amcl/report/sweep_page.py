"""The report of a sweep."""

from dataclasses import replace

from ray_amcl.config.metrics import METRICS
from ray_amcl.report import (
    corpus_tables,
    curves,
    findings,
    forest,
    last_steps,
    mixing,
    opening,
    score_tables,
    taking,
)
from ray_amcl.report.adding import additions
from ray_amcl.report.checks import checks_table
from ray_amcl.report.formatting import counted, heading
from ray_amcl.report.page import Figure, Page
from ray_amcl.report.plots import STROKES
from ray_amcl.report.terms import attribute_terms, attributes_of
from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.comparison import Comparison, measured
from ray_amcl.verdict.recipe import Recipe
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.sweeps import Group, Sweep, gather
from ray_amcl.verdict.taking import offered_to
from ray_amcl.verdict.worth import has_advice

# Bounds on what is drawn or quoted, so that any sweep's page stays quick. Scores are never cut.
MOST_CURVES, MOST_MIXTURES, MOST_QUOTED, MOST_LINKED = 6, 12, 8, 8


def sweep_page(sweep: Sweep, comparisons: list[Comparison]) -> Page:
    split, finished = sweep.split, {g.name: [*g.finished.values()] for g in sweep.baseline_first}
    firsts = {name: runs[0] for name, runs in finished.items() if runs}
    advice = Advice(sweep, comparisons)
    mixer, worths = advice.mixer, advice.sources
    steered = finished[mixer.name] if mixer else []
    shares = mixing.worth_table(worths, mixer.name if mixer else "")
    examples = mixing.examples_table(worths, steered)
    paced = [run for run in firsts.values() if run.has_curricula and not steered]
    choosing = {g.name: _drawn(g) for g in sweep.groups if curves.has_choice(g.runs)}
    learnt = {name: choosing.pop(name) for name in [*choosing] if choosing[name] == steered}
    # Of the arms that found their own amounts, the one that took most, on the first seed.
    finders = [name for name, run in firsts.items() if offered_to(run)]
    finder = max(reversed(finders), key=lambda name: firsts[name].added, default="")
    offered = offered_to(firsts[finder]) if finder else {}
    bands = taking.bands_table(offered, f"“{finder}”, on its first seed,")
    verdict = findings.verdict_table(sweep, comparisons)
    checks = checks_table(comparisons, sweep.baseline_name)
    failures = score_tables.failures_table(sweep)
    chosen = score_tables.search_table(sweep, chosen_only=True)
    scores = score_tables.brief_table(finished, split, sweep.metric)
    replies = corpus_tables.brief_replies_table(_answering_alike(firsts, split, 3), split)
    recipe = last_steps.recipe_of(advice)
    seeds = counted(len({entry.seed for entry in sweep.entries}), "seed")
    return Page(
        f"{sweep.folder.path.resolve().name}: {counted(len(sweep.groups), 'arm')} on {seeds}",
        opening.headline(sweep, comparisons),
        findings.caveats(sweep, comparisons),
        [
            _picture(sweep, comparisons),
            additions(recipe.trial) if recipe else "",
            corpus_tables.replies_table(_answering_alike(firsts, split, MOST_QUOTED), split),
            bands,
            taking.bands_figure(offered),
            curves.mixtures(learnt),
            shares,
            failures,
        ],
        {
            "The verdict in figures": [
                verdict,
                checks,
                findings.exploratory_table(sweep, comparisons),
            ],
            "Scores": [
                *score_tables.full_tables(finished, split, sweep.published),
                *curves.across_the_grid(sweep),
            ],
            "Learning": [*_curves(sweep), findings.speed_table(sweep)],
            "What was drawn": [
                curves.mixtures(dict([*choosing.items()][:MOST_MIXTURES])),
                examples,
                *(corpus_tables.draws_table(run, examples=5) for run in paced[-1:]),
            ],
            "Data": corpus_tables.data_tables(firsts, split),
            "Trials": [score_tables.search_table(sweep), score_tables.trials_table(sweep)],
        },
        [verdict, checks, chosen, bands, scores, shares, failures, replies],
        opening.sweep_facts(sweep, comparisons) | (_on_the_recipe(recipe) if recipe else {}),
        _on_the_sources(advice, mixer) if mixer else "",
        sweep.note,
        terms=attribute_terms(attributes_of(firsts.values())),
        trials=_links(sweep),
        commands=last_steps.after_sweep(sweep.folder.path, recipe) if recipe else {},
    )


def _on_the_recipe(recipe: Recipe) -> dict[str, list[str]]:
    trial = recipe.trial.folder.path.name
    return {
        "Recipe": last_steps.describe_recipe(recipe),
        "Models": [f"Each trial's is in its folder, such as {trial}/model."],
    }


def _on_the_sources(advice: Advice, mixer: Group) -> str:
    sweep, said = advice.sweep, [mixing.advice(advice.sources)]
    if not has_advice((advice.use or mixer).runs):
        said.insert(0, f"If you use “{mixer.name}” instead, this is its advice.")
    if not any(run.settings.get("curriculum.without") for run in sweep.runs.values() if run.inputs):
        said.append(mixing.how_to_test(mixer.first))
    return " ".join(said).strip()


def _links(sweep: Sweep) -> dict[str, dict[str, str]]:
    links = {}
    for group in sweep.baseline_first[:MOST_LINKED]:
        runs = group.chosen.by_seed if group.chosen else {}
        seeds = {f"seed {seed}": score_tables.trial_link(run) for seed, run in runs.items()}
        if begun := {seed: link for seed, link in seeds.items() if link}:
            links[group.name] = begun
    return links


def _answering_alike(runs: dict[str, Run], split: str, most: int) -> dict[str, Run]:
    """Runs whose replies can stand side by side: the baseline's, and the last of the others."""
    names = next(iter(gather(runs, lambda name: runs[name].signature[split])), [])
    return {name: runs[name] for name in names[:1] + names[1:][1 - most :]}


def _drawn(group: Group) -> list[Run]:
    """A mean would jump where a seed breaks off, so such seeds are drawn only if all are such."""
    return list(group.finished.values()) or group.runs


def _picture(sweep: Sweep, comparisons: list[Comparison]) -> Figure:
    rows, most, metric = measured(comparisons), forest.MOST_ROWS, sweep.metric
    panels = {heading(metric): forest.forest(sweep, rows[:most], [metric])} if rows else {}
    cut = f" Only the first {most} of {len(rows)} are drawn." if len(rows) > most else ""
    return Figure(f"Differences from {sweep.baseline_name}", panels, forest.KEY + cut)


def _curves(sweep: Sweep) -> list[Figure]:
    """One figure if the groups are few and were validated alike, or else one for each part."""
    started = [group for group in sweep.baseline_first if any(run.rounds for run in group.runs)]
    by_cell, most = len(started) > len(STROKES) and len(sweep.arms) > 1, len(STROKES)

    def part(group: Group) -> list[object]:
        run = next(run for run in group.runs if run.rounds)
        metrics = (METRICS[name] for name in run.rounds[0]["metrics"] if name in METRICS)
        keys = ["validation", *{"vectors"} & {need for each in metrics for need in each.needs}]
        return [group.cell if by_cell else None, *(run.inputs["signature"][key] for key in keys)]

    parts = [gs[at : at + most] for gs in gather(started, part) for at in range(0, len(gs), most)]
    others = score_tables.main_metrics("loss")[:3] if parts[1:] else curves.CURVE_METRICS
    figures = [
        curves.learning_curves({g.name: _drawn(g) for g in groups}, [sweep.metric, *others])
        for groups in parts[:MOST_CURVES]
    ]
    numbered = (f"{f.title}, part {n} of {len(parts)}" for n, f in enumerate(figures, 1))
    return [replace(each, title=next(numbered)) for each in figures] if parts[1:] else figures

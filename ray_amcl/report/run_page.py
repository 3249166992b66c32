"""The report of one run."""

from ray_amcl.report import corpus_tables, curves, findings, mixing, opening, score_tables, taking
from ray_amcl.report.adding import additions
from ray_amcl.report.formatting import counted, score
from ray_amcl.report.last_steps import after_run
from ray_amcl.report.page import Block, Page
from ray_amcl.report.terms import attribute_terms, attributes_of
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.taking import offered_to
from ray_amcl.verdict.worth import has_advice, worth_of_pools

SELF = "this run"


def run_page(run: Run, sweeps_split: str = "", figures: bool = True) -> Page:
    """A trial shows its sweep's split: one that explores on validation must not show test."""
    split = sweeps_split or "test"
    if run.inputs and not run.inputs["audit"]["used_pairs"][split]:
        return _untested_page(run)
    steered = worth_of_pools([run]) if has_advice([run]) else {}
    caveats, facts = findings.run_caveats({SELF: [run]}), {}
    drawn = {SELF: [run]} if figures else {}
    offered = offered_to(run) if run.inputs else {}
    advice = f"{mixing.advice(steered)} {mixing.how_to_test(run)}".strip() if steered else ""
    if run.state == "finished":
        advice = taking.say_what_was_taken(run, offered) if offered else advice
        what = "an addition" if run.is_single_pass else "a curriculum"
        caveats.append(f"One run cannot show that {what} helped: that takes a sweep.")
        facts = {
            "Trained": [f"This run {opening.describe(run)} It took {opening.cost([run])}"],
            "Judged on": [opening.judged_on([run], split, "loss")],
        }
    if not figures:
        caveats.append("For this trial's own figures, give its folder to ray-amcl report.")
    shares, examples = mixing.worth_table(steered), mixing.examples_table(steered, [run])
    bands = taking.bands_table(offered)
    metrics = [*curves.CURVE_METRICS[1:], *run.inputs.get("metrics", ())]
    scores = score_tables.brief_table({SELF: [run]}, split, "loss")
    draws: list[Block] = [*(curves.schedule(run) for _ in drawn), corpus_tables.draws_table(run)]
    return Page(
        f"{run.folder.path.resolve().name}: one run",
        _headline(run, split),
        caveats,
        [
            additions(run, "that it took"),
            bands,
            taking.bands_figure(offered if figures else {}),
            curves.learning_curves(drawn, ["loss"], "The loss as it trained"),
            curves.mixtures(drawn if steered else {}),
            shares,
            corpus_tables.replies_table({SELF: run}, split),
        ],
        {
            "Scores": score_tables.full_tables({SELF: [run]}, split),
            "Learning": [curves.learning_curves(drawn, metrics)],
            "What was drawn": [examples] if steered else draws,
            "Data": corpus_tables.data_tables({SELF: run} if run.inputs else {}, split),
            run.folder.config_file.name: [_config_text(run)],
        },
        [scores, shares, bands, corpus_tables.brief_replies_table({SELF: run}, split)],
        facts,
        advice,
        terms=attribute_terms(attributes_of([run])),
        back="../report.html" if sweeps_split else "",
        commands=after_run(run.folder.path, run) if run.result and not sweeps_split else {},
    )


def _untested_page(run: Run) -> Page:
    """Of a run that has no test pairs, as a sweep's last step has none."""
    folder, audit = run.folder, run.inputs["audit"]
    headline, facts = f"The run {'failed' if run.state == 'failed' else 'is unfinished'}.", {}
    if run.result:
        own = counted(audit["used_pairs"]["train"], "pair")
        headline = f"After {run.result['steps']:,} steps, the model is in {folder.model}."
        facts = {
            "Trained": [f"This run {opening.describe(run)} It took {opening.cost([run])}"],
            "Judged on": [f"Nothing: it learnt from {own} of yours, and kept none for a test."],
        }
    return Page(
        f"{folder.path.resolve().name}: one run",
        f"{headline} {run.cause}".strip(),
        findings.run_caveats({SELF: [run]}),
        [curves.training_curve(run), additions(run, "that it added")],
        {folder.config_file.name: [_config_text(run)]},
        facts=facts,
        commands=after_run(folder.path, run) if run.result else {},
    )


def _config_text(run: Run) -> str:
    file = run.folder.config_file
    return file.read_text("utf-8", "replace") if file.exists() else ""


def _headline(run: Run, split: str) -> str:
    if run.state == "failed":
        return f"The run failed. {run.cause}"
    if run.state == "finished":
        steps, selected = run.result["steps"], run.result["selected_step"]
        weights = "" if selected == steps else f", with the weights of step {selected:,}"
        loss, before = score("loss", run.scores(split)["loss"]), run.untrained(split)
        was = f", where it began at {score('loss', before['loss'])}" if before else ""
        return f"After {steps:,} steps{weights}, the {split} loss is {loss}{was}."
    if not run.rounds:
        return "The run is unfinished, and has not been validated yet."
    last, state = run.rounds[-1], "was stopped early" if run.state == "pruned" else "is unfinished"
    loss = score("loss", last["metrics"]["loss"])
    return f"The run {state}: at step {last['step']:,}, its validation loss was {loss}."

"""The report of one run."""

from ray_amcl.report.corpus_tables import (
    OVERLAP_KEPT,
    audit_table,
    brief_replies_table,
    draws_table,
    keeps_overlap,
    replies_table,
)
from ray_amcl.report.curves import CURVE_METRICS, learning_curves, schedule
from ray_amcl.report.formatting import score
from ray_amcl.report.mixing import advice, pool_tables, sources_table, steered
from ray_amcl.report.page import Listing, Page
from ray_amcl.report.runs import Run
from ray_amcl.report.score_tables import brief_table, full_tables
from ray_amcl.report.tables import Table, filled

SELF = "this run"


def run_page(run: Run, split: str = "test", figures: bool = True) -> Page:
    """`split` is the sweep's, for a trial: one that explores on validation must not show test."""
    config, audit = run.folder.config_file, run.inputs.get("audit")
    caveats = run.cuts
    if run.state == "finished":
        caveats.append("One run cannot show that a curriculum helped: that takes a sweep.")
    if audit and keeps_overlap(audit):
        caveats.append(OVERLAP_KEPT)
    if not figures:
        caveats.append("For this trial's own figures, give its folder to ray-amcl report.")
    metrics = [*CURVE_METRICS, *run.inputs.get("metrics", ())]
    curves = [learning_curves({SELF: [run]}, metrics), schedule(run)] if figures else []
    return Page(
        f"Run {run.folder.path.resolve().name}",
        _headline(run, split),
        caveats,
        {
            "Scores": full_tables({SELF: [run]}, split),
            "Training": [*curves, *(pool_tables(steered([run])) or [draws_table(run)])],
            "Replies": [replies_table({SELF: run}, split)],
            "Data and settings": [
                audit_table({SELF: audit} if audit else {}),
                sources_table(audit or {}),
                signature_table({SELF: run}, split),
                Listing(
                    config.name, config.read_text("utf-8", "replace") if config.exists() else ""
                ),
            ],
        },
        advice(steered([run])),
    )


def run_summary(run: Run, split: str) -> list[Table]:
    return filled(
        brief_table({SELF: [run]}, split, "loss"),
        *pool_tables(steered([run]))[:1],
        brief_replies_table({SELF: run}, split),
    )


def signature_table(runs: dict[str, Run], split: str) -> Table:
    rows = [
        [
            name,
            *(run.signature[part] for part in (split, "tokeniser")),
            run.result["vectors"],
            run.signature["loss"],
        ]
        for name, run in runs.items()
        if run.result
    ]
    columns = ["", f"{split.capitalize()} set", "Tokeniser", "Word vectors", "Units of loss"]
    note = "A metric compares only where those of these that it uses agree."
    return Table("How the scores were computed", columns, rows, note, "signatures")


def _headline(run: Run, split: str) -> str:
    if run.state == "failed":
        return f"The run failed. {run.cause}"
    if run.state == "finished":
        scores, steps, selected = (
            run.scores(split),
            run.result["steps"],
            run.result["selected_step"],
        )
        weights = "" if selected == steps else f", with the weights of step {selected:,}"
        return (
            f"After {steps:,} steps{weights}, the {split} loss is {score('loss', scores['loss'])} "
            f"nats a token, and Dist-2 is {score('dist_2', scores['dist_2'])}%."
        )
    if not run.rounds:
        return "The run is unfinished, and has not been validated yet."
    last, state = run.rounds[-1], "was stopped early" if run.state == "pruned" else "is unfinished"
    loss = score("loss", last["metrics"]["loss"])
    return f"The run {state}: at step {last['step']:,}, its validation loss was {loss}."

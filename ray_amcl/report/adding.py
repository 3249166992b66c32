"""What to add from the heap, in words."""

from ray_amcl.report.cells import Cell
from ray_amcl.report.corpus_tables import quoted
from ray_amcl.report.formatting import about, counted
from ray_amcl.report.tables import Table
from ray_amcl.verdict.advice import WORTHWHILE, Addition
from ray_amcl.verdict.runs import Run


def say_what_to_add(addition: Addition) -> str:
    if addition.answer == "add nothing":
        return (
            "Add nothing: each arm either found nothing in the heap worth taking, or gained less "
            f"than {WORTHWHILE} nats on test."
        )
    if addition.answer == "too few conversations":
        return (
            f"There are too few conversations of yours to tell: you have {addition.own:,}, and "
            f"about {about(addition.own_to_tell or 0):,} would. Until then, add nothing."
        )
    said = (
        f"Add these {counted(addition.conversations, 'conversation')}: “{addition.arm}” lowered "
        f"the loss by {addition.gain:.3f} nats."
    )
    if addition.method == "random":
        said += " They are a random sample: more data helped, and choosing it did no better."
    return said


def additions_table(run: Run, what: str = "to add") -> Table:
    rows: list[list[Cell]] = [
        [
            "\n".join([*(f"– {quoted(turn)}" for turn in each["turns"]), *"…" * each["goes_on"]]),
            each["source"],
            each["rank"],
        ]
        for each in run.draws.get("additions", ())
    ]
    title = f"{len(rows)} of the {counted(run.added, 'conversation')} {what}"
    note = "Evenly spaced from the first in rank to the last, not picked."
    return Table(title, ["Conversation", "Source", "Rank"], rows, note, "additions", prose=True)


def describe_adding(run: Run) -> str:
    """A run under `train.own_epochs`, as a predicate."""
    if count := run.added:
        method = run.settings["selection.method"]
        how = "drawn at random" if method == "random" else f"chosen by {method}"
        return f"trains once on {counted(count, 'conversation')} {how}, then on your own"
    if run.settings.get("selection.method") and run.inputs["pools"]:
        return "finds nothing in the heap worth taking, and trains on your own pairs alone"
    if run.inputs["audit"].get("sources"):
        which = "the sources that it finds worth taking" if run.inputs["pools"] else "the sources"
        return f"trains once on {which}, then on your own pairs"
    return "trains on your own pairs alone"

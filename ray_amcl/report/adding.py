"""What to add from the heap, in words."""

from ray_amcl.report.formatting import about, counted
from ray_amcl.report.transcripts import Transcript, Transcripts, Turn
from ray_amcl.verdict.advice import WORTHWHILE, Addition
from ray_amcl.verdict.runs import Run


def say_what_to_add(addition: Addition, any_is_barred: bool) -> str:
    if addition.answer == "add nothing" and any_is_barred:
        return "Add nothing."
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


def additions(run: Run, what: str = "to add") -> Transcripts:
    shown = [
        Transcript(
            f"Rank {each['rank']:,} · {each['source']}",
            [Turn(role, role, text) for role, text in each["turns"]],
        )
        for each in run.draws.get("additions", ())
    ]
    title = f"{len(shown)} of the {counted(run.added if shown else 0, 'conversation')} {what}"
    note = "Evenly spaced from the first in rank to the last, not picked."
    return Transcripts(title, "additions", shown, note)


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

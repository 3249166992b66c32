"""The verdict's checks, in words and as a table."""

from collections.abc import Sequence

from ray_amcl.report.cells import Cell, Interval, Number
from ray_amcl.report.formatting import listing
from ray_amcl.report.tables import Table
from ray_amcl.verdict.checks import BARRING, TOLERANCE, Check
from ray_amcl.verdict.comparison import Comparison

MOST_EXPLAINED = 2  # arms, in the headline
_MEANINGS = {
    "preference": "Preference is for the true reply over another conversation's.",
    "ending": "Ending is the chance of ending just where the true reply does.",
    "forgetting": "Forgetting is the loss on a sample of the heap that no arm trained on.",
}
_FAULTS = {
    "preference": "telling the true reply from another conversation's",
    "ending": "ending a reply where the true one ends",
}
_CAUSES = {"preference": "belong to other prompts", "ending": "are cut off"}


def why_not_advised(comparisons: Sequence[Comparison]) -> str:
    """Of the arms that fail a check, where the metric alone might have given another answer."""
    barred = [each for each in comparisons if each.fails and each.outcome != "worse"]
    if any(each.wins for each in comparisons):
        barred = [each for each in barred if each.outcome == "better"]
    said = [
        f"“{each.group.name}” is not advised: it is clearly worse at "
        f"{listing([_FAULTS[name] for name in each.fails])}."
        for each in barred[:MOST_EXPLAINED]
    ]
    if rest := len(barred[MOST_EXPLAINED:]):
        said.append(f"The checks rule out {rest} more.")
    return " ".join(said)


def check_lines(comparisons: Sequence[Comparison]) -> list[str]:
    """What the checks are, and then each arm's changes."""
    lines = []
    for each in (each for each in comparisons if each.checks):
        changes = ([name, *_cells(name, check)[1:]] for name, check in each.checks.items())
        figures = ", ".join(" ".join(map(str, filter(None, change))) for change in changes)
        causes = " or ".join(_CAUSES[name] for name in each.fails)
        fails = f" It fails on {listing(each.fails)}: look for replies that {causes}."
        lines.append(f"“{each.group.name}”: {figures}.{fails * bool(each.fails)}")
    made = {name for each in comparisons for name in each.checks}
    meanings = [text for name, text in _MEANINGS.items() if name in made]
    return (
        [" ".join([*meanings, "These are the changes, with 95% intervals."]), *lines]
        if lines
        else []
    )


def checks_table(comparisons: Sequence[Comparison], baseline: str) -> Table:
    rows: list[list[Cell]] = [
        [each.group.name, name, *_cells(name, check), _outcome(name, check)]
        for each in comparisons
        for name, check in each.checks.items()
    ]
    columns = ["Arm", "Check", "Baseline", "Difference", "95% interval", "Outcome"]
    note = (
        "An arm fails on preference or ending where the interval is below zero, and it has lost "
        f"over {TOLERANCE:.0%} of the baseline's figure. Their differences are percentage points, "
        "and forgetting is in nats."
    )
    return Table(f"Checks, less those of {baseline}", columns, rows, note, "checks")


def _cells(name: str, check: Check) -> list[Cell]:
    """The baseline's figure, the difference and its interval."""
    style, ends = ".1%" if name in BARRING else ".3f", check.estimate.interval
    difference = Number(check.estimate.difference or 0, f"+{style}")
    return [Number(check.baseline, style), difference, ends and Interval(*ends, f"+{style}")]


def _outcome(name: str, check: Check) -> str:
    if name not in BARRING:
        return ""
    if check.estimate.interval is None:
        return "too few to tell"
    return "fails" if check.has_fallen else "passes"

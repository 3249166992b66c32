"""How much of a heap a run took and why it stopped, in sentences, a table and a figure."""

import shlex
from collections.abc import Mapping
from itertools import cycle

from ray_amcl.config.selection import LEAST_CUT, REACH
from ray_amcl.report.cells import Cell, Number
from ray_amcl.report.formatting import counted, listing
from ray_amcl.report.page import Figure
from ray_amcl.report.plots import STROKES, Line, lines_plot
from ray_amcl.report.tables import Table
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.taking import Offered

PLAINLY_WORTH_TAKING = 0.65  # the bandit takes any band that agrees so well, and others may not
AGREEMENT = (
    "Agreement is how well a step on a band would suit your validation conversations, as a share "
    "of how well a step on more of your own would. The default policy takes a band above the cut "
    "from about 35%, and one below it from 65%."
)


def say_what_was_taken(run: Run, offered: Mapping[str, Offered]) -> str:
    """Of a finished run."""
    if run.settings.get("selection.method"):
        took = counted(run.added, "conversation") if run.added else "nothing"
        said = f"It took {took} from the heap, where the selection's cut is {run.inputs['cut']:,}."
    else:
        names = [name for name, each in offered.items() if each.taken]
        said = f"It took {listing(names) if names else 'nothing'} from the heap."
    said += f" {_why_it_stopped(run, offered)}"
    if not any(each.taken for each in offered.values()):
        return said
    folder = shlex.quote(str(run.folder.path))
    return f"{said} To write what it took, run: ray-amcl export {folder} --out add.jsonl"


def _why_it_stopped(run: Run, offered: Mapping[str, Offered]) -> str:
    left = {name: each for name, each in offered.items() if each.taken < 1}
    if not left:
        shortlist = len(run.inputs["audit"].get("chosen") or ())
        may_be_more = shortlist >= REACH * max(run.inputs["cut"] or 0, LEAST_CUT)
        more = f" To try more, set train.amount={2 * REACH}." * may_be_more
        return f"It stopped because it had taken all that was on offer.{more}"
    name, best = max(left.items(), key=lambda item: item[1].mean_agreement or 0)
    if best.mean_agreement is None or best.mean_agreement > PLAINLY_WORTH_TAKING:
        return "It stopped because its policy gave the rest less weight than your own."
    which = "ranks {:,} to {:,}".format(*best.ranks) if best.ranks else name
    return (
        f"It stopped because the best of the rest ({which}) agreed with your validation "
        f"conversations {best.mean_agreement:.0%} as well as your own do."
    )


def bands_table(offered: Mapping[str, Offered], who: str = "it") -> Table:
    rows: list[list[Cell]] = [
        [
            name + (" (ranks {:,} to {:,})".format(*each.ranks) if each.ranks else ""),
            each.pairs,
            None if each.mean_agreement is None else Number(each.mean_agreement, ".0%"),
            Number(each.taken, ".0%"),
        ]
        for name, each in offered.items()
    ]
    columns = ["On offer", "Pairs", "Agreement", "Taken"]
    return Table(f"What {who} took from the heap", columns, rows, AGREEMENT, "bands")


def bands_figure(offered: Mapping[str, Offered]) -> Figure:
    legend = dict(zip(offered, cycle([*STROKES[1:], STROKES[0]])))
    curves = {
        "Agreement with your own": {name: each.agreement for name, each in offered.items()},
        "Share of the batches": {name: each.share for name, each in offered.items()},
    }
    panels = {
        title: lines_plot(title, [Line(legend[n], [each[n]]) for n in each], shares=True, dots=True)
        for title, each in curves.items()
        if any(each.values())
    }
    note = "After the first probe, a band is probed only while the run still means to take it."
    return Figure("Each band over time", panels, note, legend)

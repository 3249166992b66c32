"""`select`: what a heap holds that is like the user's own conversations."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ray_amcl.cli import output
from ray_amcl.cli.arguments import Changes
from ray_amcl.cli.data import As, Form, OutFile, Own, Records, show_export

if TYPE_CHECKING:
    from ray_amcl.report.page import Page


def select(
    path: Annotated[
        str, typer.Argument(metavar="OWN", help="Your own conversations: a file or a folder.")
    ],
    out: OutFile,
    changes: Changes = None,
    records: Records = None,
    form: As = Form.messages,
    own: Own = None,
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster to scan on, such as auto.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Processes that scan. By default, by the heap's size."
        ),
    ] = None,
) -> None:
    """Write the conversations of data.sources=HEAP that are like your own, and a page about them.

    It trains no language model. With model.path=MODEL, each is fitted to its chat template.
    """
    from ray_amcl.api import select as api

    changes = [*(changes or []), *([f"selection.records={records}"] if records else [])]
    with output.progress_bars() as progress:
        done = api.select(
            path,
            out,
            changes,
            form=form.value,
            own=own,
            address=address,
            workers=workers,
            progress=progress,
        )
    show_export(done.export, [*_lines(done.report, done.page)])


def _lines(report: "Page", page: Path | None) -> Iterator[str]:
    yield from (report.headline, *report.caveats)
    yield from (f"{heading}: {line}" for heading, lines in report.facts.items() for line in lines)
    for table in filter(None, report.brief):
        yield f"{table.title}:"
        yield from (f"  {source}: {opening}" for source, opening in table.texts)
    if page:
        yield f"Page: {page}"
    yield from (f"{what}:\n  {line}" for what, line in report.commands.items())

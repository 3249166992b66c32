"""Results on standard output; progress and warnings on standard error."""

import json
import logging
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from ray_amcl.progress import Progress
from ray_amcl.report.cells import Cell
from ray_amcl.report.tables import Summary, Table

LOG_EVERY = 15  # seconds between a task's lines, where there is no terminal to draw bars on

# Markup is off, so that `[bold]` in a corpus stays text.
_results = Console(
    markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 120
)
_notes = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    """Without the control characters by which a corpus could drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def say(text: str) -> None:
    _results.print(printable(text), soft_wrap=True)


def note(text: str, style: str | None = None) -> None:
    _notes.print(printable(text), style=style)


def show_json(value: Any, indent: int | None = 2) -> None:
    # JSON escapes only the first 32 control characters.
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    print(re.sub(r"[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text))


def show_rows(
    title: str, columns: list[str], rows: Sequence[Sequence[Cell]], remark: str = ""
) -> None:
    show_table(Table(title, columns, rows, remark))


def show_table(table: Table) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, numeric in zip(table.columns, table.numeric, strict=True):
        drawn.add_column(
            Text(printable(column)), overflow="fold", justify="right" if numeric else "left"
        )
    for row in table.texts:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    _results.print(Text(printable(table.title), "bold"), drawn)
    if table.note:
        _results.print(printable(table.note), style="dim")
    _results.print()


def show_summary(summary: Summary) -> None:
    for table in summary.tables:
        show_table(table)
    for remark in summary.remarks:
        _results.print(printable(remark), soft_wrap=True, style="dim")
    say(f"{summary.headline} {summary.advice}".strip())
    say(f"Page: {summary.page}")
    for what, line in summary.commands.items():
        say(f"{what}:\n  {line}")


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        note(
            ("Warning: " if is_warning else "") + record.getMessage(),
            "yellow" if is_warning else "dim",
        )


@contextmanager
def progress_bars() -> Iterator[Progress]:
    if not _notes.is_terminal:
        yield _progress_lines()
        return
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[remark]}", markup=False),
        console=_notes,
        transient=True,
        refresh_per_second=2,
    )
    tasks: dict[str, progress.TaskID] = {}

    def update(task: str, done: int, total: int, remark: str) -> None:
        if task not in tasks:
            tasks[task] = bars.add_task(printable(task), completed=done, remark=remark)
        bars.update(tasks[task], completed=done, total=total, remark=remark)
        if not total:
            bars.remove_task(tasks.pop(task))

    with bars:
        yield update


def _progress_lines() -> Progress:
    last: dict[str, float] = {}

    def update(task: str, done: int, total: int, remark: str) -> None:
        if total and (
            done == total or task not in last or time.monotonic() - last[task] > LOG_EVERY
        ):
            last[task] = time.monotonic()
            note(f"{task}: {done}/{total} {remark}".rstrip())

    return update

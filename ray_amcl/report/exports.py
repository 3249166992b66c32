"""Tables as CSV, Markdown and LaTeX, in which a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ray_amcl.atomic import write_text
from ray_amcl.errors import RunError
from ray_amcl.report.cells import Cell, Interval, Number, OutOf
from ray_amcl.report.formatting import one_line
from ray_amcl.report.latex import as_latex
from ray_amcl.report.tables import Table

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?")
_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$&~#]")


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def as_csv(table: Table) -> str:
    """Figures become plain numbers. Where a cell has two, new columns follow the others."""
    columns, further = [], []
    for index, name in enumerate(table.columns):
        parts = [_values(row[index]) for row in table.rows]
        columns.append([name, *(each[""] for each in parts)])
        for key in dict.fromkeys(key for each in parts for key in each if key):
            further.append([f"{name} {key}", *(each.get(key, "") for each in parts)])
    # Without the byte order mark, Excel does not read the file as UTF-8.
    return "\ufeff" + csv_text(zip(*columns, *further, strict=True))


def _values(cell: Cell) -> dict[str, Any]:
    """By what the heading of each one's column adds."""
    match cell:
        case Number(beyond=True):
            return {"": f"> {cell.value}"}
        case Number(value=value, margin=margin):
            return {"": _unrounded(value)} | ({} if margin is None else {"±": _unrounded(margin)})
        case Interval(low=low, high=high):
            return {"": str(cell), "from": _unrounded(low), "to": _unrounded(high)}
        case OutOf(count=count, total=total):
            return {"": count, "of": total}
    return {"": cell}


def _unrounded(value: float) -> float:
    """Less the last digits of binary arithmetic, which would turn 3.3 into 3.3000000000000003."""
    return float(f"{value:.12g}")


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", one_line(text))

    rule = ["---:" if numeric else "---" for numeric in table.numeric]
    header, *body = ([escape(cell) for cell in row] for row in (table.columns, *table.texts))
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
    return f"### {escape(table.title)}\n\n{grid}\n\n{escape(table.note)}".rstrip() + "\n"


# A file's ending to the format's name and its writer.
EXPORTS = {"csv": ("CSV", as_csv), "md": ("Markdown", as_markdown), "tex": ("LaTeX", as_latex)}


def export_tables(tables: Iterable[Table], folder: Path) -> None:
    """A table that has no rows any more, such as the failures, takes its old files away."""
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise RunError(f"Cannot write {folder}: {error.strerror}.") from error
    for table in tables:
        for ending, (_, export) in EXPORTS.items():
            path = folder / f"{table.name}.{ending}"
            if table.rows:
                write_text(path, export(table))
            else:
                path.unlink(missing_ok=True)

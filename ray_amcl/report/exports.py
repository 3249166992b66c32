"""Tables as CSV, Markdown and LaTeX, in which a user's text stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ray_amcl.atomic import write_text
from ray_amcl.errors import RunError
from ray_amcl.report.tables import MISSING, Table

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?")
_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$&~#]")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's \\, a bare [ or * would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "→": r"$\rightarrow$", "τ": r"$\tau$", "κ": r"$\kappa$"}
)
LINE, PAGE = 88, 40  # characters and lines that fit an article's page, beside a caption
_FITTED = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{"  # for wide letters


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
    for index, (name, numeric) in enumerate(zip(table.columns, table.numeric, strict=True)):
        parts = [_numbers(row[index]) if numeric else {"": row[index]} for row in table.rows]
        columns.append([name, *(each[""] for each in parts)])
        for key in dict.fromkeys(key for each in parts for key in each if key):
            further.append([f"{name} {key}", *(each.get(key, "") for each in parts)])
    # Without the byte order mark, Excel does not read the file as UTF-8.
    return "\ufeff" + csv_text(zip(*columns, *further, strict=True))


def _numbers(cell: str) -> dict[str, str]:
    """By what the heading of each one's column adds."""
    text = re.sub(r",(?=\d{3}\b)|\*$", "", cell)
    if interval := re.fullmatch(r"\[(\S+), (\S+)\]", text):
        return {"": cell, "from": interval[1], "to": interval[2]}
    if two := re.fullmatch(r"(\S+) (±|of) (\S+)", text):
        return {"": two[1], two[2]: two[3]}
    if text.endswith("%") and _NUMBER.fullmatch(text[:-1]):
        return {"": f"{float(text[:-1]) / 100:.10g}"}
    return {"": text if _NUMBER.fullmatch(text) else "" if text == MISSING else cell}


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", one_line(text))

    rule = ["---:" if numeric else "---" for numeric in table.numeric]
    header, *body = ([escape(cell) for cell in row] for row in (table.columns, *table.rows))
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
    return f"### {escape(table.title)}\n\n{grid}\n\n{escape(table.note)}".rstrip() + "\n"


def as_latex(table: Table) -> str:
    """At a size that can be read: what is too wide or too long for a page is set in pieces."""
    widest, texts = 34 if table.numeric.count(False) < 3 else 24, [table.columns, *table.rows]
    widths = [
        min(max(4, *map(len, [*name.split(), *cells])), widest if table.prose else 24)
        for name, *cells in zip(*texts, strict=True)
    ]
    sides, pieces = ["r" if numeric else "l" for numeric in table.numeric], []
    for rest in _packed([(widths[c] + 2, c) for c in range(1, len(widths))], LINE - widths[0]):
        columns, rows = [0, *rest], []
        for row in texts:
            cells = {c: textwrap.wrap(one_line(row[c]), widths[c]) or [""] for c in columns}
            line = " & ".join(_stacked(each, sides[c]) for c, each in cells.items())
            rows.append((max(map(len, cells.values())), rf"{line} \\" + "[3pt]" * table.prose))
        (tall, header), *body = rows
        for some in _packed([(row[0], row) for row in body], PAGE):
            lines = [rf"{_FITTED}\begin{{tabular}}{{{''.join(sides[c] for c in columns)}}}"]
            lines += [r"\toprule", header, r"\midrule", *(line for _, line in some)]
            text = "\n".join([*lines, r"\bottomrule", r"\end{tabular}}\par\medskip"])
            pieces.append((tall + 2 + sum(height for height, _ in some), text))
    lines, caption = [r"% Needs \usepackage{booktabs,graphicx}."], f"{table.title}. {table.note}"
    for stack in _packed(pieces, PAGE):
        lines += [r"\begin{table*}", rf"\caption{{{one_line(caption).translate(_LATEX)}}}"]
        lines += [
            r"\medskip\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            *stack,
            r"\end{table*}",
        ]
        caption = f"{table.title}, continued."
    return "\n".join(lines) + "\n"


def _stacked(lines: list[str], side: str) -> str:
    text = r"\\ ".join(line.translate(_LATEX) for line in lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if lines[1:] else text


def _packed(sized: list[tuple[int, Any]], room: int) -> list[list[Any]]:
    """The items in order, in groups whose sizes fill no more than `room`."""
    groups, left = list[list[Any]](), -1
    for size, item in sized:
        if size > left:
            groups, left = [*groups, []], room
        groups[-1].append(item)
        left -= size
    return groups


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that neither XML nor TeX accepts."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f\ufffe\uffff]", " ", text).split())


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

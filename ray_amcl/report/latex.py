"""Tables as LaTeX that compiles under any engine, whatever text they hold."""

import textwrap
import unicodedata
from itertools import groupby
from typing import Any

from ray_amcl.report.formatting import one_line
from ray_amcl.report.tables import Table

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's \\, a bare [ or * would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "→": r"$\rightarrow$", "τ": r"$\tau$", "κ": r"$\kappa$"}
    | {"▸": r"$\triangleright$", "←": r"$\leftarrow$", "·": r"$\cdot$"}
)
LINE, PAGE = 88, 40  # characters and lines that fit an article's page, beside a caption
_FITTED = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{"  # for wide letters

_PLAIN = "ßæÆœŒøØłŁ¡¿–—‘’“”…•±→τκ▸←·"  # beside ASCII, what LaTeX sets in its default fonts
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_OTHER_SCRIPTS = [
    r"% \nonlatin{CODE}{TEXT} sets TEXT where the engine and the font have it, and else its first",
    r"% character's code. To choose a font for it, define \nonlatin before this table.",
    r"\providecommand{\nonlatin}[2]{\ifnum\ifdefined\Umathcode"
    r'\iffontchar\font"#1 1\else0\fi\else0\fi=1 #2\else{[}U+#1{]}\fi}',
]


def as_latex(table: Table) -> str:
    """At a size that can be read: what is too wide or too long for a page is set in pieces."""
    widest, texts = 34 if table.numeric.count(False) < 3 else 24, [table.columns, *table.texts]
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
        lines += [r"\begin{table*}", rf"\caption{{{_escaped(one_line(caption))}}}"]
        lines += [
            r"\medskip\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            *stack,
            r"\end{table*}",
        ]
        caption = f"{table.title}, continued."
    if any(r"\nonlatin{" in line for line in lines):
        lines[1:1] = _OTHER_SCRIPTS
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    runs = groupby(unicodedata.normalize("NFC", text), _is_plain)
    pieces = ((plain, "".join(run)) for plain, run in runs)
    return "".join(
        run.translate(_LATEX) if plain else rf"\protect\nonlatin{{{ord(run[0]):04X}}}{{{run}}}"
        for plain, run in pieces
    )


def _is_plain(character: str) -> bool:
    letter, *accents = list(unicodedata.normalize("NFD", character))
    accented = character < "\u0180" and letter.isascii() and set(accents) <= set(_ACCENTS)
    return accented or character in _PLAIN


def _stacked(lines: list[str], side: str) -> str:
    text = r"\\ ".join(map(_escaped, lines))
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

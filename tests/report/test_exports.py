import csv
import io
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ray_amcl.report.cells import Interval, Number, OutOf
from ray_amcl.report.exports import as_csv, as_markdown, export_tables
from ray_amcl.report.formatting import signed
from ray_amcl.report.latex import as_latex
from ray_amcl.report.tables import Table
from ray_amcl.verdict.names import assignments
from tests.report.synthetic import AWKWARD

texts = st.text("=+-@\"',|\\`*_[]<>$&~#%{}^!() \t\r\na1你", max_size=12) | st.sampled_from(AWKWARD)


def table_of(text):
    return Table("Title", ["Name", "Text"], [["row", text]])


def through_csv(text):
    return list(csv.reader(io.StringIO(as_csv(table_of(text)), newline="")))[1][1]


@given(texts)
def test_csv_keeps_the_text_and_has_no_formulas(text):
    cell = through_csv(text)
    assert cell in (text, f"'{text}")
    if cell.lstrip().startswith(("=", "+", "-", "@")):
        float(cell)


def test_csv_leaves_numbers_as_numbers():
    assert [*map(through_csv, ["-0.05", "+1", "=SUM(A1)"])] == ["-0.05", "+1", "'=SUM(A1)"]


def test_csv_has_a_number_in_each_cell_of_figures():
    columns = ["Arm", "Loss", "Pairs", "Share", "Seeds", "95% interval"]
    rows = [
        [
            "1,000",
            Number(-3.1, "+.0f", 0.25, starred=True),
            12345,
            Number(0.125, ".0%"),
            OutOf(2, 3),
            Interval(-0.167, 0.02, "+.1f", starred=True),
        ],
        ["1 ± 2", Number(4.0, ".3f"), None, Number(0.001, ".1%"), None, None],
    ]
    header, first, second = csv.reader(as_csv(Table("", columns, rows))[1:].splitlines())
    further = ["Loss ±", "Seeds of", "95% interval from", "95% interval to"]
    assert header == [*columns, *further]
    numbers = [-3.1, 12345, 0.125, 2, 0.25, 3, -0.167, 0.02]
    assert first[0] == "1,000" and [*map(float, first[1:5] + first[6:])] == numbers
    assert second == ["1 ± 2", "4.0", "", "0.001", *[""] * 6]
    shown = ["1,000", "-3 ± 0*", "12,345", "12%", "2 of 3", "[-0.2, +0.0]*"]
    assert Table("", columns, rows).texts[0] == shown


WIDE = Table(
    "Wide",
    ["", *(f"Metric number {n}" for n in range(15))],
    [
        [
            f"shuffled_then_own_seed_{r}",
            *(Number(100 * r + n + 0.55, ".2f", 10.25) for n in range(15)),
        ]
        for r in range(50)
    ],
)
WORDY = Table("Wordy", [*"ABCDEFG"], [["Some words to read. " * 15] * 7] * 4, prose=True)
LETTERS = "".join(map(chr, [*range(0xA0, 0x250), *range(0x2010, 0x2030)]))
FOREIGN = Table(
    "Привет, 你好", ["Ελληνικά", "مرحبا"], [[LETTERS[at : at + 4], "é"] for at in range(0, 464, 4)]
)


def test_latex_keeps_text_of_other_scripts():
    text = as_latex(table_of("Café 你好 & ß"))
    assert r"row & Café \protect\nonlatin{4F60}{你好} \& ß" in text
    assert "providecommand" in text and "nonlatin" not in as_latex(table_of("Café"))


def test_latex_sets_a_large_table_in_pieces_that_lose_no_cell():
    text = as_latex(WIDE)
    assert all(text.count(f"& {cell.split()[0]} ") == 1 for row in WIDE.texts for cell in row[1:])
    rows = [line for line in text.splitlines() if "shuffled" in line]
    assert max(line.count("&") for line in rows) <= 3


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
def test_latex_compiles_fits_the_page_and_is_hardly_shrunk(tmp_path):
    tables = "".join(map(as_latex, (WIDE, WORDY, *map(table_of, AWKWARD), FOREIGN)))
    # It reports each piece's own width, in place of fitting it.
    probe = r"\renewcommand\resizebox[3]{\sbox0{#3}\typeout{width \the\wd0}\usebox0}"
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{preamble}{probe}\n{tables}\\end{{document}}")
    words = ["pdflatex", "-halt-on-error", "a.tex"]
    log = subprocess.run(
        words, cwd=tmp_path, capture_output=True, errors="replace", check=True
    ).stdout
    assert max(map(float, re.findall(r"width ([\d.]+)pt", log))) < 345 * 1.1
    assert "Float too large" not in log


@given(texts)
def test_markdown_renders_as_the_text(text):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    cells = [each for each in parser.parse(as_markdown(table_of(text))) if each.type == "inline"]
    assert len(cells) == 5
    assert {child.type for child in cells[-1].children} <= {"text"}
    assert "".join(child.content for child in cells[-1].children) == " ".join(text.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("50% & _", r"50\% \& \_"),
        ("$x$", r"\$x\$"),
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("<script>", r"\textless{}script\textgreater{}"),
        ("[1]\n\n*", "{[}1{]} {*}"),
        ("3.1 ± 0.2", r"3.1 $\pm$ 0.2"),
    ],
)
def test_latex_escapes(text, expected):
    assert f"row & {expected} \\\\\n" in as_latex(table_of(text))


@given(texts)
def test_latex_has_no_live_special_character(text):
    cell = re.search(r"^row & (.*) \\\\$", as_latex(table_of(text)), re.MULTILINE)[1]
    if stacked := re.fullmatch(r"\\begin{tabular}\[t]{@{}l@{}}(.*)\\end{tabular}", cell):
        cell = stacked[1].replace("\\\\ ", "")
    cell = re.sub(r"\\protect\\nonlatin\{\w+\}\{([^\x00-\x7f]+)\}", r"\1", cell)
    assert not set(re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[][*]\}", "", cell)) & set("\\&%$#_{}~^")


def test_an_emptied_table_takes_its_files_away(tmp_path):
    export_tables([table_of("a")], tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", "table.md", "table.tex"}
    export_tables([Table("Title", ["Name"], [])], tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_small_difference_is_not_shown_as_zero():
    assert [*map(str, signed("bleu", 0.000012, -0.000003))] == ["+0.0012", "-0.0003"]


def test_keys_are_shortened_only_while_they_stay_distinct():
    assert assignments({"model.hidden": 8, "data.path": "a"}) == "hidden=8, path=a"
    assert assignments({"a.rate": 1, "b.rate": None}) == "a.rate=1, b.rate=null"

"""A page as data, and as one HTML file that needs no network."""

import shlex
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ray_amcl.atomic import write_text
from ray_amcl.report.cells import shown
from ray_amcl.report.exports import EXPORTS
from ray_amcl.report.tables import Summary, Table
from ray_amcl.report.transcripts import Transcripts

TEMPLATES = Environment(
    loader=PackageLoader("ray_amcl.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["base64"] = lambda content: b64encode(content).decode()
TEMPLATES.filters["shown"] = shown

Stroke = tuple[str, tuple[float, ...]]  # a colour, and the lengths of its dashes and gaps


@dataclass(frozen=True)
class Figure:
    title: str
    panels: dict[str, bytes]  # what each shows, to its SVG
    note: str = ""
    legend: dict[str, Stroke] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.panels)


Block = Table | Figure | Transcripts | str  # text is shown as code


@dataclass(frozen=True)
class Page:
    """Whatever is empty is left out."""

    title: str
    headline: str
    caveats: list[str]
    shown: Sequence[Block]
    folded: Mapping[str, Sequence[Block]] = field(default_factory=dict)
    brief: Sequence[Table] = ()  # for a terminal
    facts: dict[str, list[str]] = field(default_factory=dict)  # a heading to its lines
    advice: str = ""
    note: str = ""  # what a reader should know first
    back: str = ""  # the address of the sweep's page
    terms: Sequence[str] = ()  # a sentence for each attribute that it names
    trials: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # arm, seed, address
    commands: Mapping[str, str] = field(default_factory=dict)  # what each does, to its line

    @property
    def tables(self) -> list[Table]:
        blocks = chain(self.shown, *self.folded.values())
        return [block for block in blocks if isinstance(block, Table)]

    def write(self, path: Path) -> Summary:
        template, here = TEMPLATES.get_template("report.html"), shlex.quote(str(Path.cwd()))
        write_text(path, template.render(page=self, exports=EXPORTS, here=here))
        facts = [f"{key}: {' '.join(lines)}" for key, lines in self.facts.items() if lines]
        remarks = [*filter(None, [self.note, *facts, *self.caveats])]
        tables = [*filter(None, self.brief)]
        return Summary(self.headline, tables, path, self.advice, remarks, self.commands)

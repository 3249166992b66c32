"""A page as data, and as one HTML file that needs no network."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from ray_amcl.atomic import write_text
from ray_amcl.report.exports import EXPORTS
from ray_amcl.report.tables import Table


class Stroke(NamedTuple):
    colour: str
    dashes: tuple[float, ...] = ()


@dataclass(frozen=True)
class Figure:
    title: str
    panels: dict[str, bytes]  # what each shows, to its SVG
    note: str = ""
    legend: dict[str, Stroke] = field(default_factory=dict)


@dataclass(frozen=True)
class Listing:
    title: str
    text: str


Block = Table | Figure | Listing


@dataclass(frozen=True)
class Page:
    title: str
    headline: str
    caveats: list[str]
    sections: dict[str, Sequence[Block]]  # empty blocks and sections are left out
    advice: str = ""  # a paragraph under the headline

    @property
    def tables(self) -> list[Table]:
        blocks = (block for section in self.sections.values() for block in section)
        return [block for block in blocks if isinstance(block, Table)]

    def write(self, path: Path) -> None:
        sections = {
            title: shown
            for title, blocks in self.sections.items()
            if (shown := [block for block in blocks if not _is_empty(block)])
        }
        write_text(path, render("report.html", page=self, sections=sections))


def _is_empty(block: Block) -> bool:
    match block:
        case Table():
            return not block.rows
        case Figure():
            return not block.panels
        case Listing():
            return not block.text


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("ray_amcl.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"data_url": _data_url, "downloads": _downloads}
    return templates


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def _downloads(table: Table) -> list[tuple[str, str, str]]:
    """A format's name, a file's name and its content. The page carries them wherever it is sent."""
    return [
        (name, f"{table.name}.{ending}", _data_url("text/plain", export(table).encode()))
        for ending, (name, export) in EXPORTS.items()
    ]

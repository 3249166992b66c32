"""What a report says, apart from how it is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ray_amcl.report.cells import Cell, shown


@dataclass(frozen=True)
class Table:
    """Every string is plain text: whoever shows it escapes it."""

    title: str
    columns: list[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    name: str = "table"  # of its exported files
    prose: bool = False  # its cells are sentences
    links: list[str] = field(default_factory=list)  # for the first cell of each row
    shades: dict[tuple[int, int], float] = field(default_factory=dict)  # of cells, from 0 to 1

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold only figures, and so align to the right."""
        columns = ([row[index] for row in self.rows] for index in range(len(self.columns)))
        return [not any(isinstance(cell, str) and cell for cell in each) for each in columns]

    @property
    def texts(self) -> list[list[str]]:
        """The rows, as people read them."""
        return [[*map(shown, row)] for row in self.rows]


@dataclass(frozen=True)
class Summary:
    """The part of a report that belongs in a terminal."""

    headline: str
    tables: list[Table]
    page: Path
    advice: str
    remarks: list[str]
    commands: Mapping[str, str] = field(default_factory=dict)  # what each does, to its line

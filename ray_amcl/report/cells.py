"""What a table holds: text, and figures that know how people read them."""

from dataclasses import dataclass

MISSING = "–"


@dataclass(frozen=True)
class Number:
    value: float
    style: str  # as for `format`, such as `.1%`
    margin: float | None = None  # written after ±
    starred: bool = False
    beyond: bool = False  # the true figure is larger, by no known amount

    @property
    def main(self) -> str:
        return "> " * self.beyond + format(self.value, self.style)

    @property
    def aside(self) -> str:
        """What follows the figure, and may be set smaller."""
        if self.margin is None:
            return ""
        return f"± {self.margin:{self.style.removeprefix('+')}}" + "*" * self.starred

    def __str__(self) -> str:
        return f"{self.main} {self.aside}".rstrip()


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    style: str
    starred: bool = False

    def __str__(self) -> str:
        return f"[{self.low:{self.style}}, {self.high:{self.style}}]" + "*" * self.starred


@dataclass(frozen=True)
class OutOf:
    count: int
    total: int

    def __str__(self) -> str:
        return f"{self.count:,} of {self.total:,}"


# An int is a count, and None is a figure that is missing.
Cell = str | int | Number | Interval | OutOf | None


def number(value: float | None, style: str) -> Number | None:
    return None if value is None else Number(value, style)


def shown(cell: Cell) -> str:
    if cell is None:
        return MISSING
    return f"{cell:,}" if isinstance(cell, int) else str(cell)

"""The arguments that several commands take."""

import os
from pathlib import Path
from typing import Annotated

import typer

Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CONFIG] [KEY=VALUE]...",
        help="A preset (by default demo), a YAML file or a folder of results, and changes to it.",
    ),
]
Changes = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Changes to the config.")
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A finished run's folder.")]


def source_and_changes(words: list[str] | None, default: str = "demo") -> tuple[str, list[str]]:
    # A grid's trials have `=` in their folders' names.
    if words and ("=" not in words[0] or os.path.exists(words[0])):  # noqa: PTH110
        return words[0], words[1:]
    return default, words or []

"""The `ray-amcl` command. Commands import what they need, so help and mistakes answer at once."""

import logging
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from ray_amcl.cli import data, finished, judge, output, runs, select
from ray_amcl.collector import collect_rarely
from ray_amcl.errors import RunError, UserError

app = typer.Typer(
    help="Train dialogue models under a curriculum, and learn whether it helped.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(select.select, data.data, runs.score, runs.train, runs.sweep, data.export),
    *(finished.evaluate, finished.generate, finished.chat, runs.check, runs.report),
):
    app.command()(command)
app.add_typer(judge.app, name="judge")


def _show_version(wanted: bool) -> None:
    if wanted:
        output.say(f"ray-amcl {version('ray-amcl')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    collect_rarely()
    log = logging.getLogger("ray_amcl")
    log.addHandler(output.Notes())
    log.setLevel(logging.INFO)
    log.propagate = False
    sys.path.append(str(Path.cwd()))  # for `package.module:Name`, as `python -m` would find it
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(prog_name="ray-amcl")
    except (UserError, RunError) as error:
        output.note(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, UserError) else 1)
    except OSError as error:
        output.note(f"Error: {error.strerror or error}: {error.filename or 'the output'}.", "red")
        sys.exit(1)

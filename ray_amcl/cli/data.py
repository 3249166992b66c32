"""`data` and `export`: what comes in, and what goes out."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ray_amcl.cli import output
from ray_amcl.cli.arguments import AsJson, Changes
from ray_amcl.errors import UserError

if TYPE_CHECKING:
    from ray_amcl.export.export import Export, Output


class Form(StrEnum):
    messages = "messages"
    completion = "completion"
    original = "original"


class Product(StrEnum):
    messages = "messages"
    completion = "completion"
    original = "original"
    model = "model"


OutFile = Annotated[
    Path,
    typer.Option(metavar="FILE", help="JSON Lines, or Parquet if named so. - is standard output."),
]
Records = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="How many conversations, at most.")
]
_FORMS = "A line a conversation; a line a reply, with its prompt; or each record as it was."
As = Annotated[Form, typer.Option("--as", case_sensitive=False, help=_FORMS)]
Own = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Also write your own conversations, in the same form."),
]


def data(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A corpus file, or a folder of splits.")
    ],
    changes: Changes = None,
    as_json: AsJson = False,
    pairs: Annotated[
        bool, typer.Option("--pairs", help="Print every pair as read, as JSON Lines.")
    ] = False,
) -> None:
    """Show what is read from a corpus and its sources, and what is left out."""
    from ray_amcl.cli.audit import show_audit
    from ray_amcl.config.loading import load_config
    from ray_amcl.corpus.audit import describe, read_pairs

    config = load_config({"data.path": path}, changes or []).data
    if pairs:
        for pair in read_pairs(config):
            output.show_json(pair, indent=None)
    else:
        (output.show_json if as_json else show_audit)(describe(config))


def export(
    folder: Annotated[
        Path, typer.Argument(metavar="RUN|SWEEP", help="A finished run's or a sweep's folder.")
    ],
    out: OutFile,
    changes: Changes = None,
    records: Records = None,
    form: Annotated[
        Product,
        typer.Option(
            "--as",
            case_sensitive=False,
            help=f"{_FORMS} With model, --out is a folder for the run's model, adapters merged.",
        ),
    ] = Product.messages,
    own: Own = None,
    pairs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="This many replies, each after all its turns."),
    ] = None,
) -> None:
    """Write the conversations that a run chose, to train any model on; or the run's model.

    With model.path=MODEL, each is fitted to that model's chat template.
    """
    if form == Product.model:
        if records or pairs or own:
            raise UserError("--as model goes with no --records, --pairs or --own.")
        from ray_amcl.api.whole_model import export_model

        export_model(folder, out, changes or [])
        output.say(f"Wrote the whole model to {out}.")
        return
    if pairs and (records or form == Product.original):
        raise UserError(
            "--pairs cuts conversations, so it goes with no --records or --as original."
        )
    from ray_amcl.api.export import export_choice

    done = export_choice(
        folder,
        out,
        changes or [],
        form=Form(form).value,
        count=records or pairs,
        by_pair=bool(pairs),
        own=own,
    )
    show_export(done.export, done.notes, "pairs" if pairs else "conversations")


def show_export(export: "Export", notes: list[str], unit: str = "conversations") -> None:
    is_piped = Path("-") in (export.chosen.path, export.own and export.own.path)
    say = output.note if is_piped else output.say
    _show_output(export.chosen, unit, say)
    if export.own:
        _show_output(export.own, "conversations", say)
    for line in notes:
        say(line)


def _show_output(file: "Output", unit: str, say: Callable[[str], None]) -> None:
    total = file.written.total()
    lines = f" in {file.lines:,} lines" if file.lines != total else ""
    parts = ", ".join(f"{count:,} from {name}" for name, count in file.written.most_common())
    say(f"Wrote {total:,} {unit}{lines} to {file.path}" + (f": {parts}." if parts else "."))
    if file.fitted:
        say(f"  Fitted {file.fitted:,} of them to the model's template.")
    if file.in_words:
        say(f"  In {file.in_words:,}, tools are plain text, since the template cannot show them.")
    for reason, count in file.left_out.most_common():
        say(f"  Left out {count:,}: {reason}.")
    for doubt in file.casting.doubts():
        say(f"  {doubt}")

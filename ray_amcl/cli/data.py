"""`data` and `export`: what comes in, and what goes out."""

from pathlib import Path
from typing import Annotated

import typer

from ray_amcl.cli import output
from ray_amcl.cli.arguments import AsJson, Changes, RunPath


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
    """Show what is read from a corpus: its format, counts and overlap."""
    from ray_amcl.cli.descriptions import show_audit
    from ray_amcl.config.loading import load_config
    from ray_amcl.corpus.audit import describe, read_pairs

    config = load_config({"data.path": path}, changes or []).data
    if pairs:
        for pair in read_pairs(config):
            output.show_json(pair, indent=None)
    else:
        (output.show_json if as_json else show_audit)(describe(config))


def export(
    run: RunPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The JSON Lines file to write.")],
    changes: Changes = None,
    pairs: Annotated[
        int | None,
        typer.Option(min=1, help="How many. By default, all that got more than an even share."),
    ] = None,
) -> None:
    """Write the pairs that a run favoured, as chat messages to train any model on."""
    from ray_amcl.api.export import export_pairs

    counts = export_pairs(run, out, pairs, changes or [])
    parts = ", ".join(f"{count:,} from {name}" for name, count in counts.items())
    output.say(f"Wrote {sum(counts.values()):,} pairs to {out}: {parts}.")

"""The commands that use a finished run's model."""

import io
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ray_amcl.cli import output
from ray_amcl.cli.arguments import AsJson, Changes, RunPath, source_and_changes
from ray_amcl.errors import UserError


def evaluate(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN] [KEY=VALUE]...", help="A run's folder, and changes to its config."
        ),
    ] = None,
    replies: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score these, one a line, in place of a run."),
    ] = None,
    references: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The true response to each.")
    ] = None,
    contexts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What each replies to, for coherence and relevance."),
    ] = None,
    each: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write every reply's scores, as JSON Lines."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a run on its test split again, or score a file of replies."""
    from ray_amcl.cli.descriptions import show_metrics
    from ray_amcl.config.metrics import RELEVANCE_MODELS

    if each:
        _check_each(each, [path for path in (replies, references, contexts) if path])
    run, changes = source_and_changes(words, default="")
    if run and not (replies or references or contexts):
        from ray_amcl.api.finished import evaluate_run

        metrics = evaluate_run(Path(run), changes, each)
    elif replies and (references or contexts) and not run:
        from ray_amcl.metrics.files import evaluate_files

        metrics = evaluate_files(replies, references, contexts, changes, each)
    else:
        raise UserError("Give either a run's folder, or --replies with --references or --contexts.")
    models = [f"{name}@{commit}" for name, commit in RELEVANCE_MODELS.items()]
    if as_json:
        output.show_json(metrics | ({"relevance_models": models} if "relevance" in metrics else {}))
    else:
        show_metrics(metrics)
        if "relevance" in metrics:
            output.say(f"relevance is by {' and '.join(models)}.")


def _check_each(each: Path, inputs: list[Path]) -> None:
    """Before the scores are computed, which may take minutes."""
    if not each.parent.is_dir():
        raise UserError(f"--each: there is no folder {each.parent}.")
    if each.is_symlink() or (each.exists() and not each.is_file()):
        raise UserError(f"--each: {each} is not a plain file.")
    if each.resolve() in map(Path.resolve, inputs):
        raise UserError(f"--each would replace {each}, which is being scored.")


def generate(
    run: RunPath,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE] [KEY=VALUE]...", help="The contexts, and changes to the config."
        ),
    ] = None,
    contexts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A context a line, as text or JSON. By default, standard input."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Reply to each context in a file, a reply a line."""
    from ray_amcl.corpus.contexts import read_contexts

    file, changes = source_and_changes(words, default="-")
    items = read_contexts(contexts or file)
    from ray_amcl.api.finished import Responder

    responder = Responder(run, changes)
    if as_json:
        for context, samples in zip(items, responder.sample(items), strict=True):
            more = {"samples": samples} if len(samples) > 1 else {}
            output.show_json({"context": context, "reply": samples[0], **more}, indent=None)
    else:
        for reply in responder.reply(items):
            output.say(" ".join(reply.split()))


def chat(run: RunPath, changes: Changes = None) -> None:
    """Talk with a run's model. An empty line starts afresh, and Ctrl-D ends."""
    from ray_amcl.api.finished import Responder

    responder, turns = Responder(run, changes or []), list[str]()
    output.note("An empty line starts afresh, and Ctrl-D ends.", "dim")
    if isinstance(sys.stdin, io.TextIOWrapper):  # or a bad byte takes the lines after it along
        sys.stdin.reconfigure(errors="replace")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            line = input("> " if sys.stdin.isatty() else "").strip()
            try:
                if "\N{REPLACEMENT CHARACTER}" in line:
                    raise UserError("That line is not UTF-8 text. Set your terminal to UTF-8.")
                turns = [*turns, line, *responder.reply([[*turns, line]])] if line else []
            except UserError as error:
                output.note(f"{error} It is left out.", "yellow")
                continue
            for reply in turns[-1:]:
                output.say(reply)

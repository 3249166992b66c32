"""The `ray-amcl` command. Commands import what they need, so help and mistakes answer at once."""

import io
import logging
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from ray_amcl.cli import judge, output
from ray_amcl.collector import collect_rarely
from ray_amcl.errors import RunError, Terminated, UserError, stopping_on_sigterm

app = typer.Typer(
    help="Train dialogue models under a curriculum, and learn whether it helped.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(judge.app, name="judge")

Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CONFIG] [KEY=VALUE]...",
        help="A preset or a YAML file (by default demo), and changes to it.",
    ),
]
Changes = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Changes to the config.")
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A finished run's folder.")]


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


@app.command()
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
    from ray_amcl.data.corpus import describe, read_pairs
    from ray_amcl.data.mixing import load_with_sources

    config = load_config({"data.path": path}, changes or []).data
    if pairs:
        for pair in read_pairs(config):
            output.show_json(pair, indent=None)
    else:
        audit = describe(config)
        if config.sources:
            audit["sources"] = load_with_sources(config).audit["sources"]
        (output.show_json if as_json else show_audit)(audit)


@app.command()
def score(out: Out, words: Words = None) -> None:
    """Score each training pair's difficulty, and analyse the scores."""
    from ray_amcl.config.loading import as_layer, build_config, run_layers

    source, changes = _source_and_changes(words)
    config = build_config([*run_layers(source), as_layer(changes)])  # no policy plays a part
    from ray_amcl.api.local import score_here

    with output.progress_bars() as progress:
        score_here(config, out, progress)
    report(out)


@app.command()
def train(out: Out, words: Words = None) -> None:
    """Train one model. The same command again resumes it."""
    from ray_amcl.config.loading import load_config

    config = load_config(*_source_and_changes(words))
    with _resumable():
        from ray_amcl.api.local import train_here

        with output.progress_bars() as progress:
            train_here(config, out, progress, own_process=True)
    report(out)


@app.command()
def sweep(
    words: Words = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for the results.")
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(help="A Ray cluster to join, such as auto. By default, Ray starts here."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the trials and what they need, and run none.")
    ] = False,
) -> None:
    """Train every arm on every seed under Ray Tune. The same command again resumes it."""
    from ray_amcl.cluster.search import waves
    from ray_amcl.config.sweep import load_sweep
    from ray_amcl.store.sweep_folder import SweepFolder

    plan = load_sweep(*_source_and_changes(words))
    if plan.config.leave_out:
        from ray_amcl.data.mixing import source_configs

        plan = plan.leaving_out(list(source_configs(next(waves(plan, None))[0].config.data)))
    folder = SweepFolder(out) if out else None
    trials = next(waves(plan, folder))
    plan.warn_of_unused_keys(trials)
    if dry_run:
        from ray_amcl.cli.descriptions import show_trials

        show_trials(plan, trials, folder)
        return
    if out is None:
        raise UserError("A sweep needs --out DIR.")
    with _resumable():
        from ray_amcl.cluster.sweep import run_sweep

        with output.progress_bars() as progress:
            failures = run_sweep(plan, out, address, progress, lambda: _is_settled(out))
    for name, cause in failures.items():
        output.note(f"{name} failed: {cause}", "red")
    report(out)
    if failures:
        raise RunError(f"{len(failures)} trial(s) failed. The same command tries them again.")


@app.command()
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
    run, changes = _source_and_changes(words, default="")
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


@app.command()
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
    from ray_amcl.data.contexts import read_contexts

    file, changes = _source_and_changes(words, default="/dev/stdin")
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


@app.command()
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


@app.command()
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


@app.command()
def check(words: Words = None, as_json: AsJson = False) -> None:
    """Train each model briefly on this machine's device and on its CPU, and compare them."""
    from ray_amcl.api.check_device import check_device
    from ray_amcl.cli.descriptions import show_check

    found = list(check_device(*_source_and_changes(words)))
    (output.show_json if as_json else show_check)(found)
    if unlike := [each["model"] for each in found if not each["agrees"]]:
        raise RunError(f"Unlike the CPU in fp32: {', '.join(unlike)}. Try train.precision=fp32.")


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep, a run or a scoring.")],
) -> None:
    """Write the verdict and the page again. The sweep may be unfinished."""
    from ray_amcl.report.writing import write_report

    output.show_summary(write_report(folder))


def _is_settled(out: Path) -> bool:
    from ray_amcl.report.sweeps import Sweep
    from ray_amcl.report.verdict import compare
    from ray_amcl.store.sweep_folder import SweepFolder

    outcomes = {each.outcome for each in compare(Sweep(SweepFolder(out)))}
    return outcomes <= {"better", "worse", "not compared"}


def _source_and_changes(words: list[str] | None, default: str = "demo") -> tuple[str, list[str]]:
    # A grid's trials have `=` in their folders' names.
    if words and ("=" not in words[0] or os.path.exists(words[0])):  # noqa: PTH110
        return words[0], words[1:]
    return default, words or []


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        with stopping_on_sigterm():
            yield
    except KeyboardInterrupt as stop:
        output.note(f"Stopped. To resume, run: {shlex.join(['ray-amcl', *sys.argv[1:]])}")
        raise typer.Exit(143 if isinstance(stop, Terminated) else 130) from None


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

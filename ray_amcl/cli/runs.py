"""The commands that train or score into a folder, and `report`."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from ray_amcl.cli import output
from ray_amcl.cli.arguments import AsJson, Out, Words, source_and_changes
from ray_amcl.config.presets import describe_presets
from ray_amcl.errors import RunError, Terminated, UserError, stopping_on_sigterm

Command = TypeVar("Command", bound=Callable[..., None])


def _with_presets(kind: str) -> Callable[[Command], Command]:
    def add_to_help(command: Command) -> Command:
        # Click does not wrap a paragraph that opens with \b.
        command.__doc__ = "\n\n\b\n".join([command.__doc__ or "", *describe_presets(kind)])
        return command

    return add_to_help


def score(out: Out, words: Words = None) -> None:
    """Score each training pair's difficulty, and analyse the scores."""
    from ray_amcl.cli.settings import layers_of
    from ray_amcl.config.loading import build_config

    # No policy plays a part, so no key is called unused.
    config = build_config(layers_of(words))
    from ray_amcl.api.local import score_here

    with output.progress_bars() as progress:
        score_here(config, out, progress)
    report(out)


@_with_presets("run")
def train(out: Out, words: Words = None) -> None:
    """Train one model. The same command again resumes it.

    Given a sweep's folder, it trains the arm to use once more, on all your conversations.
    """
    from ray_amcl.cli.settings import run_config

    config = run_config(words, out)
    with _resumable():
        from ray_amcl.api.local import train_here

        with output.progress_bars() as progress:
            train_here(config, out, progress, own_process=True)
    report(out)


@_with_presets("sweep")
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
    from ray_amcl.api import sweep as api
    from ray_amcl.store.sweep_folder import SweepFolder

    source, changes = source_and_changes(words)
    if dry_run:
        from ray_amcl.cli.descriptions import show_trials
        from ray_amcl.cluster.session import cluster_address

        folder = SweepFolder(out) if out else None
        plan, trials = api.checked_plan(source, changes, folder, address)
        show_trials(plan, trials, folder, is_local=cluster_address(address) is None)
        return
    if out is None:
        raise UserError("A sweep needs --out DIR.")
    with _resumable(), output.progress_bars() as progress:
        swept = api.sweep(source, changes, out=out, address=address, progress=progress)
    output.show_summary(swept.summary)
    if swept.failures:
        raise RunError(f"{len(swept.failures)} trial(s) failed. The same command tries them again.")


def check(words: Words = None, as_json: AsJson = False) -> None:
    """Train each model briefly on this machine's device and on its CPU, and compare them."""
    from ray_amcl.api.check_device import check_device
    from ray_amcl.cli.descriptions import show_check

    found = list(check_device(*source_and_changes(words)))
    (output.show_json if as_json else show_check)(found)
    if unlike := [each["model"] for each in found if not each["agrees"]]:
        raise RunError(f"Unlike the CPU in fp32: {', '.join(unlike)}. Try train.precision=fp32.")


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep, a run or a scoring.")],
) -> None:
    """Write the verdict and the page again. The sweep may be unfinished."""
    from ray_amcl.report.writing import write_report

    output.show_summary(write_report(folder))


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        with stopping_on_sigterm():
            yield
    except KeyboardInterrupt as stop:
        output.note(f"Stopped. To resume, run: {shlex.join(['ray-amcl', *sys.argv[1:]])}")
        raise typer.Exit(143 if isinstance(stop, Terminated) else 130) from None

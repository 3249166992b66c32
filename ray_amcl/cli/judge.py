"""`ray-amcl judge`: blind comparison of replies by people."""

from pathlib import Path
from typing import Annotated

import typer

from ray_amcl.cli.output import say, show_summary
from ray_amcl.errors import UserError

app = typer.Typer(help="Have people compare the replies of runs, blind.", no_args_is_help=True)


@app.command()
def make(
    runs: Annotated[
        list[str], typer.Argument(help="Two or more finished runs, each as RUN or NAME=RUN.")
    ],
    out: Annotated[Path, typer.Option(help="A folder for the raters' page and your key.")],
    items: Annotated[int, typer.Option(min=1, help="The most conversations to show.")] = 100,
    criterion: Annotated[
        list[str] | None,
        typer.Option(
            help="NAME or NAME=QUESTION, once for each. By default overall for two runs, and "
            "fluency, relevance and diversity for more."
        ),
    ] = None,
    samples: Annotated[int, typer.Option(min=1, help="Replies to show from each run.")] = 1,
    split: Annotated[str, typer.Option(help="test or validation.")] = "test",
    seed: Annotated[int, typer.Option(min=0, help="Picks and shuffles the items.")] = 0,
) -> None:
    """Write a page for raters, and a key to keep from them."""
    from ray_amcl.judging.study import ANSWERS, KEY, PAGE, make_study

    key = make_study(
        runs, out, items=items, criteria=criterion or (), samples=samples, split=split, seed=seed
    )
    say(f"Send {out / PAGE} to each rater: it has {len(key.items)} conversations.")
    say(f"Keep {out / KEY} from them.")
    say(f"Put their files in {out / ANSWERS}, then run: ray-amcl judge tally {out}")


@app.command()
def tally(
    study: Annotated[Path, typer.Argument(help="The folder that `judge make` wrote.")],
    files: Annotated[
        list[Path] | None, typer.Argument(help="Answers files; by default all in STUDY/answers.")
    ] = None,
    majority: Annotated[
        bool, typer.Option("--majority", help="Let a majority win an item, not only all raters.")
    ] = False,
) -> None:
    """Count the raters' answers. A bad file is named and left out, and the rest are counted."""
    from ray_amcl.judging import tally as counting

    result = counting.tally(study, files or (), majority)
    show_summary(result.summary)
    if result.refusals:
        raise UserError("\n".join(result.refusals))

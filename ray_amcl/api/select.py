"""The conversations of a heap that are worth adding to the user's own, written to a file."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ray_amcl.api.fitting import fit_to
from ray_amcl.api.select_commands import NextCommands
from ray_amcl.cluster.scan import heap_of
from ray_amcl.config.data import DataConfig
from ray_amcl.config.layers import Layer, flatten, nest
from ray_amcl.config.loading import Overrides, as_layer, load_config
from ray_amcl.config.selection import SelectionConfig
from ray_amcl.config.validation import validate
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.corpus.own import all_conversations
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.export.export import Export, Rank
from ray_amcl.export.files import STANDARD_OUTPUT, all_or_none, check_free
from ray_amcl.export.forms import Form
from ray_amcl.plugins import local_modules
from ray_amcl.progress import Progress, quiet
from ray_amcl.reading.outputs import page_of
from ray_amcl.reading.places import Placed, about_files
from ray_amcl.report.page import Page
from ray_amcl.report.selection_opening import Outcome
from ray_amcl.report.selection_page import selection_page
from ray_amcl.selection.choice import Selection, choose

SECTIONS = ("data", "selection")
MODEL_KEYS = ("model.path", "model.revision")
RESERVE = 1.2  # for those that the form or the model's template cannot carry


@dataclass
class Selected:
    chosen: list[Placed]  # as they were written
    selection: Selection
    export: Export
    report: Page
    page: Path | None  # where that was written. Standard output has no folder for it


def select(
    path: str | Path,
    out: str | Path,
    overrides: Overrides = (),
    *,
    form: Form = "messages",
    own: str | Path | None = None,
    address: str | None = None,
    workers: int | None = None,
    progress: Progress = quiet,
) -> Selected:
    """Write to `out` what `data.sources` holds like the conversations in `path`, and a page.

    The overrides are keys of `data` and `selection`, `seed`, and `model.path` to fit each
    conversation to that model's chat template.
    """
    changes = flatten(nest(as_layer(overrides)))
    data, config, seed, model = _settings(path, changes)
    out = Path(out)
    export = Export(out, form, Path(own) if own else None, fit_to(**model), ranked=True)
    beside = None if out == STANDARD_OUTPUT else page_of(out)
    if beside:
        check_free(beside, "--out, since its page goes there")
        if own and Path(own).resolve() == beside.resolve():
            raise UserError(f"The page goes to {beside}. Choose another --own.")
    mine, held_out = all_conversations(data)
    with heap_of(data, address, progress, workers, local_modules([config.method])) as heap:
        conversations = [each.conversation for each in mine]
        selection = choose(conversations, heap, config, held_out, seed, RESERVE)

    left_out = export.own.left_out if export.own else Counter[str]()
    # The own lines need the same columns, with values that no filter for the best would drop.
    first = Rank(0, float(max(selection.review.shortlist, default=0)))
    for placed in held_out.clean(mine, left_out) if held_out else mine:
        export.add_own(placed, first)
    taken = _take(selection, config, export)
    export.chosen.left_out.update({why: len(each) for why, each in selection.refused.items()})
    commands = NextCommands(str(path), out, changes, form, address)
    outcome = Outcome(
        selection,
        config,
        mine,
        taken,
        export.chosen.left_out,
        commands.to_test(),
        commands.to_write,
        bool(model["path"]),
    )
    page = selection_page(f"Selection {out.name}", outcome)
    notes = load_prepared(data, hold_out=False).audit["notes"]
    page.caveats.extend(f"Your own corpus. {note}" for note in about_files(notes))
    with all_or_none(out, export.own.path if export.own else None, beside):
        export.write()
        if beside:
            page.write(beside)
    return Selected([selection.ranked[each] for each in taken], selection, export, page, beside)


def _take(selection: Selection, config: SelectionConfig, export: Export) -> list[int]:
    """The indices of those that are written. A count is made up from further down the ranking,
    where the form cannot carry some. A cut or a budget of tokens is not."""
    candidates = selection.ranked[: None if config.records else selection.amount]
    taken: list[int] = []
    for index, placed in enumerate(candidates):
        if len(taken) == selection.amount:
            break
        rank = Rank(len(taken) + 1, float(selection.review.shortlist[index]))
        if (offer := export.offer(placed)) and export.take(offer, rank):
            taken.append(index)
    return taken


def _settings(path: str | Path, changes: Layer) -> tuple[DataConfig, SelectionConfig, int, Layer]:
    """The last is the model's `path` and `revision`."""
    model = {key.removeprefix("model."): changes.get(key) for key in MODEL_KEYS}
    layer = nest({key: value for key, value in changes.items() if key not in MODEL_KEYS})
    config = validate(SelectionConfig, layer.pop("selection", {}), "selection.")
    for key in sorted(layer.keys() - {"data", "seed"}):
        hint = did_you_mean(key, [*SECTIONS, "seed", *MODEL_KEYS])
        raise UserError(f"select has no use for {next(iter(flatten({key: layer[key]})))}. {hint}")
    run = load_config({"data.path": str(path)}, layer)
    return run.data, config, run.seed, model

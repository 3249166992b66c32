"""What a run or a sweep chose, read again from the user's files, for training any model."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ray_amcl.api.finished import reopened_config
from ray_amcl.api.fitting import fit_to
from ray_amcl.api.run_choice import choice_of
from ray_amcl.config.layers import flatten, nest
from ray_amcl.config.loading import Overrides, as_layer
from ray_amcl.corpus.leaks import held_out_of
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.corpus.own import all_conversations, training_conversations
from ray_amcl.corpus.splitting import TRAIN
from ray_amcl.errors import UserError
from ray_amcl.export.export import Export, Offer
from ray_amcl.export.files import STANDARD_OUTPUT, all_or_none
from ray_amcl.export.forms import Form
from ray_amcl.reading.places import as_read_today
from ray_amcl.report.last_steps import describe_recipe, recipe_of, trl_command
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.recipe import Recipe
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.sweeps import Sweep
from ray_amcl.verdict.worth import worth_of_pools


@dataclass
class Exported:
    export: Export
    notes: list[str] = field(default_factory=list)


def export_choice(
    folder: Path,
    out: Path,
    overrides: Overrides = (),
    *,
    form: Form = "messages",
    count: int | None = None,
    by_pair: bool = False,
    own: Path | None = None,
) -> Exported:
    """Write `count` conversations, or `by_pair` that many replies after all their earlier turns."""
    seeds, dropped, notes, recipe = _runs_to_export(folder)
    # Seeds that rotate have other pairs, and make other selections. The first stands for them.
    runs = [run for run in seeds if run.settings["data.seed"] == seeds[0].settings["data.seed"]]
    changes = flatten(nest(as_layer(overrides)))
    model = {key: changes.pop(f"model.{key}", None) for key in ("path", "revision")}
    config = reopened_config(runs[0].folder, changes)
    if config.model.trained and not model["path"]:
        model = {"path": str(runs[0].folder.model)}
    export = Export(out, form, own, fit_to(**model))
    choice = choice_of(runs, dropped, config)

    prepared = load_prepared(config.data)
    held_out, mine = held_out_of(prepared), training_conversations(prepared, config.data)
    if choice.has_sources:
        # Once the seeds have rotated, no part is the held-out one, unless the files name it.
        kept, apart = (mine, held_out) if runs == seeds else all_conversations(config.data)
        left_out = export.own.left_out if export.own else Counter[str]()
        today = as_read_today(kept, config.data)
        for placed in apart.clean(today, left_out) if apart else today:
            export.add_own(placed)
        held = len(np.unique(prepared.conversations[prepared.splits > TRAIN]))
        if own and apart and held:
            notes.append(f"{held:,} of your own conversations are held out, and not in {own}.")
    elif own:
        raise UserError("--own needs data.sources: without, all that is exported is your own.")

    offers: dict[str, list[tuple[float, Offer]]] = defaultdict(list)
    candidates = as_read_today(choice.others() if choice.has_sources else mine, config.data)
    for placed in held_out.clean(candidates, export.chosen.left_out):
        pairs = choice.pairs[placed.place]
        for some in [[pair] for pair in pairs] if by_pair else [pairs]:
            reply = choice.reply_in(placed, some[0]) if by_pair else None
            if (pool := choice.pool_of(placed.place, some)) is None:
                export.chosen.left_out["conversations that the run did not choose from"] += 1
            elif offer := export.offer(placed, reply):
                offers[pool].append((choice.favour_of(some), offer))

    choice.take(offers, export.take, count)
    with all_or_none(out, own):
        export.write()
    if count and (written := export.chosen.written.total()) < count:
        notes.append(f"{count:,} were asked for, and these {written:,} are all that there are.")
    notes += choice.notes()
    if recipe and not count:  # or the file is not what was tested
        notes += _how_to_train(recipe, export, form)
    return Exported(export, notes)


def _how_to_train(recipe: Recipe, export: Export, form: Form) -> list[str]:
    if not (lines := describe_recipe(recipe)):
        return []
    said, files = [f"The tested recipe: {' '.join(lines)}"], [export.chosen, export.own]
    paths = [each.path for each in files if each and each.path != STANDARD_OUTPUT]
    if recipe.steps and recipe.trial.is_pretrained and form != "original":
        command = trl_command(recipe, *paths) if len(paths) == 2 else "add --own FILE."
        said.append(f"To follow it with TRL, from a clone of ray-amcl: {command}")
    return said


def _runs_to_export(path: Path) -> tuple[list[Run], list[str], list[str], Recipe | None]:
    """Those of one setting, the pools that the report says to drop, notes, and a sweep's recipe."""
    if SweepFolder(path).manifest_file.exists():
        group = (advice := Advice(Sweep(SweepFolder(path)))).require_use()
        runs, notes = list(group.finished.values()), [f"The verdict says to use {group.name}."]
        runs.sort(key=lambda run: run is not group.first_to_add)
        advised, recipe = advice.sources, recipe_of(advice)
    else:
        RunFolder(path).settings()  # refuses a folder that is no run
        runs, notes, advised, recipe = [Run(RunFolder(path))], [], {}, None
    for run in runs:
        run.folder.require_whole("pairs.pt")
        if run.state != "finished":
            raise UserError(f"{path} has not finished. Repeat its command first.")
    dropped = [
        name for name, each in (worth_of_pools(runs) | advised).items() if each.advice == "drop"
    ]
    return runs, dropped, notes, recipe

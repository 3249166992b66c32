"""A sweep's plan, read back from its folder, so that no preset or default has a say in it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from ray_amcl.config.layers import Layer, Preset, flatten, nest
from ray_amcl.config.loading import Overrides, as_layer
from ray_amcl.config.sweep import SweepPlan, load_sweep
from ray_amcl.errors import UserError
from ray_amcl.store import migrations
from ray_amcl.store.sweep_folder import Entry, Manifest, SweepFolder

_FROM_TRIALS = ("base", "arms", "grid", "leave_out")


@dataclass(frozen=True)
class StoredPlan(SweepPlan):
    settings: list[tuple[Entry, Layer]]  # a trial of each setting, and all of its run's keys

    def groups(self) -> list[tuple[str, Layer]]:
        """An arm that was added later may lack some of the grid's cells."""
        return _distinct((entry.arm, entry.cell) for entry, _ in self.settings)

    def layers(self, arm: str, varied: Layer) -> list[Layer]:
        """A setting that a search has yet to try is a change to the first one of its group."""
        group = [
            (entry, stored)
            for entry, stored in self.settings
            if entry.arm == arm and entry.cell.items() <= varied.items()
        ]
        for entry, stored in group:
            if entry.cell | entry.sampled == varied:
                return [stored, {}, {}, self.overrides]
        entry, stored = group[0]
        sampled = {key: value for key, value in varied.items() if key not in entry.cell}
        return [stored, {}, sampled, self.overrides]


def stored_plan(folder: SweepFolder, overrides: Overrides = ()) -> StoredPlan:
    """Seeds among the `overrides` are added to those that have a trial."""
    manifest, given = folder.read(), as_layer(overrides)
    if fixed := [key for key in given if key.partition(".")[0] in _FROM_TRIALS]:
        raise UserError(f"{fixed[0]}: the trials in {folder.path} fix it. Use a sweep's file.")
    trials, settings = manifest.trials, _settings(folder, manifest)
    values = nest(manifest.scheduling or _earlier_scheduling(folder, manifest))
    space = manifest.search["space"] if manifest.search else {}
    if manifest.search:
        values["search"] |= {"method": manifest.search["method"], "space": space}
    for key in ("baseline", "metric", "split", "note", "published"):
        values[key] = getattr(manifest, key)
    values["grid"] = {key: _distinct(each.cell[key] for each in trials) for key in trials[0].cell}
    values["arms"] = {  # a walk leaves alone the keys that an arm sets itself
        entry.arm: {key: flatten(stored).get(key) for key in space if key not in entry.sampled}
        for entry, stored in settings
    }
    plan = load_sweep(values | {"base": {}}, given)
    seeds = _distinct([*(each.seed for each in trials), *plan.config.seeds])
    config = plan.config.model_copy(update={"seeds": tuple(seeds)})
    return StoredPlan(config, [], plan.overrides, settings)


def _settings(folder: SweepFolder, manifest: Manifest) -> list[tuple[Entry, Layer]]:
    chosen: dict[str, Entry] = {}
    for entry in manifest.trials:
        run, known = folder.run(entry.name), chosen.get(entry.setting)
        # One that has started also knows which sources it found.
        if run.enrolled and not (known and folder.run(known.name).started):
            chosen[entry.setting] = entry
    for entry in manifest.trials:
        if entry.setting not in chosen:
            raise UserError(
                f"{folder.path / entry.name} has lost its settings. Repeat the sweep's own command."
            )
    return [
        (entry, Preset(folder.run(entry.name).settings(), str(folder.path)))
        for entry in chosen.values()
    ]


def _earlier_scheduling(folder: SweepFolder, manifest: Manifest) -> Layer:
    runs = (folder.run(entry.name) for entry in manifest.trials)
    return migrations.scheduling(asdict(manifest), [run.settings() for run in runs if run.enrolled])


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({json.dumps(value): value for value in values}.values())

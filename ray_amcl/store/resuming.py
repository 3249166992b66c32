"""What a command means in a folder that holds its work: the same as when the work began.

A default or a preset may have changed since. The stored value then stands.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ray_amcl.config.layers import Layer, flatten
from ray_amcl.config.loading import build_config
from ray_amcl.config.sweep import SweepPlan, Trial
from ray_amcl.errors import UserError
from ray_amcl.store.migrations import kept_values
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import Entry, SweepFolder


def kept_settings(layers: Sequence[Layer], stored: Layer) -> Layer:
    """The layer to lay over a command's own, so that it goes on with what is `stored`."""
    kept: Layer = {}
    for _ in range(2):  # a value that is kept, such as the policy, may change another's default
        wanted = flatten(build_config([*layers, kept]).plain())
        kept = kept | kept_values(flatten(stored), layers, wanted)
    return kept


class _Begun(NamedTuple):
    """A setting of which a trial is stored. Its settings are by dotted key."""

    arm: str
    stored: Layer
    wanted: Layer  # by today's defaults
    kept: Layer
    started: bool


def as_begun(sweep: SweepPlan, trials: list[Trial], folder: SweepFolder | None) -> list[Trial]:
    """These trials with what their stored seeds keep. A new setting takes that of the others."""
    begun = _begun_settings(sweep, trials, folder) if folder else {}
    if not any(each.kept for each in begun.values()):
        return trials
    kept = {}
    for setting, trial in {trial.setting: trial for trial in trials}.items():
        layers = sweep.layers(trial.arm, trial.cell | trial.sampled)
        kept[setting] = _inherited(trial, layers, list(begun.values()))
        if own := begun.get(setting):
            # A trial that never read its corpus does not know which sources it would have found.
            agreed = {k: v for k, v in kept[setting].items() if own.stored.get(k) == v}
            kept[setting] = (agreed if own.started else kept[setting]) | own.kept
    return [sweep.keeping(trial, kept[trial.setting]) for trial in trials]


def _begun_settings(
    sweep: SweepPlan, trials: list[Trial], folder: SweepFolder
) -> dict[str, _Begun]:
    entries: list[Entry | Trial] = [
        *(stored.trials if (stored := folder.stored()) else ()),
        *trials,
    ]
    runs: dict[str, tuple[Entry | Trial, RunFolder]] = {}
    for entry in entries:
        run, known = folder.run(entry.name), runs.get(entry.setting)
        if entry.arm in sweep.config.arms and run.enrolled and not (known and known[1].started):
            runs[entry.setting] = entry, run
    begun = {}
    for setting, (entry, run) in runs.items():
        layers = sweep.layers(entry.arm, entry.cell | entry.sampled)
        with suppress(UserError):  # another sweep, or a damaged one: `check` says which
            was, wanted = flatten(run.settings()), flatten(build_config(layers).plain())
            kept = kept_settings(layers, was)
            begun[setting] = _Begun(entry.arm, was, wanted, kept, run.started)
    return begun


def _inherited(trial: Trial, layers: Sequence[Layer], begun: list[_Begun]) -> Layer:
    wanted = flatten(trial.config.plain())
    offered: Layer = {}
    for each in sorted(begun, key=lambda each: each.arm == trial.arm):  # its own arm's go on top
        # These mean nothing to another model, or among other sources.
        depends = {"model.": "model.name", "data.only": "data.sources"}
        foreign = [keys for keys, on in depends.items() if each.wanted.get(on) != wanted.get(on)]
        offered |= {k: v for k, v in each.kept.items() if not k.startswith((*foreign,))}
    return kept_settings(layers, offered)

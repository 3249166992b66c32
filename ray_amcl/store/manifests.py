"""What a command adds to a sweep's folder, and what it may not change there."""

from collections.abc import Sequence

from ray_amcl.config.sweep import SweepPlan, Trial
from ray_amcl.errors import UserError
from ray_amcl.store.locks import refuse_changes
from ray_amcl.store.sweep_folder import Entry, Manifest, SweepFolder


def refuse_other_settings(trials: Sequence[Trial], sweep: SweepPlan, folder: SweepFolder) -> None:
    for trial, entry in siblings(trials, manifest_with(trials, sweep, folder)):
        folder.run(entry.name).refuse_other_config(sweep.on_seed(trial.config, entry.seed))


def manifest_with(trials: Sequence[Trial], sweep: SweepPlan, folder: SweepFolder) -> Manifest:
    """The folder's trials and these. Seeds, arms and grid values may be added, not changed."""
    config = sweep.config
    search = (
        config.search.model_dump(mode="json", include={"method", "space"})
        if config.search
        else None
    )
    if search and config.search and config.search.one_seed:
        search["seed"] = config.seeds[0]
    entries: dict[str, Entry] = {}
    if stored := folder.stored():
        _refuse_another_sweep(sweep, search, stored, folder)
        entries = {entry.name: entry for entry in stored.trials}
    for trial in trials:
        entries[trial.name] = Entry(
            trial.name, trial.setting, trial.arm, trial.config.seed, trial.cell, trial.sampled
        )
    # Looks that were taken stay taken, whatever a later command says.
    looks = [len(config.seeds), config.max_seeds] if config.max_seeds else None
    if stored and stored.looks:
        counts = [*stored.looks, *(looks or ()), len({entry.seed for entry in entries.values()})]
        looks = [min(counts), max(counts)]
    verdict = sweep.baseline, config.metric, config.split
    rest = config.note, config.published, config.scheduling()
    return Manifest(*verdict, [*entries.values()], search, looks, *rest)


def siblings(trials: Sequence[Trial], manifest: Manifest) -> list[tuple[Trial, Entry]]:
    """Each setting among `trials`, with every entry that has it, whatever its seed."""
    settings = {trial.setting: trial for trial in trials}
    return [
        (settings[entry.setting], entry) for entry in manifest.trials if entry.setting in settings
    ]


def _refuse_another_sweep(
    sweep: SweepPlan, search: object, stored: Manifest, folder: SweepFolder
) -> None:
    arms = list(dict.fromkeys(entry.arm for entry in stored.trials))
    was = {"grid": sorted(stored.trials[0].cell), "search": str(stored.search)}
    now = {"grid": sorted(sweep.config.grid), "search": str(search)}
    refuse_changes(folder.path, was, now)
    if not set(arms) & set(sweep.config.arms):
        raise UserError(
            f"{folder.path} holds a different sweep, with the arms {', '.join(arms)}. "
            "Choose another --out."
        )

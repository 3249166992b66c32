"""A sweep, from its settings to its run folders. Nothing starts until every trial is sound."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from ray_amcl.cluster.cost import describe_cost
from ray_amcl.cluster.launcher import Launcher
from ray_amcl.cluster.room import Machine, require_room
from ray_amcl.cluster.scan import heap_of
from ray_amcl.cluster.search import waves
from ray_amcl.cluster.session import cluster_address, connected
from ray_amcl.cluster.sharing import describe_work, shares_among
from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import SweepPlan, Trial
from ray_amcl.errors import UserError, stopping_on_sigterm
from ray_amcl.plugins import local_modules
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.progress import Progress, quiet
from ray_amcl.store.manifests import manifest_with, refuse_other_settings, siblings
from ray_amcl.store.sweep_folder import Manifest, SweepFolder
from ray_amcl.training.hardware import Hardware
from ray_amcl.verdict.comparison import compare
from ray_amcl.verdict.sweeps import Sweep

log = logging.getLogger(__name__)


def run_sweep(
    sweep: SweepPlan,
    out: Path,
    address: str | None = None,
    progress: Progress = quiet,
) -> dict[str, str]:
    """Run the trials that `out` lacks. Gives the cause of each failure, by the trial's name."""
    folder, address = SweepFolder(out.absolute()), cluster_address(address)
    later = waves(sweep, folder)
    first = next(later)
    preparation = Preparation(
        most_exemplars=max(trial.config.model.exemplars_needed() for trial in first)
    )
    preparation.heap = partial(heap_of, address=address, progress=progress)
    check(_as_begun(first, folder, preparation), sweep, folder, preparation, local=address is None)
    if to_run := [each.config for each in first if folder.run(each.name).state != "finished"]:
        machine = Machine.for_trials(to_run, sweep.config.resources, address is None)
        require_room(to_run, machine, out)
    if not folder.stored() and (cost := describe_cost(sweep, preparation, address is None)):
        log.info(cost)
    failures: dict[str, str] = {}
    earlier: list[Trial] = []  # finished, of the waves so far
    with folder.lock(), ExitStack() as stack:
        launcher = None
        for wave in chain([first], later, _added_seeds(sweep, folder, failures)):
            trials = _as_begun(wave, folder, preparation)
            check(trials, sweep, folder, preparation, local=address is None)
            manifest = manifest_with(trials, sweep, folder)
            for trial in trials:
                (run := folder.run(trial.name)).reopen_if_damaged(model_needed=False)
                if run.state == "finished":
                    run.enrol(trial.config)  # its corpus may have moved
            wanted = [t for t in trials if folder.run(t.name).state in ("unfinished", "failed")]
            shares = shares_among([*earlier, *trials], sweep, folder, preparation.steps)
            if wanted:
                log.info(describe_work(wanted, shares))
            if wanted and launcher is None:
                configs = [trial.config for trial in trials]
                stack.enter_context(connected(address, own_modules(configs)))
                stack.enter_context(stopping_on_sigterm())  # Ray has put in a handler of its own
                launcher = Launcher(sweep.config, configs, folder, preparation, progress)
            folder.write(manifest)
            if wanted and launcher:
                failures |= launcher.run(wanted, shares)
            for trial in trials if not failures else ():
                (run := folder.run(trial.name)).forget_branches()
                if run.state == "pruned" and not trial.config.train.keep_optimiser:
                    run.forget_checkpoints()
            if sweep.config.search and sweep.config.search.method == "walk":
                earlier += [each for each in trials if folder.run(each.name).state == "finished"]
        if not (failures or first[0].config.train.keep_optimiser):
            _forget_beaten(folder)
    return failures


def _forget_beaten(folder: SweepFolder) -> None:
    """A finished trial's checkpoint is as large as its model, and a search leaves many."""
    if "seed" in (folder.read().search or {}):
        for group in Sweep(folder).groups:
            for setting in (each for each in group.settings if each is not group.chosen):
                for run in (each for each in setting.runs if each.state == "finished"):
                    run.folder.forget_checkpoints()


def _as_begun(trials: list[Trial], folder: SweepFolder, preparation: Preparation) -> list[Trial]:
    stored = folder.stored()
    runs = {
        entry.setting: folder.run(entry.name) for entry in reversed(stored.trials if stored else [])
    }
    return [
        replace(
            each, config=preparation.as_begun(each.config, folder.run(each.name), *runs.values())
        )
        for each in trials
    ]


def _added_seeds(
    sweep: SweepPlan, folder: SweepFolder, failures: dict[str, str]
) -> Iterator[list[Trial]]:
    """A wave for each. One that an earlier command began is finished before the next look."""
    while len(sweep.config.seeds) < (sweep.config.max_seeds or 0) and not failures:
        sweep = sweep.with_another_seed()
        seed = sweep.config.seeds[-1]
        if all(entry.seed != seed for entry in folder.read().trials) and _is_settled(folder):
            return
        yield [trial for trial in next(waves(sweep, folder)) if trial.config.seed == seed]


def _is_settled(folder: SweepFolder) -> bool:
    return all(
        each.outcome in ("better", "worse", "not compared")
        or bool(each.ruling and each.ruling.design_to_settle)  # it takes more conversations
        for each in compare(Sweep(folder))
    )


def check(
    trials: Sequence[Trial],
    sweep: SweepPlan,
    folder: SweepFolder,
    preparation: Preparation,
    local: bool,
) -> None:
    manifest = manifest_with(trials, sweep, folder)
    _refuse_other_heaps(trials, manifest, folder, preparation)
    made_from = {}
    for trial in {trial.basis: trial for trial in trials}.values():
        device = trial.config.train.device
        if device.startswith("cuda") and (device != "cuda" or sweep.config.resources.gpu == 0):
            raise UserError(
                f"train.device={device}: in a sweep, Ray hands out the GPUs. Set resources.gpu."
            )
        if local:
            Hardware.of(trial.config.train)
        preparation.check(trial.config)
        made_from[trial.basis] = preparation.fingerprints(trial.config)
    refuse_other_settings(trials, sweep, folder)
    for trial, entry in siblings(trials, manifest):
        basis = trial.setting, sweep.on_seed(trial.config, entry.seed).data.seed
        folder.run(entry.name).refuse_other_data(made_from.get(basis, {}))


def _refuse_other_heaps(
    trials: Sequence[Trial], manifest: Manifest, folder: SweepFolder, preparation: Preparation
) -> None:
    """An added seed or arm would bring a second heap into one verdict."""
    by_setting = {trial.setting: trial.config.data for trial in trials}
    for entry in manifest.trials:
        if (run := folder.run(entry.name)).heap():
            was = run.settings()["data"]
            named = {"sources": was["sources"], "only": was["only"]}
            alike = (
                d
                for d in by_setting.values()
                if d.model_dump(mode="json", include={*named}) == named
            )
            if data := by_setting.get(entry.setting) or next(alike, None):
                preparation.heaps.refuse_other(data, run)


def own_modules(configs: Sequence[RunConfig]) -> list[Path]:
    """The user's that a trial needs. Readers and attributes run in the driver alone."""
    names = {name for config in configs for name in (config.model.name, config.curriculum.policy)}
    names |= {name for config in configs for name in config.train.metrics}
    return local_modules(names)

"""The trials of a sweep, wave by wave: a grid or a random search is one wave, the rest several."""

from collections.abc import Iterator
from itertools import zip_longest

from ray_amcl.config.sweep import SweepPlan, Trial
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.sweeps import Sweep


def waves(sweep: SweepPlan, folder: SweepFolder | None) -> Iterator[list[Trial]]:
    """Run each wave before asking for the next. It keeps no state but what `folder` holds."""
    if sweep.config.search is None:
        yield [trial for arm, cell in sweep.groups() for trial in sweep.trials(arm, cell)]
        return
    from ray_amcl.cluster.arm_search import ArmSearch  # a sweep without one need not wait for Tune

    tried: dict[str, list[Trial]] = {}  # by setting, on every seed
    searches = [ArmSearch(sweep, sweep.config.search, *group) for group in sweep.groups()]
    for steps in zip_longest(*(each.waves(folder) for each in searches), fillvalue=[]):
        wave = [trial for step in steps for trial in step]
        for trial in wave:
            tried.setdefault(trial.setting, []).append(trial)
        yield [trial for trial in wave if trial.config.seed in sweep.searched_seeds]
    if folder and sweep.searched_seeds != sweep.config.seeds:
        for run in (folder.run(entry.name) for entry in folder.read().trials):
            if run.damaged("rounds", "generations"):  # `Sweep` would refuse it before its rebuild
                run.reopen_if_damaged(model_needed=False)
        chosen = [each.chosen.entries[0].setting for each in Sweep(folder).groups if each.chosen]
        if rest := [trial for setting in chosen for trial in tried.get(setting, [])[1:]]:
            yield rest

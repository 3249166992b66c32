"""A folder of results stands for the settings that it holds, and a refusal says how to go on."""

import json
import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ray_amcl.cluster.search import waves
from ray_amcl.config.loading import Overrides, Source
from ray_amcl.config.presets import presets
from ray_amcl.config.sweep import SweepPlan, Trial, load_sweep
from ray_amcl.errors import UserError
from ray_amcl.store.manifests import refuse_other_settings
from ray_amcl.store.plans import stored_plan
from ray_amcl.store.sweep_folder import SweepFolder


def sweep_plan(
    source: Source, changes: Overrides, folder: SweepFolder | None, address: str | None
) -> tuple[SweepPlan, list[Trial]]:
    """With its first wave of trials. It is refused if the `folder` holds another."""
    plan: SweepPlan | None = None
    try:
        if not isinstance(source, Mapping) and is_folder(source, "sweep"):
            plan = stored_plan(SweepFolder(Path(source)), changes)
        else:
            plan = load_sweep(source, changes)
        if plan.config.leave_out:
            from ray_amcl.reading.sources import source_configs

            data = next(waves(plan, folder))[0].config.data
            plan = plan.leaving_out(list(source_configs(data)))
        return plan, _first_wave(plan, folder)
    except UserError as error:
        if folder is None or (keys := _keys_to_resume(folder, plan)) is None:
            raise
        options = ["--address", address] if address else []
        raise with_way_on(error, "sweep", folder.path, *keys, *options) from error


def is_folder(source: str | Path, kind: str) -> bool:
    """A preset's name means the preset, since its results are often in a folder of that name."""
    return source not in presets(kind) and os.path.isdir(source)  # noqa: PTH112 - for any length


def _first_wave(plan: SweepPlan, folder: SweepFolder | None) -> list[Trial]:
    trials = next(waves(plan, folder))
    if folder:
        refuse_other_settings(trials, plan, folder)
    return trials


def _keys_to_resume(folder: SweepFolder, refused: SweepPlan | None) -> list[str] | None:
    """Those of the refused command's scheduling that the folder lacks, if it can take them.

    None if no command resumes the folder.
    """
    try:
        _first_wave(plan := stored_plan(folder), folder)
    except UserError:
        return None
    if refused and refused.config.arms.keys() & plan.config.arms:
        stored, wanted = plan.config.scheduling(), refused.config.scheduling()
        keys = [
            f"{key}={json.dumps(value, separators=(',', ':'))}".replace('"', "")
            for key, value in wanted.items()
            if value is not None and value != stored.get(key)
        ]
        with suppress(UserError):
            _first_wave(stored_plan(folder, keys), folder)
            return keys
    return []


def with_way_on(error: UserError, command: str, out: Path, *more: str) -> UserError:
    # An absolute path is taken neither for a preset nor for an option.
    folder = str(out.absolute())
    words = shlex.join(["ray-amcl", command, folder, *more, "--out", folder])
    return UserError(f"{error}\nTo go on with the settings that {out} holds, run: {words}")

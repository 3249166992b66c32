"""A finished run's model, for servers that take nothing but a whole one."""

from pathlib import Path

from ray_amcl.api.finished import reopened_config
from ray_amcl.atomic import new_folder
from ray_amcl.config.loading import Overrides
from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.errors import UserError
from ray_amcl.export.files import STANDARD_OUTPUT, check_free
from ray_amcl.models.pretrained.whole import write_whole
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import SweepFolder


def export_model(run: Path, out: Path, overrides: Overrides = ()) -> None:
    if SweepFolder(run).manifest_file.exists():
        raise UserError(
            f"{run} is a sweep, and --as model takes one run. Train the arm to use first, with "
            "`ray-amcl train SWEEP --out DIR`, or name a trial's folder."
        )
    folder = RunFolder(run)
    settings = reopened_config(folder, overrides).model
    if not isinstance(settings, PretrainedSettings):
        raise UserError(f"--as model is for a pretrained model, and {run} has a {settings.name}.")
    if folder.state != "finished":
        raise UserError(f"{run} has not finished. Repeat its command first.")
    if out == STANDARD_OUTPUT:
        raise UserError("A model is a folder, so --out cannot be standard output.")
    check_free(out, "--out")
    folder.require_whole("model/")
    with new_folder(out) as partial:
        write_whole(settings, folder.model, partial)

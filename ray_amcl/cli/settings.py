"""A command's words to its settings. A folder of results stands for the settings that it holds."""

from contextlib import suppress
from pathlib import Path

from ray_amcl.api.resuming import is_folder, with_way_on
from ray_amcl.cli.arguments import source_and_changes
from ray_amcl.config.layers import Layer, Preset
from ray_amcl.config.loading import as_layer, build_config, checked_config, run_layers
from ray_amcl.config.run import RunConfig
from ray_amcl.errors import UserError
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import SweepFolder


def layers_of(words: list[str] | None) -> list[Layer]:
    source, changes = source_and_changes(words)
    path = Path(source)
    if is_folder(source, "run") and SweepFolder(path).manifest_file.exists():
        from ray_amcl.api.final import final_layers

        layers = final_layers(path, as_layer(changes))
    elif is_folder(source, "run"):
        layers = [Preset(RunFolder(path).settings(), source)]
    elif (run := RunFolder(path.parent)).config_file == path and run.started:
        layers = [Preset(run.written_settings(), source)]
    else:
        layers = run_layers(source)
    return [*layers, as_layer(changes)]


def run_config(words: list[str] | None, out: Path) -> RunConfig:
    """It is refused if `out` holds another."""
    folder = RunFolder(out)
    try:
        config = checked_config(layers_of(words))
        folder.refuse_other_config(config)
    except UserError as error:
        if not _can_resume(folder):
            raise
        raise with_way_on(error, "train", out) from error
    return config


def _can_resume(folder: RunFolder) -> bool:
    with suppress(UserError):
        folder.refuse_other_config(build_config([folder.settings()]))
        return True
    return False

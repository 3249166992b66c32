"""A sweep's last step: the arm to use, once more, on all the user's conversations."""

import logging
from pathlib import Path

from ray_amcl.config.layers import Layer, Preset, flatten, nest
from ray_amcl.report.last_steps import describe_recipe
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.recipe import Recipe
from ray_amcl.verdict.sweeps import Sweep

LONGEST_REPLY = 256  # tokens

log = logging.getLogger(__name__)


def final_layers(sweep: Path, given: Layer) -> list[Layer]:
    """The settings of that run, for the user's `given` changes to go on top of."""
    recipe = Recipe.of(Advice(Sweep(SweepFolder(sweep))))
    trial, changes = recipe.trial, recipe.changes()
    is_same = trial.is_pretrained and "model.path" not in flatten(nest(given))
    if is_same and not Path(trial.settings["model.path"]).is_absolute():  # the Hub may have moved
        changes["model.revision"] = trial.inputs["fingerprints"]["model.path"]
    if trial.is_pretrained:  # a sweep keeps replies short to save time, and this model is for use
        changes["decoding.max_words"] = max(trial.settings["decoding.max_words"], LONGEST_REPLY)
    log.info(" ".join([f"The verdict says to use “{recipe.arm}”.", *describe_recipe(recipe)]))
    settings = trial.folder.settings()
    if "data.sources" in changes:  # nothing is added. A layer above could not take a section away
        del settings["selection"]
    return [Preset(each, str(sweep)) for each in (settings, changes)]

"""A name on huggingface.co may get new commits, and a run stays with its own."""

from contextlib import suppress
from pathlib import Path

from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.config.run import RunConfig
from ray_amcl.errors import Damaged
from ray_amcl.store.run_folder import RunFolder


def at_stored_commit(config: RunConfig, *runs: RunFolder) -> RunConfig:
    """`config`, held at the commit of its model with which any of `runs` began."""
    model = config.model
    if not isinstance(model, PretrainedSettings) or Path(model.path).is_absolute():
        return config
    for run in runs:
        with suppress(Damaged):
            inputs = run.read("inputs") or {}
            began = inputs.get("config", {}).get("model", {})
            if (began.get("path"), began.get("revision")) == (model.path, model.revision):
                held = model.held_at(inputs["fingerprints"]["model.path"])
                return config.model_copy(update={"model": held})
    return config

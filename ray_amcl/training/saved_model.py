"""A run's `model/` folder: all that it takes to reply, without the corpus or the cache."""

import json
from collections.abc import Sequence

from ray_amcl.config.run import RunConfig
from ray_amcl.errors import RunError, UserError
from ray_amcl.models.base import DialogueModel, Setup, model_class
from ray_amcl.store.checkpoints import UNREADABLE
from ray_amcl.store.formats import read_record, versioned
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.hardware import Hardware

WORDS = "words.json"


def model_files(model: DialogueModel) -> dict[str, bytes]:
    record = versioned({"words": list(model.setup.vocabulary)})
    return model.export() | {WORDS: json.dumps(record, ensure_ascii=False).encode()}


def open_model(
    folder: RunFolder, config: RunConfig, hardware: Hardware, words: Sequence[str] | None = None
) -> DialogueModel:
    """`words` is what the ids in the pairs to come refer to; by default the training words."""
    folder.require_whole("model/")
    record = read_record(folder.model / WORDS)
    if record is None:
        raise UserError(f"{folder.path} has no model yet. Repeat its command to finish the run.")
    known = record["words"]
    setup = Setup(known, known if words is None else words, hardware.device, bf16=hardware.bf16)
    try:
        with hardware.computing():
            model = model_class(config.model).reopen(config.model, setup, folder.model)
            return model.to(hardware.device)
    except (UserError, RunError):
        raise
    except UNREADABLE as error:
        raise UserError(
            f"Cannot open the model in {folder.model} ({error}). Delete that folder, "
            "and repeat the run's command."
        ) from error

"""The `model` section: one class of settings for each model."""

from ray_amcl.config.models import word
from ray_amcl.config.models.base import ModelSettings
from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.plugins import is_import_path, resolve

MODELS: dict[str, type[ModelSettings]] = {
    "seq2seq": word.Seq2SeqSettings,
    "cvae": word.CvaeSettings,
    "transformer": word.TransformerSettings,
    "hred": word.HredSettings,
    "vhred": word.VhredSettings,
    "vhcr": word.VhcrSettings,
    "cvae_co": word.CvaeCoSettings,
    "seqgan": word.SeqGanSettings,
    "dialogwae": word.DialogWaeSettings,
    "exemplar_wae": word.ExemplarWaeSettings,
    "pretrained": PretrainedSettings,
}
DEFAULT_MODEL = "seq2seq"


def settings_class(name: str) -> type[ModelSettings]:
    if name in MODELS:
        return MODELS[name]
    if not is_import_path(name):
        raise UserError(f"model.name: unknown model {name!r}. {did_you_mean(name, MODELS)}")
    settings = getattr(resolve("model", name), "Settings", None)
    if not (isinstance(settings, type) and issubclass(settings, ModelSettings)):
        raise UserError(f"model.name: {name} is not a DialogueModel with a `Settings` class.")
    return settings

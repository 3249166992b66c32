"""Train dialogue models under a curriculum, and learn whether it helped.

The names below are the public API, which later releases keep. Each is imported at first use.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "UserError": "errors",
    "RunError": "errors",
    "load_config": "config.loading",
    "prepare": "preparation.preparation",
    "Trainer": "training.trainer",
    "RemoteTrainer": "cluster.remote",
    "CurriculumEnv": "env",
    "freeze_policy": "env",
    "Responder": "api.finished",
    "local_ray": "cluster.session",
    "sweep": "api.sweep",
    "trainable": "cluster.trainable",
    # For choosing from a heap, by a method of one's own too
    "select": "api.select",
    "SelectionMethod": "selection.method",
    "Review": "selection.method",
    "check_selection": "api.check_selection",
    # For a training loop of one's own
    "score_dialogues": "api.scoring",
    "ScoredPairs": "api.scoring",
    "Pair": "api.scoring",
    "CurriculumSampler": "api.sampler",
    # For a model of one's own
    "DialogueModel": "models.base",
    "ModelSettings": "config.models.base",
    "Loss": "models.base",
    "Update": "models.base",
    "HeldOut": "models.base",
    "check_model": "api.check_model",
    # For a policy or a metric of one's own
    "Policy": "curriculum.policies.base",
    "check_policy": "api.checks",
    "check_metric": "api.checks",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

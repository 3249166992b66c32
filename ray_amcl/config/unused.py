"""Curriculum keys that were set, but that the chosen policy never reads."""

import logging
from collections.abc import Iterable, Sequence

from ray_amcl.config.curriculum import POLICIES, Curriculum, CurriculumConfig
from ray_amcl.config.layers import Layer, Preset, flatten

_OF_LEARNERS = {"reward", "probe_pairs", "decide_every", "learning_rate", "entropy_bonus"}
_OF_LEARNERS |= {"advantage", "policy_from", "frozen"}
_OF_ATTRIBUTES = {
    "attributes",
    "curricula",
    "confidence",
    "clock",
    "draw",
    *Curriculum.model_fields.keys() - {"order"},
}
_UNREAD = {
    "none": CurriculumConfig.model_fields.keys() - {"policy", "without", "closing", "closing_rate"},
    "random": _OF_LEARNERS | {"mixture"},
    "fixed": _OF_LEARNERS | {"max_passes"},
    "bandit": {"mixture", "entropy_bonus"},
    "rllib": {"mixture", "learning_rate", "entropy_bonus", "advantage"},
}

log = logging.getLogger(__name__)


def unread_keys(config: CurriculumConfig) -> set[str]:
    """Those that change no batch under this policy and these pools."""
    unread = _UNREAD.get(config.policy, {"mixture"} if config.policy in POLICIES else set())
    return unread | (set() if config.pools == "attributes" else _OF_ATTRIBUTES)


def unused_keys(config: CurriculumConfig, layers: Iterable[Layer]) -> set[str]:
    """Of those, the ones that the user's own layers set to something other than the default."""
    given = {key for layer in layers if not isinstance(layer, Preset) for key in flatten(layer)}
    changed = config.model_dump(exclude_defaults=True)
    return given & {f"curriculum.{key}" for key in unread_keys(config) if key in changed}


def warn_of_unused(keys: set[str], config: CurriculumConfig, layers: Sequence[Layer]) -> None:
    if keys:
        setters = [None, *(layer for layer in layers if "curriculum.policy" in flatten(layer))]
        log.warning(
            "%s %s no effect, since curriculum.policy is %s%s.",
            " and ".join(sorted(keys)),
            "has" if len(keys) == 1 else "have",
            config.policy,
            (f" (from {last.origin})" if isinstance(last := setters[-1], Preset) else "")
            + ("" if config.pools == "attributes" else f" and curriculum.pools is {config.pools}"),
        )

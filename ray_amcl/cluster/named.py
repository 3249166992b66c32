"""The searchers, schedulers and callbacks that a sweep names, as objects of Tune's."""

from collections.abc import Sequence
from typing import Any

from ray.tune import Callback
from ray.tune.schedulers import HyperBandScheduler, PopulationBasedTraining, TrialScheduler

from ray_amcl.config.metrics import metric_named
from ray_amcl.config.search import Named
from ray_amcl.errors import UserError
from ray_amcl.plugins import resolve


def mode_of(metric: str) -> str:
    return "max" if metric_named(metric).direction > 0 else "min"


def build(key: str, named: Named, base: type) -> Any:
    found = resolve(key, named.name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{key}: {named.name} is no subclass of Tune's {base.__name__}.")
    try:
        return found(**named.arguments)
    except Exception as error:  # Tune checks arguments, and what is installed, with assertions
        raise UserError(f"{key}: cannot make {named.name}: {error}") from error


def build_judge(key: str, named: Named, base: type, metric: str) -> Any:
    """A searcher or a scheduler, which must judge as the verdict will."""
    for name, wanted in {"metric": metric, "mode": mode_of(metric)}.items():
        if named.arguments.get(name, wanted) != wanted:
            raise UserError(f"{key}.{name} must be {wanted}, since the sweep's metric is {metric}.")
    return build(key, named, base)


def build_scheduler(named: Named, metric: str) -> TrialScheduler:
    scheduler = build_judge("scheduler", named, TrialScheduler, metric)
    if isinstance(scheduler, HyperBandScheduler | PopulationBasedTraining):
        raise UserError(f"scheduler: {named.name} pauses trials, and a sweep can only stop them.")
    # It refuses to be told what its arguments have said already.
    told = {"metric": metric, "mode": mode_of(metric)}
    scheduler.set_search_properties(
        **{name: None if name in named.arguments else value for name, value in told.items()}
    )
    return scheduler


def build_callbacks(callbacks: Sequence[Named]) -> list[Callback]:
    return [build("callbacks", each, Callback) for each in callbacks]

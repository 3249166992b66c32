"""Whether a policy, a pool or a metric keeps to what runs assume of it."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import DataConfig
from ray_amcl.config.metrics import METRICS, metric_key, metric_named
from ray_amcl.config.validation import validate
from ray_amcl.corpus.corpus import corpus_from_dialogues
from ray_amcl.curriculum.policies.base import start_policy
from ray_amcl.curriculum.pools import Pool
from ray_amcl.curriculum.scheduler import Scheduler
from ray_amcl.curriculum.status import Status, Validation
from ray_amcl.curriculum.timeline import Timeline
from ray_amcl.errors import UserError
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.store.checkpoints import from_bytes, to_bytes
from ray_amcl.words.vectors import WordVectors

_TALK = ["Tea?", "Yes, please.", "Milk or sugar?", "No, no milk.", "Here is your tea.", "Thanks!"]


class ConformanceError(AssertionError):
    """A model, a policy, a pool or a metric broke one of the rules of its kind."""


def check_policy(policy: str | type, **settings: Any) -> None:
    """It must give weights, and resume bit for bit. `settings` are keys of `curriculum`."""
    name, pools = policy if isinstance(policy, str) else import_path(policy), ["a", "b", "c"]
    config = validate(CurriculumConfig, {"policy": name, "reward": "loss", **settings})
    new = partial(Scheduler, config, pools, Timeline(10), partial(start_policy, config, pools, 0))
    straight, resumed = new(), new()
    for step, loss in enumerate(np.random.default_rng(0).random(10).tolist(), 1):
        state, resumed = from_bytes(to_bytes(resumed.state_dict())), new()
        resumed.load_state_dict(state)
        if not np.array_equal(straight.act(), resumed.act()):
            raise ConformanceError(
                f"{name} does not resume bit for bit. Put all that it remembers in `state_dict`, "
                "and draw random numbers from `self.rng`."
            )
        drawn = np.eye(3, dtype=int)[step % 3].tolist()
        for each in (straight, resumed):
            each.trained(Status(step, loss, loss, 0.0, [step // 3] * 3, drawn))
            each.validated(Validation({"loss": loss}, [loss] * 13))


def check_pool(pool: Pool, pairs: int, steps: int) -> None:
    """At each step it must admit some of its own pairs, each once, and take none back."""
    earlier: set[int] = set()
    for step in range(steps):
        admitted = pool.admitted(step).tolist()
        if not (now := set(admitted)) or len(now) < len(admitted):
            raise ConformanceError(f"{pool.name} admits no pair, or one twice, at step {step}.")
        if not earlier <= now <= set(pool.pairs.tolist()) <= set(range(pairs)):
            raise ConformanceError(f"{pool.name} loses or invents a pair at step {step}.")
        earlier = now


def check_metric(metric: str | Callable[..., float]) -> None:
    """Its score must be within its bounds, and depend on nothing but what it says it needs."""
    path = metric if isinstance(metric, str) else import_path(metric)
    corpus, kind = corpus_from_dialogues([_TALK], DataConfig()), metric_named(metric_key(path))
    said = corpus.decode(corpus.train.last_turn_words)

    def score(order: np.ndarray, seed: int) -> float:
        matrix = np.random.default_rng(seed).standard_normal((len(corpus.words), 8), np.float32)
        own = {} if path in METRICS and "models" not in kind.needs else {kind.name: path}
        scorer = Scorer(corpus, WordVectors.named(matrix, "random", "0"), own)
        replies = [[said[pair - 1] if pair else [], said[pair]] for pair in order]
        return scorer.score_pairs(replies, corpus.train.take(order))[kind.name]

    order = np.arange(len(said))
    first, again = score(order, 0), score(order[::-1], int("vectors" not in kind.needs))
    if not kind.bounds[0] <= first <= kind.bounds[1]:
        raise ConformanceError(f"{path} gives {first}, outside {kind.bounds}.")
    if not np.isclose(first, again):
        raise ConformanceError(f"{path} gives {first}, and then {again} for the same replies.")


def import_path(thing: Any) -> str:
    module, name = thing.__module__, thing.__qualname__
    if getattr(sys.modules.get(module), name, None) is not thing:
        raise UserError(f"A config could not name {name}: define it at the top of a module.")
    return f"{module}:{name}"

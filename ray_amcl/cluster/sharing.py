"""Which trials of a sweep can take over another's training, and still give their own numbers."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ray_amcl.config.curriculum import POLICIES
from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import SweepPlan, Trial
from ray_amcl.config.unused import unread_keys
from ray_amcl.store.sweep_folder import SweepFolder


class Share(NamedTuple):
    source: str  # the trial that trains it
    step: int | None  # where the two part; None if they never do


Steps = Callable[[RunConfig], int]  # of a whole run


def _stated_steps(config: RunConfig) -> int:
    """How many steps epochs come to is not known before the corpus is read."""
    return 0 if config.train.epochs or config.train.own_epochs else config.train.steps


def shares_among(
    trials: Sequence[Trial],
    sweep: SweepPlan,
    folder: SweepFolder | None,
    steps: Steps = _stated_steps,
) -> dict[str, Share]:
    """None under a scheduler, which may stop a trial that others wait for."""
    if not sweep.config.share or sweep.config.stopped_by:
        return {}
    done = {each.name for each in trials if folder and folder.run(each.name).state == "finished"}
    return plan_sharing(sorted(trials, key=lambda trial: trial.name not in done), steps)


def steps_to_train(steps: int, share: Share | None) -> int:
    return steps - (share.step or steps) if share else steps


def describe_work(trials: Sequence[Trial], shares: Mapping[str, Share]) -> str:
    parts = [shares[trial.name].step for trial in trials if trial.name in shares]
    copies, branches = parts.count(None), len(parts) - parts.count(None)
    said = f"Training {len(trials) - copies:,} trial(s)."
    if branches:
        said += f" {branches:,} of them branch from another's opening."
    return said + (f" {copies:,} more equal another trial, and reuse it." if copies else "")


def plan_sharing(trials: Sequence[Trial], steps: Steps = _stated_steps) -> dict[str, Share]:
    """By the trial that takes over. Of equal trials, the first is the source."""
    shares: dict[str, Share] = {}
    firsts: dict[str, Trial] = {}
    for trial in trials:
        curriculum = trial.config.curriculum
        read = curriculum.model_dump(mode="json", exclude=unread_keys(curriculum))
        key = _key(trial.config, read | {"probed": curriculum.keeps_own_out})
        if (first := firsts.setdefault(key, trial)) is not trial:
            shares[trial.name] = Share(first.name, None)

    longest: dict[str, Trial] = {}
    openings = {t.name: _shuffled_steps(t.config, steps(t.config)) for t in firsts.values()}
    for trial in sorted(firsts.values(), key=lambda each: -openings[each.name]):
        curriculum = trial.config.curriculum
        if opening := openings[trial.name]:
            key = _key(trial.config, [curriculum.without, curriculum.keeps_own_out])
            if (first := longest.setdefault(key, trial)) is not trial:
                shares[trial.name] = Share(first.name, opening)
    return shares


def _key(config: RunConfig, curriculum: Any) -> str:
    settings = config.plain() | {"curriculum": curriculum}
    if config.train.amount == 0:  # of any ranking, that is the same
        settings["selection"] = None
    return json.dumps([settings, config.round_metrics])


def _shuffled_steps(config: RunConfig, steps: int) -> int:
    """Of the whole rounds at its start that are shuffled epochs."""
    curriculum = config.curriculum
    # A closing stage moves the rate's schedule, and a user's policy may remember what it saw.
    if curriculum.closing or config.train.own_epochs or curriculum.policy not in POLICIES:
        return 0
    if curriculum.policy == "none":
        return steps
    return curriculum.first_step(steps) // config.train.validate_every * config.train.validate_every

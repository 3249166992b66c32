"""What a coordinate search will cost: its trials are not known beforehand."""

import os
import time

import numpy as np

from ray_amcl.cluster.arm_search import ArmSearch
from ray_amcl.collector import collect_now
from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import SweepPlan
from ray_amcl.curriculum.bands import prior_of
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.training.hardware import Hardware
from ray_amcl.training.trainer import Trainer

TIMED = 4  # batches, after one that warms up
OVERHEAD = 1.3  # for validation, final scores, and cores that wait for the end of a wave


def describe_cost(sweep: SweepPlan, preparation: Preparation, is_local: bool) -> str:
    """Empty for any other sweep. Minutes are given where the trials run on this machine's CPU."""
    search = sweep.config.search
    if search is None or search.method != "walk":
        return ""
    searched = len(sweep.searched_seeds)
    rest = len(sweep.config.seeds) - searched
    trials, batches = np.zeros((2, 2), int)  # if each search ends where it starts, and at the most
    for arm, cell in sweep.groups():
        searcher = ArmSearch(sweep, search, arm, cell).searcher
        counts = np.minimum(searcher.counts(), search.samples) * searched + rest
        config = sweep.trials(arm, cell, searcher.start)[0].config
        trials, batches = trials + counts, batches + counts * expected_steps(config, preparation)
    said = f"The sweep has {_span(trials)} trials, or about {_span(batches)} batches"
    if is_local and Hardware.of(config.train).device.type == "cpu":
        cpus = sweep.config.resources.cpu
        at_once = max((os.cpu_count() or 1) // cpus, 1)
        seconds = _seconds_a_batch(config, preparation, max(int(cpus), 1)) * OVERHEAD
        minutes = np.ceil(batches * seconds / min(at_once, trials[0]) / 60)
        said += f": roughly {_span(minutes)} minutes on this machine"
    return f"{said}. That is at the settings and amounts where the search starts."


def expected_steps(config: RunConfig, preparation: Preparation) -> int:
    """A policy that finds the amount is taken to keep to the cut, as it mostly does."""
    if not config.finds_amount:
        return preparation.steps(config)
    timeline = (prepared := preparation.prepare(config)).timeline(config.train)
    first = np.exp(prior_of(prepared.pools, timeline.may_stop))
    return timeline.under(first, 0, [0] * len(first)).steps


def _span(ends: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{each:,.0f}" for each in ends))


def _seconds_a_batch(config: RunConfig, preparation: Preparation, threads: int) -> float:
    train = config.train.model_copy(update={"threads": config.train.threads or threads})
    config = config.model_copy(update={"train": train})
    trainer = Trainer(config, preparation.prepare(config))
    trainer.reset(config.seed)
    evenly = np.full(count := len(trainer.curricula()), 1 / count)
    trainer.train(evenly, 1)
    began = time.perf_counter()
    trainer.train(evenly, TIMED)
    seconds = (time.perf_counter() - began) / TIMED
    del trainer
    collect_now()
    return seconds

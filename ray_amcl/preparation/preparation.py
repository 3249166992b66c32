"""From a config to its `PreparedData`. Whatever is slow is cached, by content and settings."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from ray_amcl.cache import Arrays, cached, digest
from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import DataConfig
from ray_amcl.config.models.base import ModelSettings
from ray_amcl.config.run import RunConfig
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.mixing import load_with_sources
from ray_amcl.curriculum.policies.base import read_policy
from ray_amcl.difficulty.attributes import as_difficulty, score_attribute, warn_if_shadowing
from ray_amcl.difficulty.relevance import with_own_column
from ray_amcl.errors import UserError
from ray_amcl.models.base import model_class, require_open_step
from ray_amcl.plugins import is_import_path, resolve
from ray_amcl.preparation.pilot import confidence_model, pilot_config, run_pilot
from ray_amcl.preparation.pools import make_pools, pool_names
from ray_amcl.preparation.references import reference_scores
from ray_amcl.progress import Progress, quiet
from ray_amcl.training.pieces import require_splittable
from ray_amcl.training.prepared import PreparedData, code_fingerprints, fingerprints, phase_ends
from ray_amcl.words.exemplars import find_exemplars
from ray_amcl.words.vectors import WordVectors, load_vectors

log = logging.getLogger(__name__)


class Preparation:
    """Prepares any number of runs, from any number of threads. A cluster replaces `work`."""

    def __init__(self, progress: Progress = quiet, most_exemplars: int = 0) -> None:
        self.progress = progress
        self.most_exemplars = most_exemplars  # a sweep's largest k: one search serves every k
        self.work: Callable[..., Arrays] = _work_here
        self._lock = threading.RLock()
        self._load = lru_cache(maxsize=2)(_load)
        self._text_scores = lru_cache(maxsize=64)(self._score_text)
        self._warn_once = cache(lambda warn, *arguments: warn(*arguments))

    def data(self, config: DataConfig) -> tuple[Corpus, WordVectors]:
        with self._lock:
            return self._load(config)

    def check(self, config: RunConfig) -> CurriculumConfig:
        """Refuse what cannot work, before any training. Gives the curricula that can be had."""
        corpus, vectors = self.data(config.data)
        model_class(config.model).check_settings(config.model, vectors)
        require_splittable(config)
        steps = self.steps(config)
        if (ends := phase_ends(config, corpus)) and ends[-1] >= steps:
            raise UserError(
                f"model.phase_epochs takes {ends[-1]:,} batches, which leaves none of the "
                f"{steps:,} train.steps for the last phase."
            )
        for path in config.train.own_metrics.values():
            resolve("metric", path)
        curriculum = self._with_defined_attributes(config)
        if curriculum.reward == "agreement" and curriculum.learns:
            require_open_step(config.model, "curriculum.reward=agreement")
        names = pool_names(curriculum, corpus) or [str(each.name) for each in curriculum.listed()]
        if curriculum.policy_from and curriculum.policy != "none":
            read_policy(curriculum, names)
        return curriculum

    def steps(self, config: RunConfig) -> int:
        """Of a whole run. Only epochs need the corpus."""
        train = config.train
        return train.steps_over(len(self.data(config.data)[0].train) if train.epochs else 0)

    def fingerprints(self, config: RunConfig) -> dict[str, str]:
        """Of every file and function that the run is made from, by what a message calls it."""
        attributes = (each.attribute for each in config.curriculum.listed())
        # By their scores, which also tell of the files that such a function reads.
        scores = self.scores(config, filter(is_import_path, attributes))
        found = {f"the attribute {name}": digest(each) for name, each in scores.items()}
        if weights := model_class(config.model).fingerprint(config.model).get("weights"):
            found["model.path"] = weights
        return fingerprints(*self.data(config.data)) | found | code_fingerprints(config)

    def prepare(self, config: RunConfig) -> PreparedData:
        curriculum = self.check(config)
        curricula = curriculum.listed()
        sorted_by = dict.fromkeys(each.attribute for each in curricula if each.order != "shuffled")
        costs: dict[str, float] = {}
        scores = self.scores(config, sorted_by, costs)
        duration = 0
        if any(each.needs_duration for each in curricula):
            duration = int(self._pilot(config, config.model, costs, train=True)["duration"])
        with self._lock:  # or a sweep's threads would each count the others' time
            began = time.perf_counter()
            if pools := make_pools(curriculum, *self.data(config.data)):
                costs["pools"] = time.perf_counter() - began
        return replace(
            self._for_model(config, config.model),
            curriculum=curriculum,
            difficulty={name: as_difficulty(name, each) for name, each in scores.items()},
            duration=duration,
            pools=pools,
            made_from=self.fingerprints(config),
            references=reference_scores(config, *self.data(config.data)),
            scoring_seconds=sum(costs.values()),
        )

    def scores(
        self, config: RunConfig, attributes: Iterable[str], costs: dict[str, float] | None = None
    ) -> dict[str, np.ndarray]:
        """[training pairs] for each attribute, NaN where undefined. `costs` gets their seconds."""
        scores, costs = {}, {} if costs is None else costs
        for name in attributes:
            self._warn_once(warn_if_shadowing, name, self.data(config.data)[0].train)
            if name == "confidence":
                judge = confidence_model(config)
                scores[name] = self._pilot(config, judge, costs, train=not judge.trained)[name]
            else:
                with self._lock:
                    scores[name], costs[name] = self._text_scores(config.data, name)
        return scores

    def _score_text(self, config: DataConfig, name: str) -> tuple[np.ndarray, float]:
        # Not on disk: these take seconds, and a user's function may have been edited.
        corpus, vectors = self.data(config)
        began = time.perf_counter()
        return score_attribute(name, corpus, vectors), time.perf_counter() - began

    def _with_defined_attributes(self, config: RunConfig) -> CurriculumConfig:
        curriculum = with_own_column(config.curriculum, self.data(config.data)[0].train.columns)
        curricula = curriculum.listed()
        scores = self.scores(
            config, (each.attribute for each in curricula if each.attribute != "confidence")
        )
        undefined = {name for name, each in scores.items() if np.isnan(each).all()}
        if not undefined:
            return curriculum
        kept = [i for i, each in enumerate(curricula) if each.attribute not in undefined]
        fixed = curriculum.mixture if curriculum.policy == "fixed" else None
        mixture = fixed and tuple(fixed[i] for i in kept)
        if not kept or (mixture and not any(mixture)):
            raise UserError(
                f"No pair of this corpus has a {' or '.join(sorted(undefined))} to sort by."
            )
        for name in sorted(undefined):
            message = f"No pair of this corpus has a {name}, so that attribute is dropped."
            self._warn_once(log.warning, message)
        return curriculum.model_copy(
            update={"curricula": tuple(curricula[i] for i in kept), "mixture": mixture}
        )

    def _for_model(self, config: RunConfig, model: ModelSettings) -> PreparedData:
        corpus, vectors = self.data(config.data)
        prepared = PreparedData(corpus, vectors, CurriculumConfig(policy="none"))
        if not (needed := model.exemplars_needed()):
            return prepared
        count, options = max(needed, self.most_exemplars), model.search_options()
        work = partial(self.work, "finding exemplars", _exemplars, corpus, count, options)
        exemplars = cached("exemplars", [corpus.fingerprint, count, options], work)["exemplars"]
        return replace(prepared, exemplars=exemplars[:, :needed])

    def _pilot(
        self, config: RunConfig, model: ModelSettings, costs: dict[str, float], train: bool
    ) -> Arrays:
        pilot, prepared = pilot_config(config, model, train), self._for_model(config, model)
        judge = model == confidence_model(config) and train != model.trained
        # Files count by their content, and not by where they are.
        settings = pilot.model_dump(mode="json", exclude={"data": {"path", "sources", "vectors"}})
        content = fingerprints(prepared.corpus, prepared.vectors)
        key = [settings, content, model_class(model).fingerprint(model), train, judge]
        job = f"a pilot of {model.name}, for `confidence` or `duration: auto`"
        work = partial(self.work, job, run_pilot, pilot, prepared, train, judge)
        found = cached("pilots", key, lambda: work(progress=self.progress))
        costs[str(key)] = float(found["seconds"])
        return found


def _work_here(job: str, function: Callable[..., Arrays], *arguments: Any, **local: Any) -> Arrays:
    """Do one of the heavy jobs. `local` arguments are of use only in this process."""
    log.info("Once, for the cache: %s.", job)
    return function(*arguments, **local)


def _load(config: DataConfig) -> tuple[Corpus, WordVectors]:
    corpus = load_with_sources(config)
    return corpus, load_vectors(corpus, config)


def _exemplars(corpus: Corpus, count: int, options: dict[str, Any]) -> Arrays:
    return {"exemplars": find_exemplars(corpus, count, **options)}


def prepare(config: RunConfig) -> PreparedData:
    """Read the corpus, score it, and run a pilot if `confidence` or `duration: auto` needs it."""
    return Preparation().prepare(config)

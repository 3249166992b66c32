"""From a config to its `PreparedData`. Whatever is slow is cached, by content and settings."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.cache import Arrays, cached, digest
from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import OWN, DataConfig
from ray_amcl.config.models.base import ModelSettings
from ray_amcl.config.run import RunConfig
from ray_amcl.config.selection import SelectionConfig
from ray_amcl.corpus.chosen import Ranking, rank_for_run, reserve_for, stored_ranking
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.heap_sample import HeapSample, sample_of
from ray_amcl.curriculum.policies.base import policy_file, read_policy
from ray_amcl.difficulty.attributes import as_difficulty
from ray_amcl.errors import UserError
from ray_amcl.models.base import model_class, require_open_step
from ray_amcl.plugins import is_import_path, resolve
from ray_amcl.preparation.commits import at_stored_commits
from ray_amcl.preparation.heaps import Heaps
from ray_amcl.preparation.loaded import LoadedData
from ray_amcl.preparation.pilot import confidence_model, pilot_config, run_pilot
from ray_amcl.preparation.pools import make_pools, pool_names
from ray_amcl.preparation.references import reference_scores
from ray_amcl.preparation.taken import taken_by
from ray_amcl.progress import Progress, quiet
from ray_amcl.reading.files import not_read
from ray_amcl.reading.places import about_files
from ray_amcl.selection.heap import Heap
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.micro_batches import require_splittable
from ray_amcl.training.prepared import PreparedData, code_fingerprints, phase_ends
from ray_amcl.words.exemplars import find_exemplars
from ray_amcl.words.vectors import WordVectors

Loading = tuple[DataConfig, SelectionConfig | None, float | None]  # and the amount of it to hold

log = logging.getLogger(__name__)


class Preparation:
    """Prepares any number of runs, from any number of threads. A cluster replaces `work` and
    `heap`."""

    def __init__(self, progress: Progress = quiet, most_exemplars: int = 0) -> None:
        self.progress = progress
        self.most_exemplars = most_exemplars  # a sweep's largest k: one search serves every k
        self.work: Callable[..., Arrays] = _work_here
        self.heap: Callable[[DataConfig], AbstractContextManager[Heap]] = self._heap_here
        self.heaps = Heaps()
        self._lock = threading.RLock()
        self._load = lru_cache(maxsize=2)(self._read)
        self._load_chosen = lru_cache(maxsize=16)(self._read)  # small, and a search has many
        self._ranking, self._heap_sample = cache(self._rank), cache(self._sample)
        self._chosen: dict[Loading, Ranking | None] = {}

    def data(self, config: RunConfig) -> tuple[Corpus, WordVectors]:
        loaded = self._loaded(config)
        return loaded.corpus, loaded.vectors

    def as_begun(self, config: RunConfig, own: RunFolder, *others: RunFolder) -> RunConfig:
        """`config`, held to what its folder began with: Hub commits, a heap and a selection."""
        config = at_stored_commits(config, own, *others)
        self.heaps.refuse_other(config.data, own)
        key = config.data, config.selection, config.shortlist
        if config.selection and key not in self._chosen and own.started:
            self._chosen[key] = stored_ranking(own, config.data)
        return config

    def check(self, config: RunConfig) -> CurriculumConfig:
        """Refuse what cannot work, before any training. Gives the curricula that can be had."""
        data, model = self._loaded(config), config.model
        model_class(model).check_settings(model, data.vectors)
        require_splittable(config)
        steps = self.steps(config)
        if (ends := phase_ends(config, data.corpus)) and ends[-1] >= steps:
            raise UserError(
                f"model.phase_epochs takes {ends[-1]:,} batches, which leaves none of the "
                f"{steps:,} train.steps for the last phase."
            )
        for path in config.train.own_metrics.values():
            resolve("metric", path)
        curriculum = data.settled(config.curriculum)
        if curriculum.learns:
            _require_validation(data.corpus, f"curriculum.policy={curriculum.policy}")
        if curriculum.reward_kind.probes and curriculum.learns:
            require_open_step(model, f"curriculum.reward={curriculum.reward}")
        names = pool_names(config, curriculum, data) or [str(c.name) for c in curriculum.listed()]
        if config.train.own_epochs and not names:  # nothing is on offer, so nothing is decided
            return curriculum.model_copy(update={"policy": "none"})
        if curriculum.policy_from and curriculum.policy != "none":
            known = read_policy(curriculum, names).get("observed", config.observed_metrics)
            if known != config.observed_metrics:
                raise UserError(
                    f"curriculum.policy_from: the policy observed {len(known)} metrics, but this "
                    "run measures others. Give it the same curriculum.reward and "
                    "train.round_metrics as the environment had."
                )
        return curriculum

    def steps(self, config: RunConfig) -> int:
        """Of a whole run, or about the most if a policy may stop. Only epochs need the corpus."""
        if not (config.train.epochs or config.train.own_epochs):
            return config.train.steps
        data = self._loaded(config)
        unscored = PreparedData(data.corpus, data.vectors, config.curriculum)
        return unscored.timeline(config.train).steps

    def fingerprints(self, config: RunConfig) -> dict[str, str]:
        """Of every file and function that the run is made from, by what a message calls it."""
        data = self._loaded(config)
        paths = filter(is_import_path, (each.attribute for each in config.curriculum.listed()))
        # By their scores, which also tell of the files that such a function reads.
        found = {f"the attribute {path}": digest(data.scores(path)[0]) for path in paths}
        if weights := model_class(config.model).fingerprint(config.model).get("weights"):
            found["model.path"] = weights
        if config.curriculum.policy_from and config.curriculum.policy != "none":
            saved = policy_file(config.curriculum).read_bytes()
            found["curriculum.policy_from"] = digest(np.frombuffer(saved, np.uint8))
        return data.fingerprints | found | code_fingerprints(config)

    def prepare(self, config: RunConfig) -> PreparedData:
        data, curriculum = self._loaded(config), self.check(config)
        curricula = curriculum.listed()
        sorted_by = dict.fromkeys(each.attribute for each in curricula if each.order != "shuffled")
        costs: dict[str, float] = {}
        scores = self.scores(config, sorted_by, costs)
        duration = 0
        if any(each.needs_duration for each in curricula):
            duration = int(self._pilot(config, config.model, costs, train=True)["duration"])
        with self._lock:  # or a sweep's threads would each count the others' time
            began = time.perf_counter()
            if pools := make_pools(config, curriculum, data):
                costs["pools"] = time.perf_counter() - began
            # Both parse Python (a user's code, arrays' headers), which in 3.11 is not thread-safe.
            made_from = self.fingerprints(config)
            references = reference_scores(config, data.corpus, data.vectors)
            sample, is_tested = None, config.selection and len(data.corpus.test)
            if is_tested and model_class(config.model).is_checked():  # one for all seeds
                sample = self._heap_sample(config.data.model_copy(update={"seed": 0}))
        return replace(
            self._for_model(data, config.model),
            curriculum=curriculum,
            difficulty={name: as_difficulty(name, each) for name, each in scores.items()},
            duration=duration,
            pools=pools,
            cut=data.cut,
            leaks=data.leaks,
            made_from=made_from,
            heap=self.heaps.digests(config.data),
            heap_sample=sample,
            references=references,
            scoring_seconds=sum(costs.values()),
        )

    def scores(
        self, config: RunConfig, attributes: Iterable[str], costs: dict[str, float] | None = None
    ) -> dict[str, np.ndarray]:
        """[training pairs] for each attribute, NaN where undefined. `costs` gets their seconds."""
        data = self._loaded(config)
        scores, costs = {}, {} if costs is None else costs
        for name in attributes:
            if data.takes_a_model(name):
                judge = confidence_model(config.curriculum, config.model)
                scores[name] = self._pilot(config, judge, costs, not judge.trained)["confidence"]
            else:
                scores[name], costs[name] = data.scores(name)
        return scores

    def _loaded(self, config: RunConfig) -> LoadedData:
        shows_tools = model_class(config.model).shows_tools(config.model)
        load = self._load_chosen if config.selection else self._load
        with self._lock:
            return load((config.data, config.selection, config.shortlist), shows_tools)

    def _read(self, loading: Loading, shows_tools: bool) -> LoadedData:
        data, selection, amount = loading
        self.heaps.require_steady(data)
        if selection and amount == 0:
            self._chosen[loading] = Ranking([], 0)
        elif selection and self._chosen.get(loading) is None:
            self._chosen[loading] = self._ranking(data, selection, reserve_for(amount)).head(amount)
        loaded = LoadedData(data, shows_tools, self._chosen.get(loading))
        audit = loaded.corpus.audit
        self.heaps.tell(not_read(audit.get("not_sources", {})))
        for name, account in audit.get("sources", {OWN: audit}).items():
            self.heaps.tell(f"{name}: {note}" for note in about_files(account["notes"]))
        return loaded

    def _rank(self, data: DataConfig, selection: SelectionConfig, reserve: float) -> Ranking:
        if selection.taken_by:
            self.heaps.refuse_other(data, run := RunFolder(Path(selection.taken_by)))
            return taken_by(run, data)
        with self.heap(data) as heap:
            ranking = rank_for_run(data, selection, heap, reserve)
        self.heaps.tell(not_read(heap.unread))
        return ranking

    def _sample(self, data: DataConfig) -> HeapSample | None:
        with self.heap(data) as heap:
            return sample_of(heap, data)

    def _heap_here(self, data: DataConfig) -> AbstractContextManager[Heap]:
        return nullcontext(Heap(data, self.progress))

    def _for_model(self, data: LoadedData, model: ModelSettings) -> PreparedData:
        corpus = data.corpus
        prepared = PreparedData(corpus, data.vectors, CurriculumConfig(policy="none"))
        if not (needed := model.exemplars_needed()):
            return prepared
        count, options = max(needed, self.most_exemplars), model.search_options()
        work = partial(self.work, "finding exemplars", _exemplars, corpus, count, options)
        exemplars = cached("exemplars", [corpus.fingerprint, count, options], work)["exemplars"]
        return replace(prepared, exemplars=exemplars[:, :needed])

    def _pilot(
        self, config: RunConfig, model: ModelSettings, costs: dict[str, float], train: bool
    ) -> Arrays:
        """Of `model`, on the pairs that the run's own model has."""
        data, pilot = self._loaded(config), pilot_config(config, model, train)
        judge = model == confidence_model(config.curriculum, config.model)
        judge = judge and train != model.trained
        # Files count by their content, and not by where they are.
        settings = pilot.model_dump(mode="json", exclude={"data": {"path", "sources", "vectors"}})
        key = [settings, data.fingerprints, model_class(model).fingerprint(model), train, judge]
        job = f"a pilot of {model.name}, for `confidence` or `duration: auto`"
        if train:
            _require_validation(data.corpus, job.capitalize() + ",")
        work = partial(self.work, job, run_pilot, pilot, self._for_model(data, model), train, judge)
        found = cached("pilots", key, lambda: work(progress=self.progress))
        costs[str(key)] = float(found["seconds"])
        return found


def _require_validation(corpus: Corpus, what: str) -> None:
    if not len(corpus.validation):
        raise UserError(f"{what} needs validation pairs. Add data.held_out=0.1.")


def _work_here(job: str, function: Callable[..., Arrays], *arguments: Any, **local: Any) -> Arrays:
    """Do one of the heavy jobs. `local` arguments are of use only in this process."""
    log.info("Once, for the cache: %s.", job)
    return function(*arguments, **local)


def _exemplars(corpus: Corpus, count: int, options: dict[str, Any]) -> Arrays:
    return {"exemplars": find_exemplars(corpus, count, **options)}


def prepare(config: RunConfig) -> PreparedData:
    """Read the corpus, score it, and run a pilot if `confidence` or `duration: auto` needs it."""
    return Preparation().prepare(config)

"""What a trainer is given: everything that is worked out before a run, and shared between runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ray_amcl.cache import digest
from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import OWN
from ray_amcl.config.metrics import relevance_signature
from ray_amcl.config.run import RunConfig, TrainConfig
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.heap_sample import HeapSample
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.curriculum.bands import Band, prior_of
from ray_amcl.curriculum.pools import Pool
from ray_amcl.curriculum.schedule import Supply
from ray_amcl.curriculum.timeline import Timeline
from ray_amcl.plugins import code_digest, is_import_path
from ray_amcl.seeds import generator
from ray_amcl.words.exemplars import near_copy_share
from ray_amcl.words.tokeniser import TOKENISER
from ray_amcl.words.vectors import WordVectors

HELD_OUT = ("validation", "test")


@dataclass(frozen=True, eq=False)
class PreparedData:
    corpus: Corpus
    vectors: WordVectors
    curriculum: CurriculumConfig  # the config's, less attributes that no pair has
    difficulty: dict[str, np.ndarray] = field(default_factory=dict)  # [pairs] each; low is easy
    duration: int = 0  # T, where it is `auto`
    pools: Sequence[Pool] = ()  # sources or bands
    cut: int | None = None  # the conversations that a selection keeps by itself
    leaks: int = 0  # and those that it left out as copies of held-out ones
    exemplars: np.ndarray | None = None  # [pairs, k]
    references: dict[str, Any] = field(default_factory=dict)  # scores of random and true replies
    scoring_seconds: float = 0.0  # what difficulty and T cost when they were first computed
    made_from: dict[str, str] = field(default_factory=dict)  # fingerprints of files and code
    heap: dict[str, str] = field(default_factory=dict)  # a digest of each of the sources' files
    heap_sample: HeapSample | None = None  # where a selection is tested

    def supply(self, train: TrainConfig) -> Supply:
        pairs = self.corpus.pairs_without(self.curriculum.without)
        own = self.corpus.sources.get(OWN, pairs if train.own_epochs else pairs[:0])
        return Supply(pairs, own, self.difficulty, self.duration, self.pools)

    def timeline(self, train: TrainConfig) -> Timeline:
        supply = self.supply(train)
        if train.own_epochs:
            return supply.single_pass(train.own_epochs, train.batch_size)
        steps = train.steps_over(len(self.corpus.train))
        return Timeline.of(self.curriculum, steps, train.batches_of(len(supply.own)))

    def inputs(self, config: RunConfig) -> dict[str, Any]:
        """A run's inputs.json."""
        splits = {name: self.corpus.split_fingerprints[name] for name in HELD_OUT}
        if cap := config.train.evaluation_pairs:
            splits = {
                name: f"{each}, {cap} pairs by seed {config.data.seed}"
                for name, each in splits.items()
            }
        known = np.count_nonzero(self.corpus.counts)
        frequencies = digest(" ".join(self.corpus.words[:known]), self.corpus.counts[:known])
        alike = {
            "tokeniser": TOKENISER,
            "vectors": self.vectors.fingerprint,
            "frequencies": frequencies,
        }
        timeline = self.timeline(config.train)
        priors = prior_of(self.pools, timeline.may_stop).tolist()
        return {
            "steps": timeline.steps,
            "fingerprints": fingerprints(self.corpus, self.vectors) | self.made_from,
            "heap": self.heap,
            # A metric compares only where those of these that it needs agree.
            "signature": splits | alike | relevance_fingerprint(config),
            "metrics": list(config.extra_metrics),
            "round_pairs": {"count": config.train.validation_pairs, "seed": config.data.seed},
            "vectors": self.vectors.name,
            "audit": self.corpus.audit,
            "curriculum": self.curriculum.model_dump(mode="json"),
            "pools": {
                pool.name: _about(pool) | {"prior": prior}
                for pool, prior in zip(self.pools, priors, strict=True)
            },
            "cut": self.cut,
            "leaks": self.leaks,
            **self._about_exemplars(),
            "duration": self.duration or None,
            "references": self.references,
            "scoring_seconds": self.scoring_seconds,
        }

    def _about_exemplars(self) -> dict[str, float]:
        if self.exemplars is None:
            return {}
        return {"near_copies": near_copy_share(self.corpus, self.exemplars)}


def _about(pool: Pool) -> dict[str, Any]:
    about = {"pairs": len(pool.pairs), "fit": pool.fit, "doubt": pool.mismatch_penalty}
    return about | ({"ranks": [pool.first, pool.last]} if isinstance(pool, Band) else {})


def fingerprints(corpus: Corpus, vectors: WordVectors) -> dict[str, str]:
    return {"data.path": corpus.fingerprint, "data.vectors": vectors.fingerprint}


def code_fingerprints(config: RunConfig) -> dict[str, str]:
    paths = {f"the metric {path}": path for path in config.train.own_metrics.values()}
    paths[f"the model {config.model.name}"] = config.model.name
    found = {label: code_digest(path) for label, path in paths.items() if is_import_path(path)}
    return found | relevance_fingerprint(config)


def relevance_fingerprint(config: RunConfig) -> dict[str, str]:
    asked = "relevance" in config.extra_metrics
    return {"relevance": relevance_signature(config.data.history)} if asked else {}


def held_out_pairs(corpus: Corpus, split: str, cap: int | None, seed: int) -> Pairs:
    """At most `cap` pairs of a split, in their order; the same ones for every run of a `seed`."""
    pairs: Pairs = getattr(corpus, split)
    return pairs.take(np.sort(generator(seed, f"{split} subset").permutation(len(pairs))[:cap]))


def phase_ends(config: RunConfig, corpus: Corpus) -> tuple[int, ...]:
    return config.model.phase_ends(len(corpus.train) / config.train.batch_size)

"""What can be done with a finished run: reply, and be scored again."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.config.layers import Layer, flatten, nest
from ray_amcl.config.loading import Overrides, as_layer, build_config
from ray_amcl.config.metrics import METRICS
from ray_amcl.config.run import RunConfig
from ray_amcl.corpus.chosen import stored_choice
from ray_amcl.corpus.contexts import pairs_for_contexts
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.corpus.mixing import load_with_sources
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.errors import UserError
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.reading.places import Placed
from ray_amcl.store.checkpoints import trained_hashes
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.draws import pair_hashes
from ray_amcl.training.evaluation import Evaluator
from ray_amcl.training.hardware import Hardware
from ray_amcl.training.prepared import code_fingerprints, held_out_pairs
from ray_amcl.training.saved_model import open_model
from ray_amcl.words.vectors import load_vectors

_OF_TRAIN = ("device", "precision", "threads", "evaluation_pairs", "metrics")
_CHANGEABLE = ["seed", "model.path", "model.micro_batch_tokens", "data.*", "decoding.*"]
_CHANGEABLE += [f"train.{key}" for key in _OF_TRAIN]

log = logging.getLogger(__name__)


class Responder:
    """A finished run's model. It needs the run's folder alone: no corpus, and no cache."""

    def __init__(self, run: str | Path, overrides: Overrides = ()) -> None:
        folder = RunFolder(Path(run))
        self.config = reopened_config(folder, overrides)
        hardware = Hardware.of(self.config.train)
        model = open_model(folder, self.config, hardware)
        hardware = hardware.suited_to(model)
        self._evaluator = Evaluator(model, hardware, self.config.decoding, self.config.seed)

    def reply(self, contexts: Sequence[Any]) -> list[str]:
        """A context is a string, a list of turns, or a list of {role, content}."""
        return [samples[0] for samples in self.sample(contexts, 1)]

    def sample(self, contexts: Sequence[Any], samples: int | None = None) -> list[list[str]]:
        """Several replies to each context; by default `decoding.samples`."""
        model, data = self._evaluator.model, self.config.data
        shows_tools = model.shows_tools(model.settings) and not data.blind_replies
        pairs = pairs_for_contexts(
            contexts, model.setup.words, data.history, data.merge_turns, shows_tools
        )
        return self._evaluator.texts(pairs, samples or self.config.samples)


def evaluate_run(
    run: str | Path, overrides: Overrides = (), each: Path | None = None
) -> dict[str, float]:
    """A run's scores on the test split, under other decoding or of another corpus if need be."""
    folder, given = RunFolder(Path(run)), flatten(nest(as_layer(overrides)))
    config = reopened_config(folder, given)
    folder.require_whole("model/", "pairs.pt")
    other_corpus = any(key.startswith("data.") and key != "data.vectors" for key in given)
    corpus, hardware = reopen_corpus(folder, config, other_corpus)[0], Hardware.of(config.train)
    if config.data.old_rules and folder.changed({"data.path": corpus.fingerprint}):
        # They serve only to give the run its own pairs again.
        config = reopened_config(folder, {"data.old_rules": False} | given)
        corpus = reopen_corpus(folder, config, may_differ=True)[0]
    if not len(corpus.test):
        raise UserError(
            f"{run} held out no test pairs. To score it on other conversations, add "
            "data.path=FILE data.held_out=0.4, or name a folder that has a test split."
        )
    vectors = load_vectors(corpus, config.data)
    for key in folder.changed({"data.vectors": vectors.fingerprint} | code_fingerprints(config)):
        if key == "data.vectors" and key not in given and config.data.vectors:
            raise UserError(
                f"{config.data.vectors} has changed since {run} was trained. To score with it all "
                "the same, give it as data.vectors."
            )
        log.warning("This score does not compare with the run's own: %s has changed.", key)
    if folder.changed({"data.path": corpus.fingerprint}):
        corpus = replace(corpus, test=_never_trained_on(folder, corpus, config.data.drop_overlap))
    model = open_model(folder, config, hardware, corpus.words)
    pairs = held_out_pairs(corpus, "test", config.train.evaluation_pairs, config.data.seed)
    scorer = Scorer(corpus, vectors, config.extra_metrics, each)
    evaluator = Evaluator(model, hardware.suited_to(model), config.decoding, config.data.seed)
    return evaluator.score(pairs, scorer, config.samples)[0]


def reopen_corpus(
    folder: RunFolder, config: RunConfig, may_differ: bool = False
) -> tuple[Corpus, list[Placed] | None]:
    """With the conversations that it chose, if it had a selection."""
    # The run says what its model was shown, so that a base model need not be at hand.
    shows_tools = (folder.read("inputs") or {})["audit"]["shows_tools"]
    try:
        chosen = stored_choice(folder, config.data)
        corpus = load_with_sources(config.data, shows_tools, chosen)
    except UserError as error:
        raise UserError(
            f"{error} If it has moved, add data.path=NEW or data.sources=NEW."
        ) from None
    if folder.changed({"data.path": corpus.fingerprint}) and not may_differ:
        raise UserError(
            f"The content of data.path ({config.data.path}) or of its sources has changed since "
            f"{folder.path} was trained. Restore it; or, to evaluate on the new pairs, name the "
            f"file as data.path.{folder.other_cause}"
        )
    return corpus, chosen


def _never_trained_on(folder: RunFolder, corpus: Corpus, drop: bool) -> Pairs:
    """Another corpus's test split may hold pairs that this run learnt."""
    known = np.isin(pair_hashes(corpus.test, corpus.words), trained_hashes(folder.path))
    if known.all() and drop:
        raise UserError("The run was trained on every test pair. Set data.drop_overlap=false.")
    if known.any():
        fate = "are left out" if drop else "flatter the scores"
        log.warning(f"{known.sum():,} of {len(known):,} test pairs were trained on, and {fate}.")
    return corpus.test.take(np.flatnonzero(~known)) if drop else corpus.test


def reopened_config(folder: RunFolder, overrides: Overrides) -> RunConfig:
    changes = flatten(nest(as_layer(overrides)))
    stored = folder.settings()
    # This machine may lack the device that trained it, and no round will need a metric again.
    names = stored["train"]["metrics"]
    own = [name for name in names if name not in METRICS]
    if "relevance" in (*names, stored["train"]["select"], stored["curriculum"]["reward"]):
        own.append("relevance")
    over: Layer = {"train": {"device": "auto", "select": None, "metrics": own}}
    over |= {"curriculum": {"reward": "loss"}, "decoding": {"examples": None}}
    config = build_config([stored, over, changes])
    if fixed := [key for key in changes if not any(fnmatch(key, each) for each in _CHANGEABLE)]:
        raise UserError(
            f"{fixed[0]} was fixed in training. What can change now: {', '.join(_CHANGEABLE)}."
        )
    return config

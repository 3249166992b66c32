"""What a `CurriculumSampler` is given, to its settings and the pairs that it may draw."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from torch import distributed

from ray_amcl.api.scoring import Pair, ScoredPairs, as_scores
from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import OWN, DataConfig
from ray_amcl.config.unused import unused_keys, warn_of_unused
from ray_amcl.config.validation import validate
from ray_amcl.corpus.corpus import corpus_from_dialogues
from ray_amcl.curriculum.bands import bands_of
from ray_amcl.curriculum.pools import Pool
from ray_amcl.curriculum.schedule import Supply
from ray_amcl.difficulty.attributes import as_difficulty
from ray_amcl.difficulty.pool_fit import FIT_PAIRS, pool_fit
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.seeds import generator

Texts = Sequence[Any] | ScoredPairs | Literal[False] | None

OWN_PASSES = 3
ROUNDING = 0.01  # of the scores' spread: what another machine's arithmetic may move one by


def difficulty_of(scores: Mapping[str, ArrayLike] | None) -> dict[str, np.ndarray]:
    """[pairs] each, low being easy."""
    if not isinstance(scores, Mapping) or not scores:
        raise UserError("scores must map each attribute's name to its array, as pairs.scores does.")
    difficulty, pairs = {}, None
    for name, values in scores.items():
        array = as_scores(name, values, pairs)
        difficulty[name], pairs = as_difficulty(name, array), len(array)
    return difficulty


def packed(scores: np.ndarray) -> bytes:
    """For `alike` to compare with, in half the space."""
    return np.clip(scores, -1e38, 1e38).astype(np.float32).tobytes()


def alike(saved: bytes, scores: np.ndarray) -> bool:
    """Whether the scores differ from those that were `packed` by no more than rounding."""
    was, now = (np.frombuffer(each, np.float32) for each in (saved, packed(scores)))
    low, high = np.nanquantile(now.astype(float), [0.01, 0.99])  # an outlier excuses nothing
    return np.allclose(was, now, rtol=1e-6, atol=ROUNDING * (high - low), equal_nan=True)


def curriculum_of(
    keys: Mapping[str, Any], difficulty: Mapping[str, np.ndarray], labels: np.ndarray
) -> CurriculumConfig:
    """`labels` [pairs] are the sources, or empty strings."""
    if "confidence" in keys:
        raise UserError('Here confidence is one of the scores: scores | {"confidence": yours}.')
    plain = {key: str(value) if isinstance(value, Path) else value for key, value in keys.items()}
    usual = {"attributes": list(difficulty)} if difficulty else {"pools": "sources"}
    values = {**usual, "reward": "loss", **plain}
    if OWN not in labels and values.get("closing", "auto") == "auto":
        values["closing"] = 0
    config = validate(CurriculumConfig, values).given_sources(True)
    if config.closing and OWN not in labels:
        raise UserError('closing needs sources, some of which are "own".')
    given = [{"curriculum": plain}]
    warn_of_unused(unused_keys(config, given), config, given)
    for each in config.listed():
        if (name := each.attribute) not in difficulty:
            raise UserError(f"There are no scores of {name!r}. {did_you_mean(name, difficulty)}")
        if np.isnan(difficulty[name]).all():
            raise UserError(f"Every score of {name} is NaN, so there is nothing to sort by.")
        if each.needs_duration:
            raise UserError(
                "Give duration, the batches after which a curriculum admits every pair. "
                "`auto` would have to train your model."
            )
    return config


def supply_of(
    config: CurriculumConfig, difficulty: Mapping[str, np.ndarray], labels: np.ndarray, texts: Texts
) -> Supply:
    if any(len(each) != len(labels) for each in difficulty.values()):
        raise UserError(f"sources has {len(labels):,} labels, but the scores are of other pairs.")
    kept, own = np.flatnonzero(~np.isin(labels, config.without)), np.flatnonzero(labels == OWN)
    names = sorted(set(labels[kept].tolist()) - {OWN, ""})
    if config.policy == "none" or config.pools == "attributes":
        names = []
    elif config.pools != "sources" or not names:
        raise UserError('Here pools is "attributes", or "sources" with labels other than "own".')
    elif len(own) and OWN in config.named_in_mixture:
        names.append(OWN)
    pools = [Pool(name, np.flatnonzero(labels == name)) for name in names]
    if pools and config.learns and config.reward_kind.probes and texts is not False:
        pools = _with_fit(pools, texts, len(labels))
    return Supply(kept, own, difficulty, pools=pools)


def ranked_supply(
    keys: Mapping[str, Any], ranks: ArrayLike, cut: int
) -> tuple[CurriculumConfig, Supply]:
    """Bands of a selection, and the own pairs, as the preset `select` has them."""
    places = np.asarray(ranks)
    if places.ndim != 1 or places.dtype.kind not in "iu" or places.min(initial=1) != 0:
        raise UserError("ranks needs a whole number an item: 0 for your own, and else from 1.")
    usual = {"policy": "bandit", "reward": "agreement", "pools": "likeness", "closing": OWN_PASSES}
    config = validate(CurriculumConfig, usual | dict(keys))
    if config.pools != "likeness" or config.closing in (0, "auto"):
        raise UserError("With ranks, the pools are its bands, and closing is 1 or more.")
    own, bands = np.flatnonzero(places == 0), bands_of(places, cut)
    pools = [*bands, Pool(OWN, own)] if bands and config.policy != "none" else []
    return config, Supply(np.arange(len(places)), own, pools=pools)


def _with_fit(
    pools: list[Pool], texts: Sequence[Any] | ScoredPairs | None, count: int
) -> list[Pool]:
    if texts is None:
        raise UserError(
            "Gradients cannot tell a source whose replies belong to other contexts from a sound "
            "one. Give texts=, with each item's dialogue; or texts=False if the items are not that."
        )
    if len(texts) != count:
        raise UserError(f"sources has {count:,} labels, but texts has {len(texts):,} items.")
    rng = generator(0, "fit of a pool")
    samples = [rng.permutation(pool.pairs)[:FIT_PAIRS] for pool in pools]
    items = np.sort(np.concatenate(samples))
    records = (texts[item] for item in items.tolist())
    corpus = corpus_from_dialogues(
        (each.messages if isinstance(each, Pair) else each for each in records),
        DataConfig(history=1),
    )
    item_of = items[corpus.train.record - 1]
    judged = []
    for pool in pools:
        pairs = np.flatnonzero(np.isin(item_of, pool.pairs))
        if not len(pairs):
            raise UserError(f"texts has no context with a reply among the items of {pool.name}.")
        # Rounded, so that the ranks agree though their machines' arithmetic may not.
        judged.append(replace(pool, fit=round(pool_fit(pairs, corpus), 3)))
    return judged


def process_of(rank: int | None, world_size: int | None) -> dict[str, int]:
    joined = distributed.is_available() and distributed.is_initialized()
    if world_size is None:
        world_size = distributed.get_world_size() if joined else 1
    if rank is None and world_size > 1 and not joined:
        raise UserError(f"world_size is {world_size}, so give this process's rank too.")
    if rank is None:
        rank = distributed.get_rank() if world_size > 1 else 0
    return {"rank": rank, "world_size": world_size}

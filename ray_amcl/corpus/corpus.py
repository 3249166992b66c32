"""A corpus ready for training: its vocabulary, its three splits, and how they were made."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.cache import digest
from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.builder import Builder
from ray_amcl.corpus.copies import copy_ids
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.corpus.noise import mismatch
from ray_amcl.corpus.pairs import Pairs, Turns
from ray_amcl.corpus.preparation import Prepared, no_pairs, prepare
from ray_amcl.corpus.splitting import LEFT_OUT, NOT_DRAWN
from ray_amcl.corpus.texts import Texts
from ray_amcl.corpus.turns import Ground
from ray_amcl.errors import UserError
from ray_amcl.ragged import Ragged
from ray_amcl.reading.layout import SPLITS
from ray_amcl.reading.records import conversations_from
from ray_amcl.reading.source import Source
from ray_amcl.urls import without_secrets

NEAR_COPIES = "pairs of conversations that nearly copy a held-out one"
BLIND = "replies that rest on a tool or a picture which the model is not shown"


@dataclass(frozen=True, eq=False)
class Corpus:
    words: list[str]  # of every split, by falling training frequency and then by spelling
    counts: np.ndarray  # [words] in training, so 0 for a word that is only held out
    turns: Turns
    train: Pairs
    validation: Pairs
    test: Pairs
    fingerprint: str  # of everything above
    split_fingerprints: dict[str, str]  # of each split's last turns and responses, as words
    audit: dict[str, Any]  # plain JSON
    training_turns: np.ndarray  # the ids of the turns that `counts` counts, whatever the noise
    files: list[str] = field(default_factory=list)  # within the corpus's folder, for `Pairs.file`
    # With `data.sources`: each one's training pairs, the own first.
    sources: dict[str, np.ndarray] = field(default_factory=dict)

    def pairs_without(self, sources: Iterable[str]) -> np.ndarray:
        """The training pairs of every source but these."""
        left_out = [pair for name in sources for pair in self.sources.get(name, ())]
        return np.setdiff1d(np.arange(len(self.train)), left_out)

    def decode(self, rows: Ragged) -> list[list[str]]:
        flat = [self.words[word] for word in rows.values.tolist()]
        return [flat[start:end] for start, end in pairwise(rows.offsets.tolist())]


def load_corpus(config: DataConfig, shows_tools: bool = False) -> Corpus:
    """The corpus that `config` names, without its sources. No split is empty unasked."""
    corpus = finish(load_prepared(config), config, shows_tools)
    name, audit = without_secrets(config.path or "The embedded corpus"), corpus.audit
    for split in SPLITS[:1] if config.held_out == 0 else SPLITS:
        if not audit["pairs"][split]:
            raise UserError(
                f"{name} leaves the {split} split empty: it has "
                f"{sum(audit['dialogues'].values()):,} dialogue(s), and each of training, "
                "validation and test needs its own. Pairs that continue each other count as one, "
                "and so do near-copies, unless you set data.drop_overlap=false."
            )
        if not audit["used_pairs"][split] and BLIND in audit["dropped"]:
            raise UserError(
                f"{name} leaves the {split} split empty: it has only {BLIND}. A pretrained model "
                "whose template has tools is shown them. To learn such replies blind, set "
                "data.blind_replies=true."
            )
        if not audit["used_pairs"][split]:
            raise UserError(
                f"{name} leaves the {split} split empty: all {audit['pairs'][split]:,} of its "
                "pairs also stand in training. Set data.drop_overlap=false to keep them."
            )
    return corpus


def corpus_from_dialogues(dialogues: Iterable[Any], config: DataConfig) -> Corpus:
    """Records in memory, all of them in order in the training split.

    Each is a list of strings, a list of {role, content}, or anything that a JSON file may hold.
    """
    source = Source(Path("dialogues"), config)
    builder = Builder(config.history, source.audit)
    builder.files.append(source.path.name)
    with source.naming_the_place():
        for each in conversations_from(source.numbered(dialogues, "item"), source, copy=True):
            builder.add(each, source)
    if not builder.splits:
        raise no_pairs("The list of dialogues", source.audit)
    corpus = finish(prepare(builder, config, "memory", hold_out=False), config, shows_tools=True)
    if not len(corpus.train):
        raise UserError(f"The list of dialogues has only {BLIND}.")
    return corpus


def finish(prepared: Prepared, config: DataConfig, shows_tools: bool = False) -> Corpus:
    """Drop the copies, then add the noise, so that held-out pairs are the same at any noise."""
    if config.blind_replies or not shows_tools:
        turns = replace(prepared.pairs.turns, exchanges={})
        prepared = replace(prepared, pairs=replace(prepared.pairs, turns=turns))
    seen = Ground.UNSEEN if config.blind_replies else Ground.TOOLS if shows_tools else Ground.WORDS
    unwanted = {
        "held-out pairs that also stand in training": prepared.overlaps & config.drop_overlap,
        NEAR_COPIES: prepared.splits == LEFT_OUT,
        "training pairs outside data.share": prepared.splits == NOT_DRAWN,
        BLIND: prepared.grounds > seen,
    }
    if config.deduplicate:
        unwanted["training pairs that repeat an earlier one"] = _repeats(prepared)
    kept = ~np.any(list(unwanted.values()), axis=0)
    splits = {
        name: prepared.pairs.take(np.flatnonzero(kept & (prepared.splits == index)))
        for index, name in enumerate(SPLITS)
    }
    audit = prepared.audit | {"used_pairs": {name: len(splits[name]) for name in SPLITS}}
    audit["shows_tools"] = shows_tools
    audit["dropped"] = audit["dropped"] | {
        reason: int(dropped.sum()) for reason, dropped in unwanted.items() if dropped.any()
    }
    if config.noise and len(splits["train"]) > 1:
        train = mismatch(splits["train"], config.noise, config.seed)
        splits = {name: replace(splits[name], turns=train.turns) for name in SPLITS}
        splits["train"] = train
        hit = int(train.columns["mismatched"].sum())
        audit["notes"] = [*audit["notes"], f"Gave {hit:,} training pairs another's response."]

    spellings = np.array([zlib.crc32(word.encode()) for word in prepared.words], np.uint32)
    return Corpus(
        words=prepared.words,
        counts=prepared.counts,
        turns=splits["train"].turns,
        train=splits["train"],
        validation=splits["validation"],
        test=splits["test"],
        fingerprint=_fingerprint(prepared.words, splits.values()),
        split_fingerprints={name: _wording(splits[name], spellings) for name in SPLITS},
        audit=audit,
        training_turns=prepared.training_turns,
        files=prepared.files,
    )


def _repeats(prepared: Prepared) -> np.ndarray:
    """[pairs] In training, and a copy of an earlier pair there."""
    repeats = prepared.splits == SPLITS.index("train")
    training = np.flatnonzero(repeats)
    firsts = np.unique(copy_ids(prepared.pairs)[training], return_index=True)[1]
    repeats[training[firsts]] = False
    return repeats


def _fingerprint(words: list[str], splits: Iterable[Pairs]) -> str:
    parts: list[str | np.ndarray] = [" ".join(words)]
    for pairs in splits:
        parts += [pairs.context.values, pairs.context.offsets, pairs.response, pairs.following]
        parts += [pairs.dialogue, *pairs.columns, *pairs.columns.values()]
    turns = pairs.turns
    assert isinstance(turns.texts, Texts)
    parts += turns.exchanges.values()
    return digest(*parts, turns.words.values, turns.speakers, turns.texts.buffer, turns.texts.spans)


def _wording(pairs: Pairs, spellings: np.ndarray) -> str:
    """A hash that depends on how the words are spelt, and not on their ids."""
    sides = (pairs.last_turn_words, pairs.response_words)
    return digest(*(part for side in sides for part in (spellings[side.values], side.offsets)))

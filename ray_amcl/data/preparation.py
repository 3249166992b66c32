"""From dialogues as read to a vocabulary, three splits and an account of both."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.config.data import DataConfig
from ray_amcl.data import readers
from ray_amcl.data.builder import Builder
from ray_amcl.data.copies import copy_ids
from ray_amcl.data.layout import SPLITS
from ray_amcl.data.pairs import Pairs
from ray_amcl.data.source import Audit, Source
from ray_amcl.data.splitting import TRAIN, dialogue_ids, fill_missing_splits
from ray_amcl.data.tokeniser import TOKENISER
from ray_amcl.errors import UserError


@dataclass(frozen=True, eq=False)
class Prepared:
    """Every pair in the order read, before overlap is dropped or noise added."""

    words: list[str]
    counts: np.ndarray  # [words] in training
    training_turns: np.ndarray  # the ids of the turns that `counts` counts
    pairs: Pairs
    splits: np.ndarray  # [pairs] index into SPLITS
    overlaps: np.ndarray  # [pairs] held out, and also in training
    audit: dict[str, Any]


def prepare_files(files: Mapping[Path, str], config: DataConfig, audit: Audit) -> Prepared:
    builder = Builder(config.history, audit)
    formats = set()
    named = {split: [path for path in files if files[path] == split] for split in SPLITS}
    for split, paths in named.items():
        before = len(builder.splits)
        for path in paths:
            source = Source(path, config, audit)
            formats.add(name := readers.format_of(source))
            for dialogue in readers.read(source, name):
                # A record's own split counts only in a file that is not held out as a whole.
                builder.add(dialogue, source, (split == "train" and dialogue.split) or split)
        if paths and len(builder.splits) == before:
            raise no_pairs(str(paths[0]), audit)
    prepared = prepare(builder, config, ", ".join(sorted(formats)), hold_out=True)
    names = {split: [path.name for path in paths] for split, paths in named.items()}
    return replace(prepared, audit=prepared.audit | {"files": names})


def no_pairs(name: str, audit: Audit) -> UserError:
    dropped = "; ".join(f"{reason}: {count:,}" for reason, count in audit.dropped.items())
    cause = f"Dropped {dropped}." if dropped else "It is empty."
    return UserError(f"{name} holds no pair of a context and a response. {cause}")


def prepare(builder: Builder, config: DataConfig, format_name: str, hold_out: bool) -> Prepared:
    pairs, audit = builder.finish(), builder.audit
    splits, turn_counts = np.asarray(builder.splits), np.asarray(builder.turn_counts)
    dialogues = dialogue_ids(pairs.turns, turn_counts, np.asarray(builder.names), splits)
    if hold_out:
        splits = fill_missing_splits(splits, dialogues, config, audit.notes)

    spoken = pairs.turns.words
    in_training = np.repeat(splits == TRAIN, turn_counts)
    words = list(builder.word_ids)
    counts = np.bincount(
        spoken.values[np.repeat(in_training, spoken.lengths)], minlength=len(words)
    )
    order = np.array(sorted(range(len(words)), key=words.__getitem__))
    order = order[np.argsort(-counts[order], kind="stable")]
    new_ids = np.argsort(order).astype(np.int32)
    turns = replace(pairs.turns, words=spoken.with_values(new_ids[spoken.values]))

    splits = splits[pairs.dialogue]
    pairs = replace(pairs, turns=turns, dialogue=dialogues[pairs.dialogue])
    copies = copy_ids(pairs)
    overlaps = (splits != TRAIN) & np.isin(copies, copies[splits == TRAIN])
    members = {name: splits == index for index, name in enumerate(SPLITS)}
    summary = {
        "format": format_name,
        "tokeniser": TOKENISER,
        "dialogues": {name: len(np.unique(pairs.dialogue[held])) for name, held in members.items()},
        "pairs": {name: int(held.sum()) for name, held in members.items()},
        "distinct_training_pairs": len(np.unique(copies[members["train"]])),
        "training_words": int(np.count_nonzero(counts)),
        "overlap": {name: _overlap(overlaps[members[name]]) for name in SPLITS[1:]},
        "columns": {name: int(np.isfinite(held).sum()) for name, held in pairs.columns.items()},
        "dropped": dict(audit.dropped),
        "first_dropped": audit.first_dropped,
        "other_columns": dict(islice(audit.not_numeric.items(), 20)),
        "notes": audit.notes,
    }
    words = [words[index] for index in order]
    return Prepared(
        words, counts[order], np.flatnonzero(in_training), pairs, splits, overlaps, summary
    )


def _overlap(overlaps: np.ndarray) -> dict[str, float]:
    count = int(overlaps.sum())
    return {"pairs": count, "share": count / max(len(overlaps), 1)}

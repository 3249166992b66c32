"""From dialogues as read to a vocabulary, three splits and an account of both."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.builder import Builder
from ray_amcl.corpus.copies import copy_ids
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.corpus.splitting import TRAIN, dialogue_ids, fill_missing_splits
from ray_amcl.errors import UserError
from ray_amcl.reading import readers
from ray_amcl.reading.dialogue import NoDialogues
from ray_amcl.reading.layout import SPLITS
from ray_amcl.reading.source import Audit, Source
from ray_amcl.words.tokeniser import TOKENISER

MOST_NAMED = 50  # fields, in the audit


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
    files: list[str]


def prepare_files(
    files: Mapping[Path, str], folder: Path, config: DataConfig, audit: Audit, hold_out: bool
) -> Prepared:
    """`files` has each one's split. They are known by their names within `folder`."""
    builder = Builder(config.history, audit)
    formats: dict[Path, str] = {}
    for split in SPLITS:
        paths = [path for path in files if files[path] == split]
        before, strangers = len(builder.splits), []
        for path in paths:
            builder.files.append(name := path.relative_to(folder).as_posix())
            try:
                formats[path] = _add_file(Source(path, config, audit), split, builder)
            except UserError as error:
                if not isinstance(error.__cause__, NoDialogues):
                    raise
                strangers.append(error)
                builder.files.pop()
                audit.note(f"Not read: {name}{str(error).removeprefix(str(path))}")
        if paths and len(builder.splits) == before:
            raise strangers[0] if strangers else no_pairs(str(paths[0]), audit)
    prepared = prepare(builder, config, ", ".join(sorted(set(formats.values()))), hold_out)
    names = {split: [path.name for path in formats if files[path] == split] for split in SPLITS}
    return replace(prepared, audit=prepared.audit | {"files": names})


def _add_file(source: Source, split: str, builder: Builder) -> str:
    """Gives the name of its format."""
    with source.naming_the_place():
        name = readers.format_of(source)
        for dialogue in readers.read(source, name):
            # A record's own split counts only in a file that is not held out as a whole.
            builder.add(dialogue, source, (split == "train" and dialogue.split) or split)
    return name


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
    else:
        splits = np.full_like(splits, TRAIN)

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
    unused = {name: place for name, place in audit.unused.items() if name not in pairs.columns}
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
        "other_columns": dict(islice(audit.not_numeric.items(), MOST_NAMED)),
        "unused": dict(islice(unused.items(), MOST_NAMED)),
        "notes": audit.notes,
    }
    words = [words[index] for index in order]
    training_turns = np.flatnonzero(in_training)
    return Prepared(
        words, counts[order], training_turns, pairs, splits, overlaps, summary, builder.files
    )


def _overlap(overlaps: np.ndarray) -> dict[str, float]:
    count = int(overlaps.sum())
    return {"pairs": count, "share": count / max(len(overlaps), 1)}

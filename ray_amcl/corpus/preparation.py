"""From dialogues as read to a vocabulary, three splits and an account of both."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.config.data import DataConfig
from ray_amcl.copies.leaks import LeakFilter
from ray_amcl.copies.near_copies import Part, Side, near_copies
from ray_amcl.copies.variants import variants
from ray_amcl.corpus import copies_in_format_3
from ray_amcl.corpus.builder import Builder
from ray_amcl.corpus.copies import copy_ids
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.corpus.splitting import (
    LEFT_OUT,
    TRAIN,
    conversation_turns,
    dialogue_ids,
    fill_missing_splits,
)
from ray_amcl.errors import UserError
from ray_amcl.reading import readers
from ray_amcl.reading.conversation import BadRecord, NoDialogues
from ray_amcl.reading.layout import SPLITS
from ray_amcl.reading.source import Audit, Source
from ray_amcl.reading.spanning import Peers
from ray_amcl.words.tokeniser import TOKENISER

MOST_NAMED = 50  # fields, in the audit


@dataclass(frozen=True, eq=False)
class Prepared:
    """Every pair in the order read, before overlap is dropped or noise added."""

    words: list[str]
    counts: np.ndarray  # [words] in training
    training_turns: np.ndarray  # the ids of the turns that `counts` counts
    pairs: Pairs
    splits: np.ndarray  # [pairs] index into SPLITS, or LEFT_OUT or NOT_DRAWN
    overlaps: np.ndarray  # [pairs] held out, and also in training
    grounds: np.ndarray  # [pairs] what each response rests on, as a `Ground`
    turn_counts: np.ndarray  # [conversations]
    audit: dict[str, Any]
    files: list[str]

    @property
    def conversations(self) -> np.ndarray:
        """[pairs] The conversation that each is from."""
        return np.searchsorted(np.cumsum(self.turn_counts), self.pairs.response, "right")


def prepare_files(
    files: Mapping[Path, str], folder: Path, config: DataConfig, audit: Audit, hold_out: bool
) -> Prepared:
    """`files` has each one's split. They are known by their names within `folder`."""
    builder = Builder(config.history, audit)
    formats: dict[Path, tuple[str, str]] = {}
    for split in SPLITS:
        paths = [path for path in files if files[path] == split]
        before, unreadable, peers = len(builder.splits), [], Peers(paths, config)
        for path in paths:
            builder.files.append(name := path.relative_to(folder).as_posix())
            try:
                source = Source(path, config, audit, not hold_out)
                formats[path] = _add_file(source, split, peers, builder)
            except UserError as error:
                if not isinstance(error.__cause__, NoDialogues):
                    raise
                unreadable.append(error)
                builder.files.pop()
                audit.note(f"Not read: {name}{str(error).removeprefix(str(path))}")
        if paths and len(builder.splits) == before:
            raise unreadable[0] if unreadable else no_pairs(str(paths[0]), audit)
    kinds, layouts = (
        sorted(set(filter(None, each))) for each in zip(*formats.values(), strict=True)
    )
    prepared = prepare(builder, config, ", ".join(kinds), hold_out)
    names = {split: [path.name for path in formats if files[path] == split] for split in SPLITS}
    return replace(prepared, audit=prepared.audit | {"files": names, "layout": "; ".join(layouts)})


def _add_file(source: Source, split: str, peers: Peers, builder: Builder) -> tuple[str, str]:
    """Gives the name of its format, and the keys that it was read by."""
    with source.naming_the_place():
        name, number = readers.format_of(source), -1
        for number, each in enumerate(peers.read(source, name)):
            # A record's own split counts only in a file that is not held out as a whole.
            try:
                builder.add(each, source, (split == "train" and each.split) or split, number)
            except BadRecord as error:
                source.skip(error)
        source.check_broken(number + 1)
    if source.broken:
        source.number, cause = source.broken[0]
        source.audit.note(f"Skipped {source.place}: {cause}")
        source.drop("broken records", len(source.broken))
    return name, source.layout


def no_pairs(name: str, audit: Audit) -> UserError:
    dropped = "; ".join(f"{reason}: {count:,}" for reason, count in audit.dropped.items())
    cause = f"Dropped {dropped}." if dropped else "It is empty."
    return UserError(f"{name} holds no pair of a context and a response. {cause}")


def prepare(builder: Builder, config: DataConfig, format_name: str, hold_out: bool) -> Prepared:
    pairs, audit = builder.finish(), builder.audit
    splits, turn_counts = np.asarray(builder.splits), np.asarray(builder.turn_counts)
    side, alike = None, np.zeros((2, 0), int)
    if hold_out and config.copies == "near" and config.drop_overlap:
        said = conversation_turns(pairs.turns, turn_counts)
        if not config.old_rules:
            side = Side.of(said)
            alike = np.hstack([near_copies(side, [Part.PROMPT]), variants(side)])
        else:
            alike = copies_in_format_3.near_copies(map(" ".join, said))
    dialogues = dialogue_ids(pairs.turns, turn_counts, np.asarray(builder.names), splits, alike)
    if hold_out:
        splits = fill_missing_splits(splits, dialogues, config, audit.notes)
    else:
        splits = np.full_like(splits, TRAIN)
    if side:
        leaks = LeakFilter(side, np.flatnonzero(splits > TRAIN).tolist()).within()
        alike = np.hstack([alike, leaks])
    splits = _without_leaks(splits, alike, pairs)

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
    overlaps = (splits > TRAIN) & np.isin(copies, copies[splits <= TRAIN])
    members = {name: np.maximum(splits, TRAIN) == index for index, name in enumerate(SPLITS)}
    unused = {name: place for name, place in audit.unused.items() if name not in pairs.columns}
    summary = {
        "format": format_name,
        "layout": "",
        "tokeniser": TOKENISER,
        "conversations": len(turn_counts),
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
    of_pairs = pairs, splits, overlaps, np.asarray(builder.grounds)
    return Prepared(
        words, counts[order], training_turns, *of_pairs, turn_counts, summary, builder.files
    )


def _without_leaks(splits: np.ndarray, alike: np.ndarray, pairs: Pairs) -> np.ndarray:
    """[records] Training loses what `alike` [2, links] joins to a held-out conversation.

    If every pair of the held-out one is in training too, `finish` drops those as overlap instead.
    """
    links = np.hstack([alike, alike[::-1]])
    training, held = links[:, (splits[links[0]] == TRAIN) & (splits[links[1]] > TRAIN)]
    if not len(held):
        return splits
    copies = copy_ids(pairs)
    is_new = ~np.isin(copies, copies[splits[pairs.dialogue] == TRAIN])
    splits = splits.copy()
    splits[training[np.isin(held, pairs.dialogue[is_new])]] = LEFT_OUT
    return splits


def _overlap(overlaps: np.ndarray) -> dict[str, float]:
    count = int(overlaps.sum())
    return {"pairs": count, "share": count / max(len(overlaps), 1)}

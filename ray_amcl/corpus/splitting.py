"""The held-out splits that a corpus lacks, and a share of training, drawn by whole dialogues."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.builder import UNNAMED_PAIR
from ray_amcl.corpus.copies import wording_ids
from ray_amcl.corpus.pairs import Turns
from ray_amcl.reading.cast import SYSTEM
from ray_amcl.reading.layout import SPLITS
from ray_amcl.seeds import generator

TRAIN = SPLITS.index("train")
LEFT_OUT = -1  # in place of a split, for a leak: a copy of a held-out conversation
NOT_DRAWN = -2  # likewise, for a training conversation that is outside `data.share`
DEFAULT_SHARE, DEFAULT_MOST = 0.1, 5_000  # of the dialogues, for each split that is drawn


def dialogue_ids(
    turns: Turns, turn_counts: np.ndarray, names: np.ndarray, splits: np.ndarray, copies: np.ndarray
) -> np.ndarray:
    """[records] The dialogue of each record, numbered as they first appear.

    A record is a dialogue of its own unless it is a pair. Pairs of one split belong together if
    they name the same dialogue or, naming none, if one continues the other. So do the records
    of `copies` [2, links].
    """
    named = np.flatnonzero(names >= 0)
    _, firsts, inverse = np.unique(names[named], return_index=True, return_inverse=True)
    loose = np.flatnonzero(names == UNNAMED_PAIR)
    chained = _continuations(turns, np.cumsum(turn_counts)[loose] - 1, turn_counts[loose])
    links = np.hstack([np.stack([named, named[firsts][inverse]]), loose[chained], copies])
    links = links[:, splits[links[0]] == splits[links[1]]]
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(names), len(names)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def conversation_turns(
    turns: Turns, turn_counts: np.ndarray, system: bool = False
) -> Iterator[list[str]]:
    """Each record's spoken turns, or with `system` its system prompts."""
    said = zip(turns.texts, (turns.speakers == SYSTEM).tolist(), strict=True)
    for count in turn_counts.tolist():
        yield [text for text, is_system in islice(said, count) if is_system == system]


def _continuations(turns: Turns, responses: np.ndarray, turn_counts: np.ndarray) -> np.ndarray:
    """[2, links] In each column, a pair and the pair that it continues.

    It reads a record's last four turns, whatever `data.history` is, so that the splits are the
    same under any.
    """
    back = np.arange(4)[:, None]
    exists = back < turn_counts
    said = np.full(exists.shape, -1)  # [4, pairs] the response, the last turn, and so on
    said[exists] = wording_ids(turns, (responses - back)[exists])
    exchange = np.where(exists[1:], said[1:] * said.size + said[:-1], -1)  # [3, pairs]
    known, first, copies = np.unique(exchange[0], return_index=True, return_counts=True)

    links = []
    # One turn back where every turn is a response, and two where only one speaker's are.
    for step in (1, 2):
        after = 1 + np.flatnonzero(said[step, 1:] == said[0, :-1])
        links.append(np.stack([after, after - 1]))
        # In a shuffled file, only an exchange that one pair alone has says which came before.
        found = np.searchsorted(known, exchange[step]).clip(max=len(known) - 1)
        sure = np.flatnonzero((known[found] == exchange[step]) & (copies[found] == 1))
        links.append(np.stack([sure, first[found[sure]]]))
    return np.hstack(links)


def fill_missing_splits(
    splits: np.ndarray, dialogues: np.ndarray, config: DataConfig, notes: list[str]
) -> np.ndarray:
    """[records] `splits`, with training dialogues moved to each held-out split that has none."""
    if TRAIN not in splits:
        donor = splits.min()
        notes.append(f"Nothing is named for training, so it takes the {SPLITS[donor]} data.")
        splits = np.where(splits == donor, TRAIN, splits)
    missing = [index for index in range(len(SPLITS)) if index != TRAIN and index not in splits]
    pool = np.unique(dialogues[splits == TRAIN])
    if not missing or config.held_out == 0:
        return splits
    names = " and ".join(SPLITS[index] for index in missing)
    if len(pool) <= len(missing):
        notes.append(f"There are too few dialogues to set any aside for {names}.")
        return splits

    if config.held_out is None:
        size = min(round(DEFAULT_SHARE * len(pool)), DEFAULT_MOST)
    else:
        size = round(config.held_out * len(pool))
    size = min(max(size, 1), (len(pool) - 1) // len(missing))
    pool = generator(config.seed, "splits").permutation(pool)
    splits = splits.copy()
    for place, index in enumerate(missing):
        splits[np.isin(dialogues, pool[place * size : (place + 1) * size])] = index
    notes.append(
        f"Drew {size:,} of {len(pool):,} dialogues for {'each of ' * (len(missing) > 1)}{names}, "
        f"with data.seed={config.seed}."
    )
    return splits


def draw_share(splits: np.ndarray, dialogues: np.ndarray, config: DataConfig) -> np.ndarray:
    """[pairs] `splits`, with only `data.share` of the training dialogues left in training.

    On one seed, a larger share holds all of a smaller one.
    """
    training = splits == TRAIN
    pool = generator(config.seed, "share").permutation(np.unique(dialogues[training]))
    others = pool[max(round(config.share * len(pool)), 1) :]
    return np.where(training & np.isin(dialogues, others), NOT_DRAWN, splits)

"""The user's own conversations, whole, that may be learnt from."""

from collections.abc import Iterator

import numpy as np

from ray_amcl.config.data import OWN, DataConfig
from ray_amcl.copies.leaks import LeakFilter
from ray_amcl.copies.near_copies import Side
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.corpus.preparation import Prepared
from ray_amcl.corpus.splitting import NOT_DRAWN, TRAIN
from ray_amcl.reading.places import Place, Placed, conversations_in, corpus_files, folder_of
from ray_amcl.reading.texts import turns_of


def training_conversations(own: Prepared, config: DataConfig) -> Iterator[Placed]:
    training = _places(own, TRAIN)
    return (each for each in conversations_in(OWN, config, own.files) if each.place in training)


def all_conversations(data: DataConfig) -> tuple[list[Placed], LeakFilter | None]:
    """All within `data.share`, less those that their files or records name as held out."""
    splits, own = corpus_files(data, []), load_prepared(data, hold_out=False)
    not_drawn = _places(own, NOT_DRAWN)
    training: list[Placed] = []
    held: list[Placed] = []
    for each in conversations_in(OWN, data, own.files):
        named = {splits[folder_of(data) / each.place.file], each.conversation.split or "train"}
        if named != {"train"}:
            held.append(each)
        elif each.place not in not_drawn:
            training.append(each)
    if not (training and held):
        return training or held, None
    side = Side.of(turns_of(each.conversation) for each in (*held, *training))
    return training, LeakFilter(side, range(len(held)))


def _places(own: Prepared, split: int) -> set[Place]:
    pairs = own.pairs.take(np.flatnonzero(own.splits == split))
    places = zip(pairs.file.tolist(), pairs.place[:, 0].tolist(), strict=True)
    return {Place(OWN, own.files[file], number) for file, number in places}

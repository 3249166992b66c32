"""Keeping copies of held-out conversations out of training."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from ray_amcl.corpus.preparation import Prepared
from ray_amcl.corpus.splitting import LEFT_OUT, TRAIN, conversation_texts
from ray_amcl.selection.copies import HeldOut, near_copies


def held_out_of(own: Prepared) -> HeldOut:
    pairs, conversations = own.pairs, own.conversations
    held = np.flatnonzero(own.splits > TRAIN).tolist()
    exchanges = [
        [(pairs.turns.texts[pairs.context[i][-1]], pairs.response_text(i)) for i in group]
        for _, group in groupby(held, conversations.__getitem__)
    ]
    # Under `data.copies=exact`, training may hold near-copies, which excuse no further ones.
    texts = list(conversation_texts(pairs.turns, own.turn_counts))
    is_held = np.isin(np.arange(len(texts)), conversations[held])
    links = near_copies(texts)
    is_held[links[:, is_held[links].any(0)]] = True
    return HeldOut(exchanges, (texts[each] for each in np.flatnonzero(~is_held)))


def without_copies(source: Prepared, held_out: HeldOut) -> Prepared:
    """Less every conversation that copies a held-out one, whose words then count for nothing."""
    turns = source.pairs.turns
    copies = held_out.copied_by(conversation_texts(turns, source.turn_counts, with_system=True))
    if not copies.any():
        return source
    kept = np.flatnonzero(np.repeat(~copies, source.turn_counts))
    return replace(
        source,
        splits=np.where(copies[source.conversations], LEFT_OUT, source.splits),
        counts=np.bincount(turns.words.take(kept).values, minlength=len(source.words)),
        training_turns=kept,
    )

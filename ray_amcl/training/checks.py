"""What a run stores for the verdict's checks. None of it takes any decoding."""

from typing import Any

import numpy as np

from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import ENDING, OPENING, OPENING_TOKENS
from ray_amcl.seeds import generator
from ray_amcl.training.draws import pair_hashes
from ray_amcl.training.evaluation import Evaluator, Scored, generations
from ray_amcl.training.prepared import PreparedData

SWAPPED = 2  # replies of a conversation. Each needs a pass of its own over another's context
REMEMBERED = 64  # tokens of a reply from the heap, so that a few long ones neither cost nor count


def checked_generations(evaluator: Evaluator, pairs: Pairs, scored: Scored) -> list[dict[str, Any]]:
    """Each with its `checks`, if the model has them.

    Both are probabilities. In nats, a sound addition can shrink the preference, and replies that
    are cut off hardly move the ending.
    """
    lines, losses = generations(pairs, scored), scored.losses
    if not evaluator.model.is_checked():
        return lines
    for line, chance in zip(lines, losses[ENDING].tolist(), strict=True):
        line["checks"] = {"preference": None, "ending": chance}
    # A reply is set against itself in another context, so how likely it is in general cancels out.
    replies, contexts = swaps(pairs.dialogue, evaluator.seed)
    elsewhere = evaluator.openings(pairs.take(replies), pairs.take(contexts), OPENING_TOKENS)
    for at, pair in enumerate(replies):
        lines[pair]["checks"]["preference"] = float(losses[OPENING][pair] - elsewhere[OPENING][at])
    return lines


def swaps(dialogues: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `SWAPPED` pairs of each conversation, and for each one of another conversation."""
    rng, numbers = generator(seed, "swaps"), np.unique(dialogues, return_inverse=True)[1]
    shuffled = rng.permutation(numbers.max() + 1)[numbers]  # neighbours in a file are often alike
    order = np.lexsort((rng.random(len(shuffled)), shuffled))
    earlier = np.arange(len(order)) - np.searchsorted(shuffled[order], shuffled[order])
    replies = order[earlier < SWAPPED]
    contexts = np.roll(replies, len(replies) // 2)
    differ = dialogues[replies] != dialogues[contexts]
    return replies[differ], contexts[differ]


def heap_losses(evaluator: Evaluator, data: PreparedData, seen: np.ndarray) -> list[dict[str, Any]]:
    """Of the first reply of each conversation in the heap's sample, unless the run drew any of it.

    `seen` is [training pairs]. A conversation is known by that pair's hash, in any run.
    """
    if data.heap_sample is None:
        return []
    pairs, corpus = data.heap_sample.pairs, data.corpus
    hashes = pair_hashes(pairs, data.heap_sample.words)
    drawn = np.isin(hashes, pair_hashes(corpus.train, corpus.words)[seen > 0])
    firsts = np.unique(pairs.dialogue, return_index=True)[1]
    firsts = firsts[~np.isin(pairs.dialogue[firsts], pairs.dialogue[drawn])]
    found = evaluator.openings(pairs.take(firsts), pairs.take(firsts), REMEMBERED)
    return [
        {"dialogue": name, "nats": float(found["loss"][at]), "tokens": int(found["tokens"][at])}
        for at, name in enumerate(hashes[firsts].tolist())
    ]

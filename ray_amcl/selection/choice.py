"""From the user's conversations and a heap to a ranking, and how much of it to keep."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ray_amcl.config.selection import METHODS, SelectionConfig
from ray_amcl.copies.leaks import LeakFilter
from ray_amcl.copies.near_copies import CONTAINMENT
from ray_amcl.errors import UserError
from ray_amcl.plugins import is_import_path, resolve
from ray_amcl.reading.conversation import Conversation
from ray_amcl.reading.places import Placed
from ray_amcl.reading.texts import text_of
from ray_amcl.seeds import generator
from ray_amcl.selection.duplicates import originals
from ray_amcl.selection.features import Features
from ray_amcl.selection.heap import Heap, Scan
from ray_amcl.selection.method import Conversations, Review, SelectionMethod
from ray_amcl.selection.neighbours import Neighbours
from ray_amcl.selection.shortlist import Shortlist
from ray_amcl.words.terms import words_of

log = logging.getLogger(__name__)

# The fit takes time with the cube of its examples, which sets the upper limits here.
FEWEST_OWN, MOST_OWN = 10, 1500  # of the user's conversations, that the method learns from
SAMPLE = 1500  # of the heap, likewise
# A shortlist has SPARE times as many as are wanted, plus MARGIN, since some will be junk or copies.
SPARE, MARGIN = 1.5, 1500
LONGEST = 30_000  # the most in a shortlist, which is held in memory, unless more are asked for


@dataclass(frozen=True)
class Selection:
    ranked: list[Placed]  # clean, and in the order in which to take them
    amount: int  # how many of them to keep
    like: range  # the ranks above the cut. It is empty for a method that has none
    related: range  # the next ranks: on the user's subject, but in another style
    review: Review  # its `shortlist` has the scores of `ranked`
    own: list[Conversation]  # those that it learnt from
    refused: dict[str, list[Placed]]  # by reason, of those that would have been kept
    scan: Scan
    is_capped: bool  # the heap may hold more that is wanted than the longest shortlist had

    @property
    def has_more_related(self) -> bool:
        """Whether they fill so much of the shortlist that the heap must have more."""
        is_whole = len(self.scan.best) >= sum(self.scan.read.values())
        return 2 * self.related.stop > len(self.ranked) and not is_whole


def choose(
    own: Sequence[Conversation],
    heap: Heap,
    config: SelectionConfig,
    held_out: LeakFilter | None,
    seed: int,
    reserve: float = 1,
) -> Selection:
    """The ranking is `reserve` times as long as the amount, or as `own` if that is longer."""
    kind = method_class(config.method)
    examples = _examples(own, seed)
    sample = [each.conversation for each in heap.sample(SAMPLE)]
    if not sample:
        raise UserError("data.sources holds no conversation.")
    settings = {"encoder": config.encoder} if config.method == "embeddings" else {}
    method = kind(examples, sample, seed, **settings)
    neighbours = Neighbours(examples, sample)

    usual_tokens = min(tokens_in(each).mean() for each in (examples, sample))
    asked = config.records or math.ceil((config.tokens or 0) / max(usual_tokens, 1))
    key = None if is_import_path(config.method) else method.key
    size = math.ceil(SPARE * reserve * max(asked, len(own))) + MARGIN
    most = max(LONGEST, 3 * size)
    # With a key, the heap's scores are stored, and a longer shortlist costs no second scan.
    scan = heap.scan(method.score, size if key else most, key)
    if method.cut is not None and not asked:
        above = np.mean(scan.scores >= method.cut) * sum(scan.read.values())
        size = int(np.clip(SPARE * reserve * above + MARGIN, size, most))
    while True:
        if key and len(scan.best) < min(size, sum(scan.read.values())):
            scan = heap.scan(method.score, size, key)
        shortlist = Shortlist(scan.best[:size], own, examples, sample, neighbours, held_out)
        review = shortlist.reviewed(method, sample, scan)
        ranked = [scan.best[each] for each in shortlist.order]
        amount, is_settled = _amount(ranked, review, config, len(own))
        is_enough = is_settled and len(ranked) >= reserve * max(amount, len(own))
        if is_enough or len(scan.best) < size or size == most:
            break
        size = min(3 * size, most)
    return Selection(
        ranked,
        amount,
        shortlist.like,
        shortlist.related,
        review,
        examples,
        shortlist.refused(amount),
        scan,
        is_capped=len(scan.best) == most and not is_settled,
    )


def method_class(name: str) -> Any:
    kind = resolve("selection method", name, METHODS)
    if not (isinstance(kind, type) and issubclass(kind, SelectionMethod)):
        raise UserError(f"selection.method: {name} is no subclass of ray_amcl.SelectionMethod.")
    return kind


def tokens_in(conversations: Conversations) -> np.ndarray:
    """[conversations] The words and marks of each one's turns."""
    return words_of([*map(text_of, conversations)]).lengths


def _examples(own: Conversations, seed: int) -> list[Conversation]:
    """Those to learn from. A duplicate would inflate its twin's leave-one-out score."""
    said = sorted((each for each in own if text_of(each).strip()), key=text_of)
    drawn = [said[each] for each in generator(seed, "own").permutation(len(said))[: 2 * MOST_OWN]]
    if drawn:
        firsts = originals([], drawn, Features(drawn, [], wrappers=False), CONTAINMENT)
        drawn = [drawn[each] for each in np.unique(firsts)]
    if len(drawn) < FEWEST_OWN:
        raise UserError(
            f"Choosing needs at least {FEWEST_OWN} conversations of yours that differ from each "
            f"other, and there are {len(drawn)}."
        )
    if len(drawn) < 2 * FEWEST_OWN:
        log.warning(f"With only {len(drawn)} distinct conversations of yours, the cut is rough.")
    return drawn[:MOST_OWN]


def _amount(
    ranked: list[Placed], review: Review, config: SelectionConfig, own: int
) -> tuple[int, bool]:
    """How many to keep, and whether a longer ranking would leave that as it is."""
    if config.tokens:
        totals = np.cumsum(tokens_in([each.conversation for each in ranked]))
        amount = int(np.searchsorted(totals, config.tokens, "right"))
    elif config.records or review.cut is None:
        amount = min(config.records or own, len(ranked))
    else:
        amount = int((review.shortlist >= review.cut).sum())
        return amount, amount <= 0.8 * len(ranked)
    return amount, amount < len(ranked)

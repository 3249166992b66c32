"""Taking from several pools: in proportion, however few are taken, or the best first."""

from collections.abc import Callable, Mapping, Sequence
from heapq import heapify, heappop, heappush
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")

SPENT = 0.1  # by default, taking ends once pools with this much of the shares have run out


def take_best_first(
    pools: Sequence[Sequence[Item]], take: Callable[[Item], bool], count: int
) -> None:
    """All of each pool in turn, until `take` has accepted so many."""
    list(islice(filter(take, chain(*pools)), count))


def take_in_proportion(
    pools: Mapping[str, Sequence[Item]],
    shares: Mapping[str, float],
    take: Callable[[Item], bool],
    count: int | None,
) -> None:
    """By Sainte-Laguë's rule for seats. An item that `take` refuses gives way to its pool's next.

    To reach a `count`, the other pools stand in for one that has run out.
    """
    left = {name: iter(items) for name, items in pools.items() if items and shares[name] > 0}
    total = sum(shares[name] for name in left)
    turns = [(0.5 / shares[name], name) for name in left]
    heapify(turns)
    taken, spent = 0, 0.0
    while turns and (taken < count if count else spent < SPENT * total):
        due, name = heappop(turns)
        if any(map(take, left[name])):
            heappush(turns, (due + 1 / shares[name], name))
            taken += 1
        else:
            spent += shares[name]

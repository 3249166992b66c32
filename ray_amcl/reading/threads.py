"""Messages in the order said, and trees of replies as dialogues."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from heapq import heappop, heappush
from itertools import islice
from statistics import fmean
from typing import Any

from ray_amcl.reading.conversation import BadRecord, Message
from ray_amcl.reading.source import Source


def in_order(messages: list[Message], source: Source) -> list[Message]:
    """By the turns' numbers, or else by their times, where every one has such."""
    if len(messages) < 2 or (messages[0].order is None and messages[0].time is None):
        return messages
    stems = {message.order and message.order[0] for message in messages}
    if len(stems) == 1 and None not in stems:
        return sorted(messages, key=lambda message: message.order or ())
    times = [message.time for message in messages if message.time is not None]
    if len(times) < len(messages):
        source.audit.note("Turns keep the file's order where their ids or times give none.")
    elif times != sorted(times):
        source.audit.note("Messages are put in the order of their times.")
        # Messages of the same second are newest first too.
        messages = messages[::-1] if times[0] > times[-1] else messages
        return sorted(messages, key=lambda message: message.time or 0)
    return messages


def once_each(messages: list[Message], source: Source) -> list[Message]:
    """A turn that stands once for each rater is one turn, with the mean of their numbers."""
    if len({message.text for message in messages}) == len(messages):
        return messages
    # An id that two texts share is that of something larger than a message.
    has_ids = len({each.id for each in messages}) == len(
        {(each.id, each.text) for each in messages}
    )
    repeats, alike = Counter[Any](), defaultdict(list)
    for index, each in enumerate(messages):
        said = (each.role, each.name, each.text, each.order, each.parent)
        if not each.text:
            place: Any = index
        elif each.rater:  # a rater's second "Yes." is another turn
            repeats[said, each.rater] += 1
            place = repeats[said, each.rater]
        else:
            place = each.order or (has_ids and each.id) or index
        alike[said, place].append(each)
    for first, *others in (rated for rated in alike.values() if len(rated) > 1):
        source.drop("rows that repeat a turn, as for another rater", len(others))
        numbers = [each.numbers or {} for each in (first, *others)]
        names = dict.fromkeys(name for each in numbers for name in each)
        first.numbers = {name: fmean(n[name] for n in numbers if name in n) for name in names}
        first.masked |= any(each.masked for each in others)
        first.rows += tuple(row for each in others for row in each.rows)
    return [rated[0] for rated in alike.values()]


def branches(
    messages: list[Message], current: str, source: Source, is_forest: bool = False
) -> Iterator[tuple[int, list[Message]]]:
    """Lines of talk that have each message once, after its context, and the number of their tree.

    In a chat, some messages quote an earlier one. It is a tree if half of them have a parent.
    """
    messages = in_order(messages, source)
    places = {message.id: place for place, message in enumerate(messages) if message.id}
    parents = [places.get(message.parent) for message in messages] if places else []
    linked = len(parents) - parents.count(None)
    if is_forest and not linked and any(message.parent for message in messages):
        raise BadRecord("no message has the id that another gives as its parent.")
    if not linked or (2 * linked < len(messages) and not is_forest):
        yield 0, messages
        return

    def lineage(place: int | None) -> Iterator[Message]:
        while place is not None:
            yield messages[place]
            place = parents[place]

    walk = list(_parents_first(parents))
    if len(walk) < len(messages):
        raise BadRecord("some messages reply to each other in a circle.")
    if current in places:
        line = list(lineage(places[current]))[::-1]
        source.drop("messages off a conversation's current branch", len(messages) - len(line))
        yield 0, line
        return
    line, last = [], None
    for root, place in walk:
        if last and last[1] != parents[place]:
            yield last[0], line
            # Twice the history, as one speaker's messages in a row form one turn.
            above = islice(lineage(parents[place]), source.deepest or 2 * source.config.history + 1)
            line = [replace(each, is_history=True) for each in above if each.text or each.aside]
            line.reverse()
        line.append(messages[place])
        last = root, place
    yield root, line


def _parents_first(parents: list[int | None]) -> Iterator[tuple[int, int]]:
    """Each message's root and place, a tree at a time and otherwise in the order given."""
    children = defaultdict(list)
    for place, parent in enumerate(parents):
        children[parent].append(place)
    for root in children[None]:
        waiting = [root]
        while waiting:
            yield root, (place := heappop(waiting))
            for child in children[place]:
                heappush(waiting, child)

"""The work on one shard of a heap: the same code in this process and on a Ray worker."""

import hashlib
import json
import zlib
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice

import numpy as np

from ray_amcl.cache import Arrays
from ray_amcl.errors import UserError
from ray_amcl.reading.conversation import Conversation
from ray_amcl.reading.shards import Reader, Shard, reader_of

Score = Callable[[Sequence[Conversation]], np.ndarray]

_ODD = np.uint64(0xBF58476D1CE4E5B9)
BATCH = 512  # conversations that are scored at once


def draw_lots(shard: Shard) -> Arrays:
    """A hash, or lot, of each item's content. A heap's lowest lots are a uniform sample of it."""
    numbers, lots = array("q"), array("Q")
    with _reading(shard) as reader:
        for number, item in enumerate(reader.items(), 1):
            if isinstance(item, Conversation):
                item = _said(item)
            content = item.strip() if isinstance(item, bytes) else ascii(item).encode()
            if content:
                numbers.append(number)
                lots.append(zlib.crc32(content) << 32 | len(content))
    # CRCs of similar texts are correlated, so their bits are mixed again.
    mixed = np.asarray(lots) * np.uint64(0x9E3779B97F4A7C15)
    return {"number": np.asarray(numbers), "lot": (mixed ^ mixed >> np.uint64(31)) * _ODD}


def score_shard(shard: Shard, score: Score) -> Arrays:
    """[conversations] each: its item's `number`, its `score` and a `digest` of what it says."""
    numbers, digests, scores = array("q"), bytearray(), [np.zeros(0)]
    with _reading(shard) as reader:
        found = reader.conversations(zip(counter := count(1), reader.items(), strict=False))
        while batch := list(islice(found, BATCH)):
            conversations = [each for _, each in batch]
            numbers.fromlist([number for number, _ in batch])
            scores.append(np.asarray(score(conversations), np.float64))
            for each in conversations:
                digests += hashlib.blake2b(_said(each), digest_size=8).digest()
    source = reader.source
    return {
        "number": np.asarray(numbers),
        "score": np.concatenate(scores),
        "digest": np.frombuffer(digests, np.uint64),
        # Where a file is several shards, each counts from 1, so later ones need this offset.
        "items": np.array((next(counter) - 2) * reader.is_divided),
        "broken": np.array(json.dumps([(source.unit, *each) for each in source.broken])),
    }


def count_items(shard: Shard) -> int:
    """Its lines or rows, by which the file's later shards are offset."""
    with _reading(shard) as reader:
        return sum(1 for _ in reader.items()) if reader.is_divided else 0


def fetch(shard: Shard, numbers: Collection[int]) -> list[tuple[int, Conversation, bool]]:
    """The conversations of those items, and whether each one's `record` counts from the shard."""
    last = max(numbers)
    with _reading(shard) as reader:
        reader.source.is_sampled = True
        items = (each for each in enumerate(islice(reader.items(), last), 1) if each[0] in numbers)
        return [(n, each, reader.is_divided) for n, each in reader.conversations(items)]


def _said(conversation: Conversation) -> bytes:
    messages = [conversation.system, *conversation.messages]
    texts = (each.text or str(each.aside) for each in messages if each)
    return "\0".join(texts).encode(errors="surrogatepass")


@contextmanager
def _reading(shard: Shard) -> Iterator[Reader]:
    try:
        reader = reader_of(shard)
        with reader.source.naming_the_place(f" after byte {shard.start:,}" if shard.start else ""):
            yield reader
    except UserError as error:
        raise UserError(f"The source {shard.source}: {error}") from None

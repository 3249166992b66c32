"""Whether a selection method keeps to what a scan assumes of it."""

import pickle
from copy import deepcopy
from itertools import product

import numpy as np

from ray_amcl.api.checks import ConformanceError, import_path
from ray_amcl.reading.conversation import Conversation, Message
from ray_amcl.selection.choice import method_class

_DRINKS = ("tea", "coffee", "cocoa", "juice", "water", "milk")
_TOWNS = ("Oslo", "Lima", "Kyoto", "Cork", "Accra", "Perth")
_DAYS = ("Monday", "Tuesday", "Friday", "Sunday")


def check_selection(method: str | type) -> None:
    """It must give a conversation one score, whatever its batch and whichever process asks."""
    name = method if isinstance(method, str) else import_path(method)
    orders = [
        _talk(f"Is there {a} on {b}?", f"Yes, we have {a}.") for a, b in product(_DRINKS, _DAYS)
    ]
    trips = [_talk(f"A train to {a}, {b}.", f"{a} is sold out.") for a, b in product(_TOWNS, _DAYS)]
    own, heap = orders[::2], [*orders[1::2], *trips, _talk("", ""), _talk("네?", "🙂 " * 500)]
    first, again = (method_class(name)(own, heap, 0) for _ in range(2))

    scores = np.asarray(first.score(heap))
    if scores.shape != (len(heap),) or scores.dtype.kind not in "fiu":
        raise ConformanceError(f"{name}: `score` must give one number for each conversation.")
    try:
        pickle.dumps(first)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise ConformanceError(f"{name} cannot be sent to a worker: {error}.") from error
    others = {
        "in a batch of its own": np.concatenate([first.score([each]) for each in heap]),
        "in another order": np.asarray(first.score(heap[::-1]))[::-1],
        "when it is made again with the same seed": again.score(heap),
        "once it has been copied, as for a worker": deepcopy(first).score(heap),
    }
    for when, found in others.items():
        if not np.array_equal(scores, found, equal_nan=True):
            raise ConformanceError(f"{name} gives a conversation another score {when}.")
    review = first.review(own, heap, heap[:-2])
    if review and np.shape(review.shortlist) != (len(heap) - 2,):
        raise ConformanceError(f"{name}: `review` must score each of the shortlist once.")


def _talk(prompt: str, reply: str) -> Conversation:
    return Conversation([Message("user", prompt), Message("assistant", reply)])

"""The one filter that keeps copies of held-out conversations out of all that is trained on."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

import numpy as np

from ray_amcl.copies.containment import contains
from ray_amcl.copies.near_copies import TWIN, Originals, Part, Side, Text
from ray_amcl.copies.shingles import batches, size_of
from ray_amcl.copies.wrappers import CUT, PASSAGE, QUESTION, unwrapped
from ray_amcl.reading.places import Placed
from ray_amcl.reading.texts import turns_of

LEAKS = "conversations that nearly copy a held-out one"


class LeakFilter:
    """A leak copies a held-out conversation, one of its exchanges, its prompt or a long turn."""

    def __init__(self, own: Side, held_out: Iterable[int]) -> None:
        """`own` is all the user's conversations, since they show what is a wrapper or stock."""
        self._own, self._held_out = own, Originals(own, held_out, list(Part))

    def within(self) -> np.ndarray:
        """[2, links] In each column, a conversation of the user's and a held-out one it leaks."""
        return self._held_out.copies_within()

    def leaks(self, texts: Sequence[Text]) -> np.ndarray:
        """[texts] Whether each is a leak."""
        links = self._held_out.copies_among(texts)
        return np.isin(np.arange(len(texts)), links[0, ~self._ask_otherwise(links, texts)])

    def clean(self, candidates: Iterable[Placed], left_out: Counter[str]) -> Iterator[Placed]:
        """Those that are no leaks. The others are counted in `left_out`."""
        for batch in batches(candidates):
            leaks = self.leaks([*map(whole_record, batch)])
            left_out += {LEAKS: int(leaks.sum())}
            yield from compress(batch, ~leaks)

    def _ask_otherwise(self, links: np.ndarray, texts: Sequence[Text]) -> np.ndarray:
        """[links] Where the text only asks another question on the held-out one's passage.

        The user may have just one question on a passage. It then takes several texts that share
        the passage, and lack the question, to show which is which.
        """
        prompts = {(held, b"".join(texts[at].turns[:-1])) for at, held in links.T.tolist()}
        counts = Counter(held for held, _ in prompts)
        own = {held: self._own.unwrapped[held].said for held in counts if counts[held] > 1}
        own = {held: turns for held, turns in own.items() if len(turns) == 2}
        suspects = [texts[at].turns for at in np.unique(links[0, np.isin(links[1], list(own))])]
        found = np.zeros(links.shape[1], bool)
        for held, left in zip(own, unwrapped([*own.values(), *suspects]), strict=False):
            question = max(left.lightly[0].split(CUT), key=size_of)
            if QUESTION <= size_of(question) <= size_of(own[held][0]) - PASSAGE:
                at = np.flatnonzero(links[1] == held)
                lacks = ~contains([b" ".join(texts[t].turns) for t in links[0, at]], question, TWIN)
                found[at] = lacks & (lacks.sum() >= max(2, len(at) / 2))
        return found


def whole_record(placed: Placed) -> Text:
    """With its system prompt and its other keys, which an export writes too."""
    conversation = placed.conversation
    messages = filter(None, (conversation.system, *conversation.messages))
    rest = [*map(str, conversation.original)] or [each.text for each in messages]
    return Text.of(turns_of(conversation), " ".join(rest))

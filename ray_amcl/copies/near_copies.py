"""The one test of whether a text copies a conversation, for leaks, splits and duplicates alike.

A text is a copy if it contains most of an excerpt of the conversation, once the wrappers are out of
that excerpt. Containment runs one way, so whatever else the text holds makes no difference.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, compress, count, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from ray_amcl.copies.containment import Excerpts, Matches
from ray_amcl.copies.shingles import batches, letters, plain, size_of
from ray_amcl.copies.wrappers import CUT, MANY, Turns, Unwrapped, unwrapped

# Lengths are in letters. The thresholds are judgements between missing edited copies and dropping
# conversations that are only alike. docs/findings/selection.md has both rates.
CONTAINMENT = 0.6  # of an excerpt, in a copy
SURE = 64  # rare letters, about 15 words. A shorter match may be what anyone might have said
CLOSE = 0.9  # the containment that such a short match needs
TWIN = 0.7  # or this, if it is of a whole conversation, in a text that has no more turns
TINY = 12  # below this, any long turn may contain a whole conversation by chance
MOST_HOLDERS = 32  # records with an indexed shingle, which keeps the search from being quadratic


class Part(IntEnum):
    """The kinds of excerpt."""

    WHOLE = 0
    PROMPT = 1  # the opening one, so that a question counts with any reply
    EXCHANGE = 2  # two turns in a row
    TURN = 3
    VERBATIM = 4  # two turns in a row with their wrappers, which a copy must contain in full


# By part: the shortest match that counts, and the most records that may have a rare shingle. The
# smaller a part, the likelier it is to be a canned line.
FEWEST = np.array([18, 18, 32, SURE, SURE])
HOLDERS = np.array([MANY - 1, MANY - 1, 2, 1, 2])


class Text(NamedTuple):
    """A conversation that may be a copy."""

    turns: Turns
    rest: bytes = b""  # whatever else its record holds, such as a system prompt

    @classmethod
    def of(cls, turns: Iterable[str], rest: str = "") -> "Text":
        return cls([turn for turn in map(plain, turns) if turn.strip()], plain(rest))


@dataclass(frozen=True)
class Side:
    """Conversations that may share wrappers and stock phrases: the user's, or a heap's."""

    texts: list[Text]
    unwrapped: list[Unwrapped]

    @classmethod
    def of(cls, *groups: Iterable[Iterable[str]]) -> "Side":
        """From groups of conversations, as their turns. Each group may have its own wrappers."""
        texts = [[*map(Text.of, each)] for each in groups]
        turns = ([text.turns for text in each] for each in texts)
        return cls([*chain(*texts)], unwrapped(*turns))


class Originals:
    """Some conversations of a side, indexed so that their copies can be found."""

    def __init__(
        self,
        side: Side,
        which: Iterable[int],
        parts: Collection[Part],
        least: float = CONTAINMENT,
        many: int = MANY,
    ) -> None:
        """A copy has the `least` containment of a whole conversation, or of one of `parts`.
        A shingle of the whole is rare if fewer than `many` records have it."""
        self._least = least
        found = [(at, *each) for at in which for each in _excerpts(side, at, parts)]
        self._record = np.array([record for record, _, _ in found], int)  # [excerpts]
        self._part = np.array([part for _, part, _ in found], int)
        self._excerpts = excerpts = Excerpts([excerpt for _, _, excerpt in found])
        self._texts, self._side = side.texts, [*self._searched(side.texts)]

        has = vstack([excerpts.shingles_in([]), *(has for _, has in self._side)])
        holders = _holders(side.texts, has)[excerpts.shingles.values]
        fewest, rows = np.full(len(found), MOST_HOLDERS), excerpts.shingles.rows
        np.minimum.at(fewest, rows, holders)
        # A conversation that is all stock phrases is looked up by the rarest of them.
        self._is_stock = fewest >= many
        most = np.where(self._part == Part.WHOLE, fewest.clip(many - 1), HOLDERS[self._part])
        excerpts.index(holders <= most[rows])

    def copies_among(self, texts: Iterable[Text]) -> np.ndarray:
        """[2, links] In each column, a text and a conversation that it copies."""
        return self._links(self._searched(texts))

    def copies_within(self) -> np.ndarray:
        """[2, links] The same for the side's own conversations."""
        links = self._links(self._side)
        return links[:, links[0] != links[1]]

    def _searched(self, texts: Iterable[Text]) -> Iterator[tuple[list[Text], csr_array]]:
        for batch in batches(texts):
            yield batch, self._excerpts.shingles_in([b" ".join([*t.turns, t.rest]) for t in batch])

    def _links(self, searched: Iterable[tuple[list[Text], csr_array]]) -> np.ndarray:
        found, first = [Matches(*np.zeros((4, 0), int))], 0
        are_twins: list[bool] = []
        for batch, has in searched:
            matches = self._excerpts.matches(has, self._least)
            found.append(matches._replace(text=matches.text + first))
            text, excerpt, containment, rare = matches
            is_twin = (self._part[excerpt] == Part.WHOLE) & (containment >= TWIN) & (rare < SURE)
            at = np.flatnonzero(is_twin)
            is_twin[at] = [*map(self._is_twin, (batch[each] for each in text[at]), excerpt[at])]
            are_twins += is_twin.tolist()
            first += len(batch)
        matches = Matches(*map(np.concatenate, zip(*found, strict=True)))
        links = np.stack([matches.text, self._record[matches.excerpt]])
        are_copies = self._are_copies(matches, np.array(are_twins, bool))
        return np.unique(links.compress(are_copies, axis=1), axis=1)

    def _is_twin(self, text: Text, excerpt: int) -> bool:
        """Whether a text that contains a short conversation is little else."""
        original = self._texts[self._record[excerpt]].turns
        is_short = len(text.turns) <= len(original)
        if self._excerpts.letters[excerpt] >= TINY:
            return is_short
        # So little needs more: all the text's turns, or a longer one, must be in the original.
        said = letters(b"".join(original))
        repeated = [size_of(turn) for turn in text.turns if letters(turn) in said]
        return len(repeated) == len(text.turns) or (is_short and max(repeated, default=0) >= TINY)

    def _are_copies(self, matches: Matches, is_twin: np.ndarray) -> np.ndarray:
        """[matches] Which are more than chance or a stock phrase."""
        _, at, containment, rare = matches
        part, is_copy = self._part[at], (rare >= SURE) | is_twin
        # A short match counts only if few texts have it. Otherwise anyone might have said it.
        size = np.where(part == Part.WHOLE, self._excerpts.letters[at], rare)
        is_unusual = (containment >= CLOSE) & (size >= FEWEST[part])
        is_unusual &= np.bincount(at[is_unusual], minlength=len(self._part))[at] < MANY
        return np.select(
            [part == Part.VERBATIM, self._is_stock[at]],
            [containment == 1, is_copy & (containment == 1)],
            is_copy | is_unusual,
        )


def near_copies(
    side: Side, parts: Collection[Part] = (), least: float = CONTAINMENT, many: int = MANY
) -> np.ndarray:
    """[2, links] In each column, a conversation and another that it copies."""
    firsts: dict[bytes, int] = {}
    said = (letters(b"".join(each.turns)) for each in side.texts)
    first = np.array([firsts.setdefault(e, at) if e else at for at, e in enumerate(said)], int)
    is_repeat = first != np.arange(len(first))
    links = Originals(side, np.flatnonzero(~is_repeat).tolist(), parts, least, many).copies_within()
    repeats = np.stack([np.flatnonzero(is_repeat), first[is_repeat]])
    return np.hstack([repeats, links[:, ~is_repeat[links[0]]]])


def _excerpts(side: Side, at: int, parts: Collection[Part]) -> Iterator[tuple[Part, bytes]]:
    """The whole, and those of `parts` that are long enough ever to count."""
    record, whole = side.unwrapped[at], side.texts[at].turns
    if not (turns := record.said):
        return
    yield Part.WHOLE, CUT.join(turns)
    found: list[tuple[Part, bytes]] = []
    if Part.PROMPT in parts and (opening := record.opening) is not None:
        # A short prompt needs its first words: without "what are the symptoms of", it only names a
        # subject. And where it opens a longer dialogue, it is usually a greeting.
        if size_of(record.turns[opening]) >= 2 * FEWEST[Part.PROMPT]:
            found += [(Part.PROMPT, each[opening]) for each in record]
        elif len(turns) <= 2:
            found.append((Part.PROMPT, record.lightly[opening]))
    if Part.EXCHANGE in parts and len(turns) > 2:
        found += [(Part.EXCHANGE, CUT.join(each)) for each in pairwise(turns)]
    if Part.TURN in parts and len(turns) > 1:
        found += [(Part.TURN, each) for each in turns]
    if Part.VERBATIM in parts:  # for form letters, of which unwrapping leaves only the slots
        lost = (size_of(a) - 2 * size_of(b) for a, b in zip(whole, record.turns, strict=True))
        cut = [sum(each) > 0 for each in pairwise(lost)]
        found += [(Part.VERBATIM, CUT.join(each)) for each in compress(pairwise(whole), cut)]
    yield from (each for each in dict.fromkeys(found) if size_of(each[1]) >= FEWEST[each[0]])


def _holders(texts: Sequence[Text], has: csr_array) -> np.ndarray:
    """[columns] How many of the texts have each shingle of `has` [texts, columns].

    Repeats count once, and so does a prompt that was given several replies.
    """
    ids: dict[bytes, int] = defaultdict(count().__next__)
    wholes = np.array([ids[letters(b"".join(each.turns))] for each in texts], int)
    opened = (each.turns[:1] if len(each.turns) == 2 else each.turns for each in texts)
    prompts = np.array([ids[letters(b"".join(each))] for each in opened], int)
    groups = np.where(np.bincount(prompts)[prompts] <= MOST_HOLDERS, prompts, wholes)
    cells = groups, np.arange(len(texts))
    members = csr_array((np.ones(len(texts), np.int32), cells), (len(ids), len(texts)))
    return np.bincount((members @ has).indices, minlength=has.shape[1])

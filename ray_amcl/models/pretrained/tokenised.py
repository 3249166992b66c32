"""Pairs as a model's tokens. Each is put through the template and the tokeniser once."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ray_amcl.corpus.messages import context_messages, reply_of, tools_of
from ray_amcl.corpus.pairs import Pairs, Turns
from ray_amcl.models.pretrained.chat import Chat, Example


class _Tokens(NamedTuple):
    """As int32, which takes a ninth of the memory of Python's integers."""

    prompt: np.ndarray
    target: np.ndarray
    context_is_cut: bool


class Tokenised:
    """A pair is tokenised when it is first asked for, since a run may never draw most of a heap."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._known: WeakKeyDictionary[Turns, dict[tuple[bytes, int], _Tokens]]
        self._known = WeakKeyDictionary()

    def examples(self, pairs: Pairs) -> list[Example]:
        found = (self._tokens(pairs, pair) for pair in range(len(pairs)))
        return [Example(each.prompt.tolist(), each.target.tolist()) for each in found]

    def cuts(self, pairs: Pairs, pair: int) -> tuple[bool, bool]:
        """Whether its context is shortened, and whether its response."""
        tokens = self._tokens(pairs, pair)
        return tokens.context_is_cut, tokens.target[-1] != self._chat.end

    def _tokens(self, pairs: Pairs, pair: int) -> _Tokens:
        known = self._known.setdefault(pairs.turns, {})
        key = pairs.context[pair].tobytes(), int(pairs.response[pair])
        if key not in known:
            said = context_messages(pairs, pair), reply_of(pairs, pair), tools_of(pairs, pair)
            (prompt, target), is_cut = self._chat.example_and_cut(*said)
            known[key] = _Tokens(np.array(prompt, np.int32), np.array(target, np.int32), is_cut)
        return known[key]

"""How the word models read pairs: a capped vocabulary, cut turns, packed token ids."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ray_amcl.corpus.pairs import Pairs, Turns
from ray_amcl.models.tensors import upload
from ray_amcl.models.word.layers.packing import Packing
from ray_amcl.ragged import Ragged

START, END, UNKNOWN = range(3)
SPECIALS = 3


class Packed(NamedTuple):
    ids: Tensor  # [tokens]
    packing: Packing


class Targets(NamedTuple):
    """Turns to be predicted word by word."""

    inputs: Tensor  # [tokens] START, then the words
    outputs: Tensor  # [tokens] the words, then END
    packing: Packing


class Encoding:
    def __init__(
        self, vocabulary: Sequence[str], words: Sequence[str], max_words: int, device: torch.device
    ) -> None:
        """`vocabulary` is what the model knows; `words` is what the ids in pairs refer to."""
        self.vocabulary, self.max_words, self.device = vocabulary, max_words, device
        self.size = SPECIALS + len(vocabulary)
        known = {word: token for token, word in enumerate(vocabulary, SPECIALS)}
        # The id after the last stands for a word that `words` lacks too.
        self._token_of = np.array(
            [*(known.get(word, UNKNOWN) for word in words), UNKNOWN], np.int32
        )
        self._turns: Turns | None = None
        self._windows: np.random.Generator | None = None

    @contextmanager
    def anywhere(self, seed: int) -> Iterator[None]:
        """Within this, `targets` covers a long turn with windows, and takes one at random."""
        self._windows = np.random.default_rng(seed)
        try:
            yield
        finally:
            self._windows = None

    def words(self, tokens: Sequence[int]) -> list[str]:
        return [self.vocabulary[token - SPECIALS] for token in tokens]

    def turns(self, turns: Turns, ids: np.ndarray) -> Packed:
        """Each turn's first words, and END."""
        return self._gather(self._places(turns, ids))

    def joined_contexts(self, pairs: Pairs, max_tokens: int) -> Packed:
        """Each context's turns in one sequence, of which the last `max_tokens` are kept."""
        places = self._places(pairs.turns, pairs.context.values)
        return self._gather(
            Ragged(places.values, places.offsets[pairs.context.offsets]).tail(max_tokens)
        )

    def targets(self, turns: Turns, ids: np.ndarray) -> Targets:
        """A turn that was cut has no END: the model must not learn to stop in mid-sentence."""
        self._hold(turns)
        places, width = self._rows.take(ids), self.max_words + 1
        if self._windows is not None:
            spare = np.maximum(places.lengths - 1 - width, 0)  # tokens that one window leaves out
            window = self._windows.integers(-(-spare // width) + 1)
            places = places.where(
                places.positions >= np.minimum(window * width, spare)[places.rows]
            )
        places = places.head(width + 1)
        places = places.where(places.positions > 0)
        packing = Packing(places.lengths, self.device)
        packed = packing.pack(places.values)
        return Targets(self._tokens[packed - 1].long(), self._tokens[packed].long(), packing)

    def targets_of(self, replies: Sequence[Sequence[int]]) -> Targets:
        """Likewise, for tokens that the model made."""
        rows = [[START, *tokens, END][: self.max_words + 2] for tokens in replies]
        inputs = Ragged.from_rows([row[:-1] for row in rows])
        outputs = Ragged.from_rows([row[1:] for row in rows])
        packing = Packing(inputs.lengths, self.device)
        return Targets(
            packing.pack(inputs.values).long(), packing.pack(outputs.values).long(), packing
        )

    def _places(self, turns: Turns, ids: np.ndarray) -> Ragged:
        self._hold(turns)
        places = self._rows.take(ids)
        steps, is_end = places.positions, np.zeros(len(places.values), bool)
        is_end[places.offsets[1:] - 1] = True
        return places.where((steps > 0) & ((steps <= self.max_words) | is_end))

    def _gather(self, places: Ragged) -> Packed:
        packing = Packing(places.lengths, self.device)
        return Packed(self._tokens[packing.pack(places.values)].long(), packing)

    def _hold(self, turns: Turns) -> None:
        """Keep every turn on the device as START, words, END; a batch then sends places alone."""
        if turns is self._turns:
            return
        words = turns.words
        offsets = words.offsets + 2 * np.arange(len(words) + 1)
        tokens = np.full(offsets[-1], END, np.int32)
        is_word = np.ones(len(tokens), bool)
        is_word[offsets[:-1]] = is_word[offsets[1:] - 1] = False
        tokens[offsets[:-1]], tokens[is_word] = START, self._token_of[words.values]
        self._rows = Ragged(np.arange(len(tokens), dtype=np.int32), offsets)
        self._tokens, self._turns = upload(tokens, self.device), turns

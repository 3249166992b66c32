"""Conversations to flat arrays, one at a time, so that a corpus is never held as Python objects."""

from array import array
from collections import defaultdict
from itertools import chain, compress, count, repeat

import numpy as np

from ray_amcl.corpus.pairs import NO_TURN, Pairs, Turns
from ray_amcl.corpus.texts import Texts
from ray_amcl.corpus.turns import Turn, turns_of
from ray_amcl.ragged import Ragged
from ray_amcl.reading.cast import SYSTEM
from ray_amcl.reading.conversation import Conversation
from ray_amcl.reading.layout import SPLITS
from ray_amcl.reading.source import Audit, Source
from ray_amcl.words.tokeniser import tokenise

MAX_COLUMNS = 100
BLOCK = 100  # turns that go into the arrays together
UNNAMED_PAIR, WHOLE_DIALOGUE = -1, -2


class Builder:
    """Gathers records. Words are numbered as they first appear, and `dialogue` is the record."""

    def __init__(self, history: int, audit: Audit) -> None:
        self.history, self.audit = history, audit
        self.word_ids: dict[str, int] = defaultdict(count().__next__)
        self.files: list[str] = []  # the last is being read
        # One entry a record.
        self.splits = array("b")  # index into SPLITS
        self.names = array("i")  # a number for the dialogue that a pair names, or a constant above
        self.turn_counts, self._files = array("i"), array("i")
        # One entry a turn, beside the flat words and bytes.
        self._words, self._word_counts = array("i"), array("i")
        self._bytes, self._byte_counts = bytearray(), array("i")
        self._speakers = array("i")
        self._exchanges: dict[int, str] = {}
        self._waiting: list[Turn] = []
        self._waiting_words: list[list[str]] = []
        # One entry a pair, beside the flat contexts.
        self._context, self._context_counts = array("q"), array("i")
        self._response, self._following, self._dialogue = array("q"), array("q"), array("q")
        self._record, self._places = array("q"), array("i")
        self.grounds = array("b")
        self._numbers: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._name_ids: dict[tuple[str, str], int] = defaultdict(count().__next__)

    def add(
        self, conversation: Conversation, source: Source, split: str = "train", number: int = 0
    ) -> None:
        """Keep the conversation if it has a pair. `number` is its place among its file's."""
        every = turns_of(conversation, source.config, source.drop)
        turn_words = [tokenise(turn.text) for turn in every]
        turns = list(compress(every, turn_words))
        first = len(self._speakers) + len(self._waiting)
        system: list[int] = []
        spoken: list[int] = []
        answers, unprompted, last = [], 0, None
        for turn_id, turn in enumerate(turns, first):
            if turn.speaker == SYSTEM:
                system.append(turn_id)
                continue
            if turn.is_response:
                if last is None or (turn.speaker == last and source.config.merge_turns):
                    unprompted += 1
                else:
                    answers.append((turn, len(system), len(spoken)))
            spoken.append(turn_id)
            last = turn.speaker
        if not answers:
            source.drop(
                "pairs without a context or a response"
                if conversation.is_pair
                else "dialogues in which no response follows a turn"
            )
            return
        if len(turns) < len(every) or unprompted:
            source.drop("turns without words", len(every) - len(turns))
            source.drop("responses that follow no other speaker's turn", unprompted)

        spoken.append(NO_TURN)
        for response, prompts, place in answers:
            if conversation.numbers or response.numbers:
                self._add_numbers({**conversation.numbers, **(response.numbers or {})}, source)
            record = response.record or source.number
            context = system[:prompts] + spoken[max(0, place - self.history) : place]
            self._add_pair(context, spoken[place], spoken[place + 1], record)
            self._places.fromlist([number, len(conversation.messages) - response.end])
            self.grounds.append(response.ground)
        self._exchanges |= {
            i: turn.exchange for i, turn in enumerate(turns, first) if turn.exchange
        }
        self._waiting += turns
        self._waiting_words += filter(None, turn_words)
        if len(self._waiting) > BLOCK:
            self._add_turns()

        self._files.append(max(len(self.files) - 1, 0))
        self.splits.append(SPLITS.index(split))
        self.turn_counts.append(len(turns))
        if conversation.name is not None:
            self.names.append(self._name_ids[split, conversation.name])
        else:
            self.names.append(UNNAMED_PAIR if conversation.is_pair else WHOLE_DIALOGUE)

    def _add_numbers(self, numbers: dict[str, float], source: Source) -> None:
        """To the next pair."""
        for name, number in numbers.items():
            if name not in self._numbers and len(self._numbers) == MAX_COLUMNS:
                source.drop(f"numbers beyond the first {MAX_COLUMNS} numeric columns")
                continue
            column = self._numbers[name]
            if gap := len(self._response) - len(column):
                column.extend(repeat(np.nan, gap))
            column.append(number)

    def _add_pair(self, context: list[int], response: int, following: int, record: int) -> None:
        self._context.fromlist(context)
        self._context_counts.append(len(context))
        self._response.append(response)
        self._following.append(following)
        self._dialogue.append(len(self.splits))
        self._record.append(record)

    def _add_turns(self) -> None:
        turns, words = self._waiting, self._waiting_words
        self._waiting, self._waiting_words = [], []
        # `fromlist` is several times as fast as `extend`.
        self._words.fromlist(list(map(self.word_ids.__getitem__, chain.from_iterable(words))))
        self._word_counts.fromlist(list(map(len, words)))
        texts = [turn.text.encode() for turn in turns]
        self._bytes += b"".join(texts)
        self._byte_counts.fromlist(list(map(len, texts)))
        self._speakers.fromlist([turn.speaker for turn in turns])

    def finish(self) -> Pairs:
        """Every pair, in the order read."""
        self._add_turns()
        ends = np.concatenate([[0], np.cumsum(self._byte_counts, dtype=np.int64)])
        turns = Turns(
            Ragged.from_lengths(np.asarray(self._words), np.asarray(self._word_counts)),
            Texts(np.frombuffer(self._bytes, np.uint8), np.stack([ends[:-1], ends[1:]], axis=1)),
            np.asarray(self._speakers),
            self._exchanges,
        )
        return Pairs(
            turns,
            Ragged.from_lengths(np.asarray(self._context), np.asarray(self._context_counts)),
            np.asarray(self._response),
            np.asarray(self._following),
            np.asarray(self._dialogue),
            {
                name: np.pad(column, (0, len(self._response) - len(column)), constant_values=np.nan)
                for name, column in sorted(self._numbers.items())
                if name not in self.audit.not_numeric
            },
            np.asarray(self._record),
            np.asarray(self._files)[self._dialogue],
            np.asarray(self._places).reshape(-1, 2),
        )

"""Dialogues to flat arrays, one at a time, so that a corpus is never held as Python objects."""

from array import array
from collections import defaultdict
from itertools import count, pairwise, repeat

import numpy as np

from ray_amcl.data.dialogue import Dialogue, Turn
from ray_amcl.data.layout import SPLITS
from ray_amcl.data.pairs import NO_TURN, SYSTEM, Pairs, Turns
from ray_amcl.data.source import Audit, Source
from ray_amcl.data.texts import Texts
from ray_amcl.data.tokeniser import tokenise
from ray_amcl.ragged import Ragged

MAX_COLUMNS = 100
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
        self.turn_counts = array("i")
        # One entry a turn, beside the flat words and bytes.
        self._words, self._word_counts = array("i"), array("i")
        self._bytes, self._text_ends = bytearray(), array("q", [0])
        self._speakers = array("i")
        # One entry a pair, beside the flat contexts.
        self._context, self._context_counts = array("q"), array("i")
        self._response, self._following, self._dialogue = array("q"), array("q"), array("q")
        self._record, self._file = array("q"), array("i")
        self._numbers: dict[str, array[float]] = {}
        self._name_ids: dict[tuple[str, str], int] = defaultdict(count().__next__)

    def add(self, dialogue: Dialogue, source: Source, split: str = "train") -> None:
        """Keep the dialogue if it has a pair."""
        dialogue.check_limits()
        worded = [(turn, words) for turn in dialogue.turns if (words := tokenise(turn.text))]
        turns = [turn for turn, _ in worded]
        spoken = [index for index, turn in enumerate(turns) if turn.speaker != SYSTEM]
        may_go_on = not source.config.merge_turns
        answers = [
            place
            for place, (last, this) in enumerate(pairwise(turns[i] for i in spoken), 1)
            if this.is_response and (this.speaker != last.speaker or may_go_on)
        ]
        if not answers:
            source.drop(
                "pairs without a context or a response"
                if dialogue.is_pair
                else "dialogues in which no response follows a turn"
            )
            return
        source.drop("turns without words", len(dialogue.turns) - len(turns))
        unprompted = sum(turn.is_response for turn in turns) - len(answers)
        source.drop("responses that follow no other speaker's turn", unprompted)

        first = len(self._speakers)
        system = [first + index for index, turn in enumerate(turns) if turn.speaker == SYSTEM]
        ids = [first + index for index in spoken] + [NO_TURN]
        for place in answers:
            context = [earlier for earlier in system if earlier < ids[place]]
            context += ids[max(0, place - self.history) : place]
            response = turns[spoken[place]]
            for name, number in {**dialogue.numbers, **(response.numbers or {})}.items():
                self._add_number(name, number, source)
            self._add_pair(context, ids[place], ids[place + 1], response.record or source.number)
        for turn, words in worded:
            self._add_turn(turn, words)

        self.splits.append(SPLITS.index(split))
        self.turn_counts.append(len(turns))
        if dialogue.name is not None:
            self.names.append(self._name_ids[split, dialogue.name])
        else:
            self.names.append(UNNAMED_PAIR if dialogue.is_pair else WHOLE_DIALOGUE)

    def _add_number(self, name: str, number: float, source: Source) -> None:
        """To the next pair."""
        if name not in self._numbers and len(self._numbers) == MAX_COLUMNS:
            source.drop(f"numbers beyond the first {MAX_COLUMNS} numeric columns")
            return
        column = self._numbers.setdefault(name, array("d"))
        column.extend(repeat(np.nan, len(self._response) - len(column)))
        column.append(number)

    def _add_pair(self, context: list[int], response: int, following: int, record: int) -> None:
        self._context.extend(context)
        self._context_counts.append(len(context))
        self._response.append(response)
        self._following.append(following)
        self._dialogue.append(len(self.splits))
        self._record.append(record)
        self._file.append(max(len(self.files) - 1, 0))

    def _add_turn(self, turn: Turn, words: list[str]) -> None:
        self._words.extend(map(self.word_ids.__getitem__, words))
        self._word_counts.append(len(words))
        self._bytes += turn.text.encode()
        self._text_ends.append(len(self._bytes))
        self._speakers.append(turn.speaker)

    def finish(self) -> Pairs:
        """Every pair, in the order read."""
        ends = np.asarray(self._text_ends)
        turns = Turns(
            Ragged.from_lengths(np.asarray(self._words), np.asarray(self._word_counts)),
            Texts(np.frombuffer(self._bytes, np.uint8), np.stack([ends[:-1], ends[1:]], axis=1)),
            np.asarray(self._speakers),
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
            np.asarray(self._file),
        )

"""A dialogue a line, with `__eou__` after each turn, as in DailyDialog."""

import re
from collections.abc import Iterator

from ray_amcl.reading.conversation import Conversation, Message
from ray_amcl.reading.serialised import END_OF_TURN, END_OF_UTTERANCE, split_turns
from ray_amcl.reading.source import Source

# XDailyDialog puts topic, act and emotion numbers after the last turn and a tab.
_LABELS = re.compile(r" *\t\s*\d[\d\s]*")


def recognises(source: Source) -> bool:
    return any(END_OF_UTTERANCE in line or END_OF_TURN in line for line in source.head)


def read(source: Source) -> Iterator[Conversation]:
    for line in filter(str.strip, source.lines()):
        said, mark, rest = line.rpartition(END_OF_UTTERANCE)
        if mark and _LABELS.fullmatch(rest):
            source.drop("lists of labels after a dialogue")
            line = said + mark
        turns = [turn.strip() for turn in split_turns(line, source)]
        yield Conversation([Message("", turn) for turn in turns], original=[turns])

"""A dialogue a line, with `__eou__` after each turn, as in DailyDialog."""

import re
from collections.abc import Iterator

from ray_amcl.reading.dialogue import Dialogue, Turn
from ray_amcl.reading.serialised import END_OF_TURN, END_OF_UTTERANCE, split_turns
from ray_amcl.reading.source import Source

# XDailyDialog puts topic, act and emotion numbers after the last turn and a tab.
_LABELS = re.compile(r" *\t\s*\d[\d\s]*")


def recognises(source: Source) -> bool:
    return any(END_OF_UTTERANCE in line or END_OF_TURN in line for line in source.head)


def read(source: Source) -> Iterator[Dialogue]:
    for line in filter(str.strip, source.lines()):
        turns, mark, rest = line.rpartition(END_OF_UTTERANCE)
        if mark and _LABELS.fullmatch(rest):
            source.drop("lists of labels after a dialogue")
            line = turns + mark
        yield Dialogue([Turn(text, i % 2, i > 0) for i, text in enumerate(split_turns(line))])

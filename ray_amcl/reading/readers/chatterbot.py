"""ChatterBot's YAML: a list of `conversations`. The embedded corpus is its English part."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import yaml

from ray_amcl.reading.content import text_of
from ray_amcl.reading.conversation import BadRecord, NoDialogues
from ray_amcl.reading.source import Source

MAX_CHARACTERS = 10_000_000
_OPENING = re.compile(rb"(---\s+)?(categories|conversations):\s")


def embedded_corpus() -> Path:
    return Path(str(files("chatterbot_corpus"))) / "data" / "english"


def recognises(source: Source) -> bool:
    return source.suffix in (".yml", ".yaml") or bool(_OPENING.match(source.start))


def read(source: Source) -> Iterator[tuple[str, ...]]:
    text = source.text(MAX_CHARACTERS)
    seen, characters = set(), 0
    for conversation in source.numbered(_conversations(text), "conversation"):
        turns = conversation if isinstance(conversation, list) else [conversation]
        if not all(isinstance(turn, str) for turn in turns):
            raise BadRecord("a turn is not text to YAML, as No and 007 are not. Put it in quotes.")
        characters += sum(len(turn) + 1 for turn in turns)
        if characters > MAX_CHARACTERS:
            raise BadRecord(f"aliases expand the file to over {MAX_CHARACTERS:,} characters.")
        texts = tuple(text_of(turn, source) for turn in turns)
        # One English file repeats ten conversations until they outnumber all the others.
        if texts in seen:
            source.drop("conversations that their file repeats")
        else:
            seen.add(texts)
            yield texts


def _conversations(text: str) -> list[object]:
    try:
        document = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise BadRecord(f"this is not valid YAML: {' '.join(str(error).split())}") from error
    conversations = document.get("conversations") if isinstance(document, dict) else None
    if not isinstance(conversations, list):
        raise NoDialogues("expected a list under `conversations`.")
    return conversations

"""Contexts that await a reply, for generating without the corpus."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.builder import Builder
from ray_amcl.corpus.pairs import SYSTEM, Pairs
from ray_amcl.errors import UserError
from ray_amcl.reading.dialogue import BadRecord, Dialogue, Turn, single_pair, turns_of
from ray_amcl.reading.fields import text_of
from ray_amcl.reading.readers import json
from ray_amcl.reading.records import context_of
from ray_amcl.reading.source import Source
from ray_amcl.reading.turns import messages_of
from ray_amcl.words.tokeniser import tokenise

PLACEHOLDER = "?"


def pairs_for_contexts(
    contexts: Iterable[Any], words: Sequence[str], history: int, merge_turns: bool = True
) -> Pairs:
    """A pair for each context, whose response is a placeholder from the next speaker.

    A context is a string, a list of strings or a list of {role, content}. A word that `words`
    lacks gets the id `len(words)`.
    """
    source = Source(Path("contexts"), DataConfig(merge_turns=merge_turns))
    builder = Builder(history, source.audit)
    with source.naming_the_place():
        for context in source.numbered(contexts, "item"):
            builder.add(_awaiting_reply(context, source), source)
    pairs = builder.finish()
    known = {word: index for index, word in enumerate(words)}
    ids = np.array([known.get(word, len(words)) for word in builder.word_ids], np.int32)
    spoken = pairs.turns.words
    return replace(pairs, turns=replace(pairs.turns, words=spoken.with_values(ids[spoken.values])))


def read_contexts(path: str | Path) -> list[Any]:
    """The contexts in a file: text with one a line, or JSON Lines."""
    source = Source(Path(path).expanduser())
    contexts = []
    with source.naming_the_place():
        if json.recognises(source):
            records = json.read(source)
        else:
            records = filter(None, map(str.strip, source.lines()))
        for record in records:
            contexts.append(_context_in(record, source) if isinstance(record, dict) else record)
            _awaiting_reply(contexts[-1], source)  # refuses it here, where its line is known
    if not contexts:
        raise UserError(f"{path} holds no context.")
    return contexts


def _context_in(record: Mapping[Any, Any], source: Source) -> Any:
    record, layout = source.layouts.of(record)
    key = layout.history or layout.context or layout.turns or layout.text
    if key is None:
        raise BadRecord(f"expected a context or messages, but found {reprlib.repr(list(record))}.")
    system = text_of(record.get(layout.system), source)
    if layout.context and (layout.history or layout.attachment):
        turns = single_pair(context_of(record, layout, source), PLACEHOLDER).turns
    elif system:
        turns = _awaiting_reply(record[key], source).turns
    else:
        return record[key]
    roles = {SYSTEM: "system", 0: "user", 1: "assistant"}
    turns = [Turn(system, SYSTEM, False), *turns[:-1]]
    return [{"role": roles[turn.speaker], "content": turn.text} for turn in turns if turn.text]


def _awaiting_reply(context: Any, source: Source) -> Dialogue:
    turns = turns_of(messages_of(context, source), source.config, source.drop)
    turns = [turn for turn in turns if tokenise(turn.text)]
    if all(turn.speaker == SYSTEM for turn in turns):
        raise BadRecord("the context has no words to reply to.")
    dialogue = single_pair(turns, PLACEHOLDER)
    dialogue.check_limits()
    return dialogue

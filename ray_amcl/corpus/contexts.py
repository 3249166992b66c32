"""Contexts that await a reply, for generating without the corpus."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.builder import Builder
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.corpus.turns import turns_of
from ray_amcl.errors import UserError
from ray_amcl.reading.cast import ASSISTANT, SYSTEM
from ray_amcl.reading.chat import message
from ray_amcl.reading.content import message_of
from ray_amcl.reading.conversation import BadRecord, Conversation, Message
from ray_amcl.reading.prompts import context_of
from ray_amcl.reading.readers import json
from ray_amcl.reading.source import Source
from ray_amcl.reading.turns import messages_of
from ray_amcl.words.tokeniser import tokenise

PLACEHOLDER = "?"


def pairs_for_contexts(
    contexts: Iterable[Any],
    words: Sequence[str],
    history: int,
    merge_turns: bool = True,
    shows_tools: bool = False,
) -> Pairs:
    """A pair for each context, whose response is a placeholder from the next speaker.

    A context is a string, a list of strings or a list of {role, content}. A word that `words`
    lacks gets the id `len(words)`.
    """
    source = Source(Path("contexts"), DataConfig(merge_turns=merge_turns))
    builder = Builder(history, source.audit)
    with source.naming_the_place():
        for context in source.numbered(contexts, "item"):
            builder.add(_awaiting_reply(messages_of(context, source), source), source)
    pairs = builder.finish()
    known = {word: index for index, word in enumerate(words)}
    ids = np.array([known.get(word, len(words)) for word in builder.word_ids], np.int32)
    spoken = pairs.turns.words
    turns = replace(pairs.turns, words=spoken.with_values(ids[spoken.values]))
    return replace(pairs, turns=turns if shows_tools else replace(turns, exchanges={}))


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
            # A bad one is refused here, where its line is known.
            _awaiting_reply(messages_of(contexts[-1], source), source)
    if not contexts:
        raise UserError(f"{path} holds no context.")
    return contexts


def _context_in(record: Mapping[Any, Any], source: Source) -> Any:
    record, layout = source.layouts.of(record)
    key = layout.history or layout.context or layout.turns or layout.text
    if key is None:
        raise BadRecord(f"expected a context or messages, but found {reprlib.repr(list(record))}.")
    system = message_of("system", record.get(layout.system), source)
    if layout.context and (layout.history or layout.attachment):
        messages = context_of(record, layout, source)
    elif system.text:
        messages = messages_of(record[key], source)
    else:
        return record[key]
    turns = turns_of(
        replace(_awaiting_reply(messages, source), system=system), source.config, source.drop
    )
    roles = {SYSTEM: "system", ASSISTANT: "assistant"}
    return [message(roles.get(turn.speaker, "user"), turn.text) for turn in turns[:-1] if turn.text]


def _awaiting_reply(context: list[Message], source: Source) -> Conversation:
    if any(each.uses_tools for each in context):  # the assistant is in mid-turn
        history = [replace(each, is_history=True) for each in context]
        pair = Conversation([*history, Message("assistant", PLACEHOLDER)], is_pair=True)
    else:
        while context and not tokenise(context[-1].text):
            context = context[:-1]
        pair = Conversation([*context, Message("", PLACEHOLDER)], len(context), is_pair=True)
    turns = turns_of(pair, source.config, source.drop)[:-1]
    if not any(turn.speaker != SYSTEM and tokenise(turn.text) for turn in turns):
        raise BadRecord("the context has no words to reply to.")
    return pair

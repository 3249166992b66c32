"""Scores for replies from anywhere: files with a reply, a reference or a context on each line."""

import json
import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from ray_amcl.config.loading import Overrides, load_config
from ray_amcl.data.corpus import corpus_from_dialogues, load_corpus
from ray_amcl.data.dialogue import BadRecord
from ray_amcl.data.source import Source
from ray_amcl.data.tokeniser import tokenise
from ray_amcl.data.vectors import load_vectors, read_vectors
from ray_amcl.errors import UserError
from ray_amcl.metrics.own import own_scores
from ray_amcl.metrics.scorer import Scorer

log = logging.getLogger(__name__)


def evaluate_files(
    replies: Path, references: Path, contexts: Path | None = None, overrides: Overrides = ()
) -> dict[str, float]:
    """Frequencies and vectors come from `data.path` and `data.vectors`, or the references."""
    config = load_config({}, overrides)
    data = config.data
    true = _read(references, "response")
    said, asked = _read(replies, "reply"), _read(contexts, "context") if contexts else None
    # A blank line is an empty reply, but blank lines after the last reference are nothing.
    count = max((number for number, text in enumerate(true, 1) if text), default=0)
    if not count:
        raise UserError(f"{references} holds no reference.")
    for path, lines in ((replies, said), (contexts, asked)):
        if lines is not None and (len(lines) < count or any(lines[count:])):
            raise UserError(f"{path} has {len(lines):,} lines, but {references} has {count:,}.")
    # A row that is blank in every file is a gap, not an empty reply to nothing.
    rows = [row for row in zip(said, true, asked or true, strict=False) if any(row)]
    sides = [[tokenise(text) for text in side] for side in zip(*rows, strict=True)]

    if data.path:
        corpus = load_corpus(data)
    else:
        log.warning(
            "Without data.path, frequencies%s come from the references.",
            "" if data.vectors else " and vectors",
        )
        corpus = corpus_from_dialogues([[context, response] for _, response, context in rows], data)
    if data.vectors:  # the file may know words that the corpus lacks
        extra = sorted(set(chain.from_iterable(chain(*sides))) - set(corpus.words))
        corpus = replace(
            corpus, words=corpus.words + extra, counts=np.pad(corpus.counts, (0, len(extra)))
        )
    vectors = (
        read_vectors(data.vectors, corpus.words) if data.vectors else load_vectors(corpus, data)
    )
    scores = Scorer(corpus, vectors).score(sides[0], sides[1], sides[2] if contexts else None)
    exchanges = [([last] if contexts else [], reply, true) for reply, true, last in rows]
    own = config.train.own_metrics
    return scores | {name: float(own_scores(path, exchanges).mean()) for name, path in own.items()}


def _read(path: Path, key: str) -> list[str]:
    """Plain lines, or JSON Lines as in generations.jsonl. Of several turns, the last counts."""
    source = Source(path)
    with source.naming_the_place():
        # A pipe has no suffix to tell by.
        is_json = source.suffix == ".jsonl" or (not source.suffix and source.start[:2] == b'{"')
        texts = [_field(line, key) if is_json else line for line in source.lines()]
    return [text.strip().removesuffix("__eou__").rpartition("__eou__")[2].strip() for text in texts]


def _field(line: str, key: str) -> str:
    try:
        value = json.loads(line) if line.strip() else ""
    except (ValueError, RecursionError) as error:
        raise BadRecord(f"this is not JSON: {error}.") from error
    value = value.get(key) if isinstance(value, dict) else value
    value = value[-1] if key == "context" and isinstance(value, list) and value else value
    if not isinstance(value, str):
        raise BadRecord(f"expected text, or an object with text under {key!r}.")
    return value

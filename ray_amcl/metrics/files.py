"""Scores for replies from anywhere: files with a reply, a reference or a context on each line."""

import json
import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from ray_amcl.config.loading import Overrides, load_config
from ray_amcl.corpus.corpus import corpus_from_dialogues, load_corpus
from ray_amcl.errors import UserError
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.reading.conversation import BadRecord
from ray_amcl.reading.source import Source
from ray_amcl.words.tokeniser import tokenise
from ray_amcl.words.vectors import load_vectors, read_vectors

log = logging.getLogger(__name__)


def evaluate_files(
    replies: Path,
    references: Path | None,
    contexts: Path | None = None,
    overrides: Overrides = (),
    each: Path | None = None,
) -> dict[str, float]:
    """Frequencies and vectors come from `data.path` and `data.vectors`, or from these files."""
    config = load_config({}, overrides)
    data, given = config.data, {"reply": replies, "response": references, "context": contexts}
    if "relevance" in config.extra_metrics and not contexts:
        raise UserError("relevance needs --contexts.")
    read = {key: _read(path, key) for key, path in given.items() if path}
    lead, noun = ("response", "reference") if references else ("context", "context")
    # A blank line is an empty reply, but blank lines after the last reference are nothing.
    count = max((number for number, turns in enumerate(read[lead], 1) if turns[-1]), default=0)
    if not count:
        raise UserError(f"{given[lead]} holds no {noun}.")
    for key, lines in read.items():
        if len(lines) < count or any(turns[-1] for turns in lines[count:]):
            counts = f"has {len(lines):,} lines, but {given[lead]} has {count:,}"
            raise UserError(f"{given[key]} {counts}.")
    # A row that is blank in every file is a gap, not an empty reply to nothing.
    rows = [row for row in range(count) if any(lines[row][-1] for lines in read.values())]
    texts = {key: [lines[row][-1] for row in rows] for key, lines in read.items()}
    sides = {key: [*map(tokenise, side)] for key, side in texts.items()}

    if data.path:
        corpus = load_corpus(data)
    else:
        what = "frequencies" if data.vectors else "frequencies and vectors"
        log.warning("Without data.path, %s come from the %ss.", what, noun)
        dialogues = zip(texts.get("context", texts[lead]), texts[lead], strict=True)
        corpus = corpus_from_dialogues(map(list, dialogues), data)
    if data.vectors:  # the file may know words that the corpus lacks
        extra = sorted(set(chain.from_iterable(chain(*sides.values()))) - set(corpus.words))
        corpus = replace(
            corpus, words=corpus.words + extra, counts=np.pad(corpus.counts, (0, len(extra)))
        )
    vectors = (
        read_vectors(data.vectors, corpus.words) if data.vectors else load_vectors(corpus, data)
    )
    exchanges = zip(
        [read["context"][row] if contexts else [] for row in rows],
        texts["reply"],
        texts.get("response", [""] * len(rows)),
        strict=True,
    )
    scorer = Scorer(corpus, vectors, config.extra_metrics, each)
    return scorer.score(sides["reply"], sides.get("response"), sides.get("context"), exchanges)


def _read(path: Path, key: str) -> list[list[str]]:
    """Each line's turns, at least one. Plain lines, or JSON Lines as in generations.jsonl."""
    source = Source(path)
    with source.naming_the_place():
        # A pipe has no suffix to tell by.
        is_json = source.suffix == ".jsonl" or (not source.suffix and source.start[:2] == b'{"')
        lines = [_field(line, key) if is_json else [line] for line in source.lines()]
    return [[turn for text in texts for turn in _turns(text)] for texts in lines]


def _turns(text: str) -> list[str]:
    return [turn.strip() for turn in text.strip().removesuffix("__eou__").split("__eou__")]


def _field(line: str, key: str) -> list[str]:
    try:
        value = json.loads(line) if line.strip() else ""
    except (ValueError, RecursionError) as error:
        raise BadRecord(f"this is not JSON: {error}.") from error
    value = value.get(key) if isinstance(value, dict) else value
    turns = value if key == "context" and isinstance(value, list) and value else [value]
    if not isinstance(turns[-1], str):
        raise BadRecord(f"expected text, or an object with text under {key!r}.")
    return [turn for turn in turns if isinstance(turn, str)]

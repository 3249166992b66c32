"""A corpus's files, prepared once and then served from the cache."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ray_amcl.cache import Arrays, cached
from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.pairs import Pairs, Turns
from ray_amcl.corpus.preparation import Prepared, prepare_files
from ray_amcl.corpus.splitting import draw_share
from ray_amcl.corpus.texts import Texts
from ray_amcl.plugins import is_import_path
from ray_amcl.ragged import Ragged
from ray_amcl.reading.opening import file_digest
from ray_amcl.reading.places import corpus_files, folder_of
from ray_amcl.reading.readers import files_read_with
from ray_amcl.reading.remote import version_of
from ray_amcl.reading.source import Audit
from ray_amcl.reading.sources import SourceConfig
from ray_amcl.words.tokeniser import TOKENISER

VERSION = 7  # raise it when the same files and settings would be prepared differently
_APPLIED_LATER = ("vectors", "deduplicate", "share", "noise", "blind_replies", "only", "sources")


def load_prepared(config: DataConfig, hold_out: bool = True) -> Prepared:
    """Without `hold_out`, every pair is for training, whatever its file or record says."""
    whole = _load_whole(config, hold_out)
    return replace(whole, splits=draw_share(whole.splits, whole.pairs.dialogue, config))


def _load_whole(config: DataConfig, hold_out: bool) -> Prepared:
    audit = Audit()
    folder, files = folder_of(config), corpus_files(config, audit.notes)
    prepare = partial(prepare_files, files, folder, config, audit, hold_out)
    if is_import_path(config.format):  # its code may have changed since the last reading
        return prepare()
    peers = config.peers if isinstance(config, SourceConfig) else ()
    key = {
        "version": [VERSION, TOKENISER],
        "files": [
            [str(file.relative_to(folder)), split, *map(file_digest, files_read_with(file))]
            for file, split in files.items()
        ],
        "peers": [version_of(each) for each in peers if each not in files],
        "notes": audit.notes,
        "settings": config.model_dump(exclude={"path", *_APPLIED_LATER}),
        "hold_out": hold_out,
    }
    return _unpack(cached("corpus", key, lambda: _pack(prepare())))


def _pack(prepared: Prepared) -> Arrays:
    pairs, texts = prepared.pairs, prepared.pairs.turns.texts
    assert isinstance(texts, Texts)
    plain: dict[str, Any] = {
        "words": prepared.words,
        "audit": prepared.audit,
        "columns": list(pairs.columns),
    }
    plain |= {"files": prepared.files, "exchanges": list(pairs.turns.exchanges.items())}
    return {
        "plain": np.frombuffer(json.dumps(plain).encode(), np.uint8),
        "counts": prepared.counts,
        "training_turns": prepared.training_turns,
        "splits": prepared.splits,
        "overlaps": prepared.overlaps,
        "grounds": prepared.grounds,
        "turn_counts": prepared.turn_counts,
        "word_ids": pairs.turns.words.values,
        "word_offsets": pairs.turns.words.offsets,
        "text": texts.buffer,
        "text_spans": texts.spans,
        "speakers": pairs.turns.speakers,
        "context": pairs.context.values,
        "context_offsets": pairs.context.offsets,
        "response": pairs.response,
        "following": pairs.following,
        "dialogue": pairs.dialogue,
        "record": pairs.record,
        "file_index": pairs.file,
        "place": pairs.place,
        "columns": np.array(list(pairs.columns.values())),
    }


def _unpack(arrays: Arrays) -> Prepared:
    plain = json.loads(arrays["plain"].tobytes())
    turns = Turns(
        Ragged(arrays["word_ids"], arrays["word_offsets"]),
        Texts(arrays["text"], arrays["text_spans"]),
        arrays["speakers"],
        dict(plain["exchanges"]),
    )
    pairs = Pairs(
        turns,
        Ragged(arrays["context"], arrays["context_offsets"]),
        arrays["response"],
        arrays["following"],
        arrays["dialogue"],
        dict(zip(plain["columns"], arrays["columns"], strict=True)),
        arrays["record"],
        arrays["file_index"],
        arrays["place"],
    )
    return Prepared(
        plain["words"],
        arrays["counts"],
        arrays["training_turns"],
        pairs,
        arrays["splits"],
        arrays["overlaps"],
        arrays["grounds"],
        arrays["turn_counts"],
        plain["audit"],
        plain["files"],
    )

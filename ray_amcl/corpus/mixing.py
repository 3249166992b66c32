"""The user's own corpus and `data.sources`, joined into one."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ray_amcl.cache import digest
from ray_amcl.config.data import MAX_SOURCES, OWN, DataConfig, check_source_name, source_keys
from ray_amcl.corpus.copies import copy_ids
from ray_amcl.corpus.corpus import Corpus, load_corpus, load_unsplit
from ray_amcl.corpus.pairs import NO_TURN, Pairs, Turns
from ray_amcl.corpus.texts import Texts
from ray_amcl.errors import UserError
from ray_amcl.ragged import Ragged
from ray_amcl.reading.files import corpus_entries

TERM_DIALOGUES = 3  # of the own corpus, whose responses use a word


def load_with_sources(config: DataConfig) -> Corpus:
    """Validation and test are the own corpus's. Training has its pairs, and then each source's."""
    own = load_corpus(config.model_copy(update={"sources": None}))
    if config.sources is None:
        return own
    sources = {}
    for name, settings in source_configs(config).items():
        try:
            sources[name] = load_unsplit(settings)
        except UserError as error:
            raise UserError(f"The source {name}: {error}") from error
    return _join(own, sources)


def source_configs(config: DataConfig) -> dict[str, DataConfig]:
    if (given := config.sources) is None:
        raise UserError("This needs data.sources: a folder of other corpora, beside your own.")
    entries = _entries(Path(given), beside=config.path) if isinstance(given, str) else given
    shared = {"history": config.history, "seed": config.seed}
    return {name: DataConfig(**shared | source_keys(each)) for name, each in entries.items()}


def _entries(path: Path, beside: str | None) -> dict[str, str]:
    """A folder's entries by their stems, less the own corpus; or a single file."""
    if not path.exists():
        raise UserError(f"data.sources: there is no file or folder {path}.")
    found: dict[str, str] = {}
    for entry in corpus_entries(path) if path.is_dir() else [path]:
        name = entry.name if entry.is_dir() else Path(re.sub(r"(?i)\.gz$", "", entry.name)).stem
        if str(entry) != beside and found.setdefault(name, str(entry)) != str(entry):
            raise UserError(f"data.sources: {found[name]} and {entry.name} would both be {name}.")
    if not 0 < len(found) <= MAX_SOURCES:
        raise UserError(f"data.sources: {path} holds {len(found)} sources, not 1 to {MAX_SOURCES}.")
    return {check_source_name(name): entry for name, entry in found.items()}


def _join(own: Corpus, sources: dict[str, Corpus]) -> Corpus:
    corpora, names = [own, *sources.values()], [OWN, *sources]
    words, counts, new_ids = _shared_words(corpora)
    turns = _shared_turns(corpora, new_ids)
    firsts = np.cumsum([0, *(len(each.turns.words) for each in corpora)])
    held_out = [replace(split, turns=turns) for split in (own.validation, own.test)]
    train = _shared_pairs(corpora, turns, firsts)
    source = np.repeat(np.arange(len(corpora)), [len(each.train) for each in corpora])

    # A copy of a held-out pair would flatter the scores, and one of an own pair agree with itself.
    copies, *held = np.split(_copy_ids([train, *held_out]), [len(train)])
    leaks = (source > 0) & np.isin(copies, held)
    twins = (source > 0) & np.isin(copies, copies[source == 0]) & ~leaks
    kept, leaked, doubled = (
        np.bincount(source[each], minlength=len(names)).tolist()
        for each in (~leaks & ~twins, leaks, twins)
    )
    if 0 in kept:
        raise UserError(f"The source {names[kept.index(0)]} holds only copies of your own pairs.")
    accounts = {
        name: {"pairs": kept[i], "copies_of_held_out": leaked[i], "copies_of_own": doubled[i]}
        | {key: corpora[i].audit[key] for key in ("format", "dropped", "unused", "notes")}
        for i, name in enumerate(names)
    }
    return replace(
        own,
        words=words,
        counts=counts,
        turns=turns,
        train=train.take(np.flatnonzero(~leaks & ~twins)),
        validation=held_out[0],
        test=held_out[1],
        fingerprint=digest(*names, *(each.fingerprint for each in corpora)),
        audit=own.audit | {"sources": accounts},
        training_turns=np.concatenate(
            [c.training_turns + firsts[i] for i, c in enumerate(corpora)]
        ),
        files=[file for each in corpora for file in each.files],
        sources=dict(zip(names, np.split(np.arange(sum(kept)), np.cumsum(kept)), strict=False)),
    )


def _shared_words(corpora: list[Corpus]) -> tuple[list[str], np.ndarray, list[np.ndarray]]:
    """The words, their counts, and each corpus's ids among them.

    In their order, the own corpus weighs as much as all the others together, or a capped vocabulary
    would lack the user's own terms. Its rarest words get no such help: with none of them unknown,
    training on the own pairs would teach that no word ever is.
    """
    spelt = sorted({word for each in corpora for word in each.words})
    place = {word: index for index, word in enumerate(spelt)}
    ids = [np.array([place[word] for word in each.words]) for each in corpora]
    own, others = np.zeros((2, len(spelt)), np.int64)
    for index, (corpus, places) in enumerate(zip(corpora, ids, strict=True)):
        (others if index else own)[places] += corpus.counts
    pairs = corpora[0].train
    said = pairs.response_words
    uses = np.unique(np.stack([ids[0][said.values], pairs.dialogue[said.rows]]), axis=1)[0]
    is_term = np.bincount(uses, minlength=len(spelt)) >= TERM_DIALOGUES
    merit = own * np.where(is_term, max(others.sum() / own.sum(), 1), 1) + others
    order = np.argsort(-merit, kind="stable")
    rank = np.argsort(order).astype(np.int32)
    return [spelt[index] for index in order], (own + others)[order], [rank[each] for each in ids]


def _shared_turns(corpora: list[Corpus], new_ids: list[np.ndarray]) -> Turns:
    tables = [each.turns for each in corpora]
    texts = [each.texts for each in tables if isinstance(each.texts, Texts)]
    starts = np.cumsum([0, *(len(each.buffer) for each in texts)])
    spans = [each.spans + start for each, start in zip(texts, starts, strict=False)]
    words = [
        t.words.with_values(ids[t.words.values]) for t, ids in zip(tables, new_ids, strict=True)
    ]
    return Turns(
        Ragged.joined(words),
        Texts(np.concatenate([each.buffer for each in texts]), np.concatenate(spans)),
        np.concatenate([each.speakers for each in tables]),
    )


def _shared_pairs(corpora: list[Corpus], turns: Turns, firsts: np.ndarray) -> Pairs:
    """Every training pair. `firsts` is where each corpus's turns begin."""
    parts = [each.train for each in corpora]

    def column(name: str, shifts: np.ndarray) -> np.ndarray:
        values = (getattr(each, name) for each in parts)
        moved = zip(values, shifts, strict=False)
        return np.concatenate([np.where(each == NO_TURN, each, each + by) for each, by in moved])

    contexts = [p.context.with_values(p.context.values + firsts[i]) for i, p in enumerate(parts)]
    return Pairs(
        turns,
        Ragged.joined(contexts),
        column("response", firsts),
        column("following", firsts),
        column("dialogue", firsts),  # any shift that keeps them apart
        {
            name: np.concatenate([p.columns.get(name, np.full(len(p), np.nan)) for p in parts])
            for name in sorted({name for each in parts for name in each.columns})
        },
        column("record", 0 * firsts),
        column("file", np.cumsum([0, *(len(each.files) for each in corpora)])),
    )


def _copy_ids(parts: list[Pairs]) -> np.ndarray:
    """`copy_ids` across pairs that share their turns."""
    responses = np.concatenate([each.response for each in parts])
    contexts = Ragged.joined([each.context for each in parts])
    return copy_ids(Pairs(parts[0].turns, contexts, responses, responses, responses))

"""The user's own corpus and `data.sources`, joined into one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ray_amcl.cache import digest
from ray_amcl.config.data import OWN, DataConfig
from ray_amcl.corpus.chosen import by_source, prepare_chosen
from ray_amcl.corpus.copies import copy_ids
from ray_amcl.corpus.corpus import BLIND, NEAR_COPIES, Corpus, finish, load_corpus
from ray_amcl.corpus.leaks import leak_remover
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.corpus.pairs import NO_TURN, Pairs, Turns
from ray_amcl.corpus.preparation import Prepared
from ray_amcl.corpus.size import check_size
from ray_amcl.corpus.texts import Texts
from ray_amcl.errors import UserError
from ray_amcl.ragged import Ragged
from ray_amcl.reading.places import Placed
from ray_amcl.reading.sources import list_sources, source_configs

# Both are judgements. A word is one of the user's terms if the responses of this many of their
# dialogues use it. Fewer would keep names and typing errors in a capped vocabulary.
TERM_DIALOGUES = 3
STOCK_WORDS = 12  # the longest exchange that anyone might say, marks included


def load_with_sources(
    config: DataConfig, shows_tools: bool = False, chosen: Sequence[Placed] | None = None
) -> Corpus:
    """Validation and test are the own corpus's. Training has its pairs, and then each source's.

    Of the sources, only the conversations that were `chosen` count, if any selection was made.
    """
    check_size(config, with_sources=chosen is None)
    own = load_corpus(config, shows_tools)
    if config.sources is None:
        return own
    sources, unread = {}, list_sources(config).unread
    for name, settings, prepared in prepared_sources(load_prepared(config), config, chosen):
        corpus = finish(prepared, settings, shows_tools)
        if len(corpus.train) or (chosen is None and BLIND not in corpus.audit["dropped"]):
            sources[name] = corpus
        else:
            whose = "a source of" if chosen is None else "what was chosen of it has"
            unread[name] = f"{whose} nothing but {BLIND}"
    places = None if chosen is None else [list(each.place) for each in chosen]
    own = replace(own, audit=own.audit | {"not_sources": unread, "chosen": places})
    if not sources and chosen is None:
        raise UserError(f"data.sources has only {BLIND}.")
    return _join(own, sources, config.copies == "near", chosen is not None) if sources else own


def prepared_sources(
    own: Prepared, config: DataConfig, chosen: Sequence[Placed] | None = None
) -> Iterator[tuple[str, DataConfig, Prepared]]:
    """Each source's name, settings and pairs, without near-copies of what `own` holds out."""
    configs = source_configs(config)
    if chosen is not None:  # which has no such copies
        for name, some in by_source(chosen).items():
            if found := prepare_chosen(some, configs[name]):
                yield name, configs[name], found
        return
    without_leaks = leak_remover(own, config)
    for name, settings in configs.items():
        try:
            prepared = load_prepared(settings, hold_out=False)
        except UserError as error:
            raise UserError(f"The source {name}: {error}") from error
        yield name, settings, without_leaks(prepared)


def _join(own: Corpus, sources: dict[str, Corpus], spare_stock: bool, are_chosen: bool) -> Corpus:
    corpora, names = [own, *sources.values()], [OWN, *sources]
    words, counts, new_ids = _shared_words(corpora)
    firsts = np.cumsum([0, *(len(each.turns.words) for each in corpora)])
    turns = _shared_turns(corpora, new_ids, firsts)
    held_out = [replace(split, turns=turns) for split in (own.validation, own.test)]
    train = _shared_pairs(corpora, turns, firsts)
    source = np.repeat(np.arange(len(corpora)), [len(each.train) for each in corpora])

    # Exact repeats of the user's pairs go. One of a held-out pair would flatter the scores, and one
    # of a training pair would make its source seem useful. This is all that `copies=exact` does.
    copies, held = np.split(_copy_ids([train, *held_out]), [len(train)])
    owned = np.append(held, copies[source == 0])
    is_copy = (source > 0) & np.isin(copies, owned)
    if are_chosen:  # a selection has already dropped conversations that copy the user's
        is_copy &= np.isin(train.dialogue, train.dialogue[~is_copy]) & np.isin(copies, held)
    if spare_stock:
        is_copy &= ~_are_stock(train, is_copy, copies, owned)
    leaks = is_copy & np.isin(copies, held)
    twins = is_copy & ~leaks
    kept, leaked, doubled = (
        np.bincount(source[each], minlength=len(names)).tolist()
        for each in (~leaks & ~twins, leaks, twins)
    )
    if 0 in kept:
        raise UserError(f"The source {names[kept.index(0)]} holds only copies of your own pairs.")
    accounts = {
        name: _account(corpora[i], kept[i], leaked[i], doubled[i]) for i, name in enumerate(names)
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


def _are_stock(
    train: Pairs, is_copy: np.ndarray, copies: np.ndarray, owned: np.ndarray
) -> np.ndarray:
    """[pairs] Short exchanges in an otherwise new conversation, or that the user's have often."""
    lengths = train.turns.words.lengths
    is_short = lengths[train.last_turn] + lengths[train.response] <= STOCK_WORDS
    in_other_talk = np.isin(train.dialogue, train.dialogue[~is_copy])
    is_common = np.bincount(owned, minlength=copies.max() + 1)[copies] > 2
    return is_short & (in_other_talk | is_common)


def _account(corpus: Corpus, kept: int, leaked: int, doubled: int) -> dict[str, Any]:
    audit, dropped = corpus.audit, dict(corpus.audit["dropped"])
    return {key: audit[key] for key in ("format", "layout", "unused", "notes")} | {
        "conversations": audit["conversations"],
        "pairs": kept,
        "copies_of_held_out": leaked + dropped.pop(NEAR_COPIES, 0),
        "copies_of_own": doubled,
        "dropped": dropped,
        "reply": corpus.train.response_text(0)[:200],
    }


def _shared_words(corpora: list[Corpus]) -> tuple[list[str], np.ndarray, list[np.ndarray]]:
    """The words, their counts, and each corpus's ids among them.

    Words are ordered by count, with the user's corpus weighing as much as all the sources together.
    Otherwise a capped vocabulary would lack the user's terms. Their rarest words are not weighted
    up, so that some stay unknown, and the model learns from the user's pairs that such words occur.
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


def _shared_turns(corpora: list[Corpus], new_ids: list[np.ndarray], firsts: np.ndarray) -> Turns:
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
        {
            turn + first: exchange
            for table, first in zip(tables, firsts.tolist(), strict=False)
            for turn, exchange in table.exchanges.items()
        },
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
        np.concatenate([each.place for each in parts]),
    )


def _copy_ids(parts: list[Pairs]) -> np.ndarray:
    """`copy_ids` across pairs that share their turns."""
    responses = np.concatenate([each.response for each in parts])
    contexts = Ragged.joined([each.context for each in parts])
    return copy_ids(Pairs(parts[0].turns, contexts, responses, responses, responses))

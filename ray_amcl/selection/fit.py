"""How surely a reply belongs to its prompt: the one score behind the attribute `fit`, a pool's
mismatch penalty and `select`'s filter. It is learnt from the pairs themselves."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.ragged import Ragged
from ray_amcl.seeds import generator
from ray_amcl.selection.templates import Templates, in_templates
from ray_amcl.words.terms import counts_of, phrases_of, unit, words_of

STEM = 5  # letters, so that "detect" answers "detective"
TERMS = 3000  # a side, or half as many as the pairs. Rarer ones meet too seldom to tell anything
PMI_WEIGHT = 2  # against the cosine. At 1, the AUC on DailyDialog is 0.01 lower
FOLDS, SMALLEST_FOLD = 5, 50  # with too few pairs for two folds, the cosine judges alone
BATCH, NEGATIVES = 256, 100  # pairs scored at once; the fewest of their prompts that a reply meets


def fit(
    prompts: Sequence[str], replies: Sequence[str], *, templates: Templates | None = None
) -> np.ndarray:
    """[pairs] The share of other prompts that each reply goes with less well than with its own.

    It means the same on any corpus: a reply to some other prompt scores evenly from 0 to 1. The
    `templates` are cut out first, or pairs that have one would not compare with those that don't.
    """
    sides = _stems(prompts, templates), _stems(replies, templates)
    # Copies count once, or they would vouch for each other.
    seen: dict[tuple[bytes, bytes], int] = {}
    pairs = enumerate(zip(*sides, strict=True))
    firsts = [seen.setdefault((one.tobytes(), other.tobytes()), at) for at, (one, other) in pairs]
    distinct, copy_of = np.unique(np.array(firsts, int), return_inverse=True)
    return _fit_of_distinct(*(each.take(distinct) for each in sides))[copy_of]


def cosines(
    prompts: Sequence[str], replies: Sequence[str], *, templates: Templates | None = None
) -> np.ndarray:
    """[pairs] The part of `fit`'s evidence that is not learnt, so near-copies cannot sway it."""
    asked, answered = _tf_idf(_stems(prompts, templates), _stems(replies, templates))
    return (asked * answered).sum(1)


def _fit_of_distinct(prompts: Ragged, replies: Ragged) -> np.ndarray:
    asked, answered = _common_terms(prompts), _common_terms(replies)
    asked_stems, answered_stems = _tf_idf(prompts, replies)
    lengths = np.log2((prompts.lengths - 2).clip(1)).astype(int)  # less the two marks
    order = np.lexsort([generator(0, "negatives").random(len(lengths)), lengths])
    scores, together = np.empty(len(order)), asked.T.tocsr() @ answered
    # Each fold is scored by the counts of the others. By its own, any two rare terms would seem
    # to belong together because they met in that very pair.
    folds = np.clip(len(order) // SMALLEST_FOLD, 1, FOLDS)
    for fold in (order[start::folds] for start in range(folds)):
        rest = np.setdiff1d(order, fold)
        pmi = (together - asked[fold].T.tocsr() @ answered[fold]).toarray() + 1  # [terms, terms]
        pmi /= np.outer(asked[rest].sum(0), answered[rest].sum(0) / max(len(rest), 1)) + 1
        np.log(pmi, out=pmi)
        for batch in np.array_split(fold, max(len(fold) // BATCH, 1)):
            # At unit length, so that chance spreads long and short texts alike.
            evidence = PMI_WEIGHT * _scaled(unit(asked[batch]) @ pmi @ unit(answered[batch]).T)
            evidence += _scaled((asked_stems[batch] @ answered_stems[batch].T).toarray())
            scores[batch] = _share_beaten(evidence, lengths[batch])
    return scores


def _share_beaten(evidence: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """[replies] By the diagonal of `evidence` [prompts, replies], among prompts of like `lengths`.

    Lengths go together too. Against prompts of any length, long replies can all look mismatched.
    """
    gaps = np.abs(lengths[:, None] - lengths)
    is_like = gaps <= np.sort(gaps, 0)[:NEGATIVES].max(0, initial=0)
    lead = np.sign(evidence.diagonal() - evidence).sum(0, where=is_like)  # wins less losses
    return (1 + lead / (is_like.sum(0) - 1).clip(1)) / 2


def _scaled(evidence: np.ndarray) -> np.ndarray:
    """In standard deviations of the swapped pairs, which are off the diagonal."""
    swapped = evidence[~np.eye(len(evidence), dtype=bool)]
    return evidence / (swapped.std() if swapped.size and np.ptp(swapped) else 1)


def _stems(texts: Sequence[str], templates: Templates | None = None) -> Ragged:
    """With a mark at each end, bigrams tell how a text opens and closes: "why", "because", "?"."""
    stems = words_of(marked := [f"\x7f {text} \x7f" for text in texts], STEM)
    return stems.where(~in_templates(words_of(marked), templates)) if templates else stems


def _common_terms(words: Ragged) -> csr_array:
    """[texts, terms] 1 where a text has the stem or the bigram."""
    has = _counts(words, phrases_of(words, 2)).sign()
    return has[:, np.argsort(-has.sum(0), kind="stable")[: min(TERMS, len(words) // 2)]]


def _tf_idf(prompts: Ragged, replies: Ragged) -> tuple[csr_array, csr_array]:
    """[pairs, stems] Both at unit length."""
    counts = _counts(Ragged.joined([prompts, replies]))
    vectors = unit(csr_array(counts.sqrt() * np.log(counts.shape[0] / counts.sign().sum(0))))
    return vectors[: len(prompts)], vectors[len(prompts) :]


def _counts(*terms: Ragged) -> csr_array:
    """Without the columns that no text has."""
    (counts := counts_of(*terms)).eliminate_zeros()
    used, columns = np.unique(counts.indices, return_inverse=True)
    return csr_array((counts.data, columns, counts.indptr), (counts.shape[0], len(used)))

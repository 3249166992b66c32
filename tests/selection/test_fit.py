"""`fit` tells true replies from swapped ones, and `mismatched` drops only on good evidence."""

import random
from collections import Counter
from itertools import pairwise, product
from math import log, sqrt

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from ray_amcl.seeds import generator
from ray_amcl.selection.fit import cosines, fit
from ray_amcl.selection.mismatches import mismatched
from tests.selection.talk import talks


def terms(text):
    words = ["|", *text.split(), "|"]
    return {*words, *pairwise(words)}


def plain_pmi(pairs):
    """What scores a prompt and a reply by the terms of these pairs."""
    both = Counter(each for pair in pairs for each in product(*pair))
    asked, answered = (Counter(term for pair in pairs for term in pair[side]) for side in (0, 1))

    def score(*sides):
        met, count = [*product(*map(terms, sides))], len(pairs) or 1
        logs = (log((both[a, b] + 1) / (asked[a] * answered[b] / count + 1)) for a, b in met)
        return sum(logs) / sqrt(len(met))

    return score


def plain_fit(pairs, folds):
    """Of distinct pairs, with so few words that all are common, and one batch to a fold."""
    texts = [Counter(text.split()) for pair in pairs for text in pair]
    idf = {w: log(len(texts) / sum(w in each for each in texts)) for each in texts for w in each}

    def cosine(*sides):
        a, b = ({w: sqrt(n) * idf[w] for w, n in Counter(t.split()).items()} for t in sides)
        norms = np.linalg.norm([*a.values()]) * np.linalg.norm([*b.values()])
        return sum(a[w] * b.get(w, 0) for w in a) / norms

    chance = generator(0, "negatives").random(len(pairs))
    lengths = [int(np.log2(len(prompt.split()))) for prompt, _ in pairs]
    order, found = sorted(range(len(pairs)), key=lambda at: (lengths[at], chance[at])), {}
    for fold in (order[start::folds] for start in range(folds)):
        rest = [[*map(terms, pairs[at])] for at in order if at not in fold]
        scores = 0
        for weight, score in ((2, plain_pmi(rest)), (1, cosine)):
            table = np.array([[score(pairs[p][0], pairs[r][1]) for p in fold] for r in fold])
            scores += weight * table / (table[~np.eye(len(fold), dtype=bool)].std() or 1)
        for row, at in enumerate(fold):
            gaps = np.array([abs(lengths[other] - lengths[at]) for other in fold])
            rivals = scores[row, gaps <= max(sorted(gaps)[:100])].round(9)
            rank = stats.percentileofscore(rivals, scores[row, row].round(9), "mean") / 100
            found[at] = (rank * len(rivals) - 0.5) / (len(rivals) - 1)
    return [found[at] for at in range(len(pairs))]


@pytest.mark.parametrize(("count", "folds"), [(30, 1), (110, 2)])
def test_fit_equals_counting_by_hand_and_copies_change_nothing(count, folds):
    rng = random.Random(count)
    said = (" ".join(rng.choices("abcde", k=rng.randint(1, 6))) for _ in range(4 * count))
    pairs = [*dict.fromkeys(zip(said, said, strict=True))][:count]
    copies = [(prompt.upper(), f" {reply}") for prompt, reply in pairs[:1] * 40]
    found = fit(*zip(*pairs, *copies, strict=True))
    expected = plain_fit(pairs, folds)
    # Rounding may part a tie, which is half a place.
    assert found == approx([*expected, *expected[:1] * 40], abs=0.04)
    assert np.abs(found[:count] - expected).mean() < 0.003


def conversations(mismatched, long_gets_short=False, count=4000, seed=0):
    """A response names its turn's topic in other words, but not in the first ones."""
    rng = np.random.default_rng(seed)
    pairs = []
    for pair in range(count):
        topic, other = rng.integers(10, size=2)
        asked, answered = rng.choice([2, 6], 2)
        sizes = (asked, 8 - asked if long_gets_short and pair % 10 else answered)
        # Short turns have words of their own, as "uh-huh" is.
        turn, response = (" ".join(f"w{n}x{w}" for w in rng.integers(50, size=n)) for n in sizes)
        pairs.append([f"{turn} q{topic}", f"{response} a{other if pair < mismatched else topic}"])
    return zip(*pairs, strict=True)


def test_fit_finds_the_mismatched_pairs():
    scores = fit(*conversations(mismatched=1600))
    assert np.mean(scores[1600:] >= 0.65) > 0.9
    assert np.mean(scores[:1600] >= 0.65) == approx(0.35, abs=0.07)


@pytest.mark.parametrize("long_gets_short", [False, True])
def test_responses_to_other_turns_score_evenly_whatever_their_lengths(long_gets_short):
    scores = fit(*conversations(4000, long_gets_short))
    assert stats.kstest(scores, "uniform").statistic < 0.05
    # A tenth of the pairs have lengths that do not go together, and lose nothing by it.
    assert scores[::10].mean() == approx(scores.mean(), abs=0.04)


def test_a_small_source_of_swapped_replies_vouches_for_nothing():
    means = [fit(*conversations(150, count=150, seed=seed)).mean() for seed in range(20)]
    assert np.mean(means) == approx(0.5, abs=0.015)


def test_without_evidence_a_reply_scores_a_half():
    assert fit([], []).tolist() == cosines([], []).tolist() == []
    assert fit(["a"], ["a"]).tolist() == [0.5]
    assert fit(["", "b", "c"], ["d", "", "e"]).tolist() == [0.5] * 3


def dropped(own, candidates):
    own, candidates = (
        [[*zip(each[::2], each[1::2], strict=True)] for each in some] for some in (own, candidates)
    )
    return mismatched(own, candidates)


def test_a_lone_false_reply_is_dropped_and_a_conversation_without_replies_is_not_judged():
    real, other = talks("a", 100, 1), talks("a", 2, 2)
    found = dropped(talks("a", 60), [*real, [], [other[0][0], other[1][1]]])
    assert np.flatnonzero(found).tolist() == [101]


def test_nothing_is_dropped_where_the_own_replies_fit_no_better_than_chance():
    own, candidates = (
        [[a[0], b[1]] for a, b in pairwise(talks("a", 200, seed))] for seed in (0, 1)
    )
    assert not dropped(own, candidates).any()


def test_short_conversations_are_measured_by_the_start_of_the_own():
    def vague(seed, exchanges):
        """Only the later replies show the subject."""
        some = talks("a", 100, seed, exchanges)
        return [[a[0], b[1], *a[2:]] for a, b in pairwise(some)]

    assert not dropped(vague(0, 4), vague(1, 1)).any()

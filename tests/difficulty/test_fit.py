from itertools import pairwise, product
from math import log, sqrt

import numpy as np
import pytest
from hypothesis import given
from pytest import approx
from scipy import stats

from ray_amcl.difficulty import association
from ray_amcl.difficulty.association import Association
from ray_amcl.difficulty.fit import fit
from tests.difficulty.test_attributes import dialogues, prepare


def features(turn):
    words = turn.split()
    return {*words, ("first", words[0]), ("last", words[-1])}


def plain_association(pair, pairs):
    """Counted afresh from the distinct pairs other than this one."""
    others = [(features(turn), features(response)) for turn, response in set(pairs) - {pair}]
    asked, answered = map(features, pair)
    total = 0
    for a, b in product(asked, answered):
        together = sum(a in turn and b in response for turn, response in others)
        apart = sum(a in turn for turn, _ in others) * sum(b in response for _, response in others)
        total += log((together + 1) / (apart / max(len(others), 1) + 1))
    return total / sqrt(len(asked) * len(answered))


@given(dialogues)
def test_association_equals_counting_without_the_pair_and_its_copies(dialogues):
    dialogues = [*dialogues, dialogues[0]]
    pairs = [pair for each in dialogues for pair in pairwise(each)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(association, "BLOCK", 3)
        scores = Association(prepare(dialogues)[0].train).as_paired()
    assert scores == approx([plain_association(pair, pairs) for pair in pairs], abs=1e-4)


def conversations(mismatched, long_gets_short=False):
    """4,000 pairs. A response names its turn's topic in other words, but not in the first ones."""
    rng = np.random.default_rng(0)
    pairs = []
    for pair in range(4000):
        topic, other = rng.integers(10, size=2)
        asked, answered = rng.choice([2, 6], 2)
        sizes = (asked, 8 - asked if long_gets_short and pair % 10 else answered)
        # Short turns have words of their own, as "uh-huh" is.
        turn, response = (" ".join(f"w{n}x{w}" for w in rng.integers(50, size=n)) for n in sizes)
        pairs.append([f"{turn} q{topic}", f"{response} a{other if pair < mismatched else topic}"])
    return prepare(pairs)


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

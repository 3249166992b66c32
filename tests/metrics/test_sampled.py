from math import log, prod

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx

from ray_amcl.config.metrics import SAMPLED_METRICS
from ray_amcl.errors import UserError
from ray_amcl.metrics.scorer import CONTEXTS_AT_ONCE, Scorer
from ray_amcl.preparation.references import random_replies

sentences = st.lists(st.sampled_from(["cats", "dogs", "sleep", ".", "yaks"]), max_size=9)
contexts = st.lists(
    st.tuples(st.lists(sentences, min_size=1, max_size=4), sentences), min_size=1, max_size=4
)


def score_one(scorer, replies, reference):
    return scorer.score_samples([[reply.split() for reply in replies]], [reference.split()])


@given(contexts)
@example([([[]], [])])
@example([([[], ["cats"], ["dogs"]], ["cats"])])
@example([([list("pqrstux"), list("pqrst")], list("pqrstuv"))])
def test_every_metric_equals_the_plain_version(scorer, plain, contexts):
    sides = list(zip(*contexts, strict=True))
    scores = scorer.score_samples(*sides)
    assert scores == approx(plain.score_samples(*sides), abs=1e-6)
    assert tuple(scores) == tuple(SAMPLED_METRICS)
    assert {type(value) for value in scores.values()} == {float}


def test_a_short_last_block_weighs_no_more_than_its_share(scorer, plain):
    samples = [[["cats", "cats"]]] * CONTEXTS_AT_ONCE + [[["dogs"], ["sleep", "dogs"]]]
    references = [["dogs", "sleep"]] * len(samples)
    expected = plain.score_samples(samples, references)
    assert scorer.score_samples(samples, references) == approx(expected, abs=1e-6)


def test_recall_is_the_best_reply_capped_at_one_and_precision_the_mean(scorer):
    scores = score_one(scorer, ["p q r s t", "x", "y", "z"], "p q r s t")
    assert [scores[f"bleu_{part}"] for part in ("recall", "precision", "f1")] == [1, 0.25, 0.4]
    assert scores["legacy_bleu_recall"] == approx((4 / 3 * 10 / 9 * 28 / 27) ** (1 / 3))


def test_the_legacy_recipe_pays_a_reply_with_no_word_in_common(scorer):
    scores = score_one(scorer, ["x y z"], "p q r")
    # The end token matches, and each higher order is granted 1 / (n - 1 + 5 / ln 4).
    one, two, three = 1 / 4, 1 / (1 + 5 / log(4)), 1 / (2 + 5 / log(4))
    blended = [(one + 1 + one + two) / 3]
    blended.append((blended[-1] + two + three) / 3)
    blended.append((blended[-1] + three + 0) / 3)
    assert scores["legacy_bleu_f1"] == approx(prod(blended) ** (1 / 3))
    assert scores["legacy_bleu_f1"] > 0.3
    assert scores["bleu_f1"] == 0


def test_diversity_and_embedding_scores_by_hand(scorer):
    scores = score_one(scorer, ["cats cats cats", "cats sleep", "sleep"], "dogs")
    assert scores["intra_dist_1"] == approx((1 / 3 + 1 + 1) / 3)
    assert scores["intra_dist_2"] == approx((1 / 2 + 1) / 2)
    assert (scores["inter_dist_1"], scores["inter_dist_2"]) == approx((2 / 6, 2 / 3))
    # Each takes its own best reply: the mean of "cats sleep" is (-1, 2), and "sleep" is (-3, 4).
    assert scores["bow_average"] == approx(2 / 5**0.5)
    assert (scores["bow_greedy"], scores["bow_extrema"]) == approx((4 / 5, 4 / 5))


def test_no_contexts_score_zero_and_a_context_without_replies_is_refused(scorer):
    assert scorer.score_samples([], []) == dict.fromkeys(SAMPLED_METRICS, 0.0)
    with pytest.raises(UserError, match="at least one sampled reply"):
        scorer.score_samples([[["cats"]], []], [["cats"], ["dogs"]])


def test_random_replies_are_training_responses_fixed_by_the_seed(tiny):
    corpus, _ = tiny
    samples = random_replies(corpus, count=7, samples=3, seed=0)
    assert [len(replies) for replies in samples] == [3] * 7
    said = {" ".join(reply) for replies in samples for reply in replies}
    assert said == {"cats sleep .", "dogs purr"}
    assert samples == random_replies(corpus, 7, 3, seed=0) != random_replies(corpus, 7, 3, seed=1)


def test_random_turns_match_the_published_bleu_under_the_legacy_recipe_alone(dailydialog):
    corpus, vectors = dailydialog
    references = corpus.decode(corpus.test.response_words)
    samples = random_replies(corpus, len(references), samples=10, seed=0)
    scores = Scorer(corpus, vectors).score_samples(samples, references)
    # Measured with nltk 3.3 and 3.10 themselves.
    expected = {"legacy_bleu": (0.357, 0.239, 0.287), "bleu": (0.179, 0.097, 0.125)}
    for name, row in expected.items():
        measured = [scores[f"{name}_{part}"] for part in ("recall", "precision", "f1")]
        assert measured == approx(row, abs=0.02)

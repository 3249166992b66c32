import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ray_amcl.metrics.ngrams import distinct_share, number_ngrams
from ray_amcl.ragged import Ragged
from ray_amcl.verdict.conversations import Parts, matched, parts_of, sampling_error
from ray_amcl.verdict.settling import design_to_settle, seeds_to_settle
from ray_amcl.verdict.statistics import SamplingError, paired
from tests.report.synthetic import SweepBuilder
from tests.verdict.judged import Judged
from tests.verdict.simulation import World, declared

# [seeds, conversations] Row means are -2, -3 and -4, and column means -6, -3, -3 and 0.
GAPS = np.array([[-5, -1, -3, 1], [-6, -4, -2, 0], [-7, -4, -4, -1]]) / 100


def parts(gaps):
    ones = np.ones(gaps.shape[1])
    return [tuple(Parts(ones, each, ones, each.sum()) for each in (row, 0 * row)) for row in gaps]


def test_the_variance_is_that_of_a_two_way_analysis():
    """By hand, the mean squares are 4 of seeds, 18 of conversations and 4/6 of error, in 1e-4."""
    found = sampling_error(parts(GAPS), ["abcd"] * 3)
    estimate = paired(GAPS.mean(1), [0, 0, 0], found)
    assert estimate.deviation**2 / 3 + found.variance == pytest.approx((4 + 18 - 4 / 6) / 12e4)
    margin = stats.t.ppf(0.975, [2, 3]) * np.sqrt([4 / 12e4, (18 - 4 / 6) / 12e4])
    assert estimate.interval == pytest.approx(-0.03 + np.hypot(*margin) * np.array([-1, 1]))
    assert estimate.margin(estimate.p) == pytest.approx(0.03)


def test_seeds_that_share_no_conversation_need_only_their_own_scatter():
    found = sampling_error(parts(GAPS), ["abcd", "efgh", "ijkl"])
    expected = stats.ttest_1samp(GAPS.mean(1), 0).confidence_interval()
    assert paired(GAPS.mean(1), [0, 0, 0], found).interval == pytest.approx(tuple(expected))


replies = st.lists(st.sampled_from("abc"), max_size=5)


@given(st.lists(st.tuples(st.integers(0, 3), replies), min_size=1, max_size=8))
def test_leaving_a_conversation_out_is_scoring_the_rest(said):
    lines = [
        {"dialogue": number, "reply": " ".join(words), "nats": words.count("a")}
        | {"tokens": len(words), "scores": {"length": len(words) or None}}
        for number, words in said
    ]
    for at, without in enumerate(sorted({number for number, _ in said})):
        rest = [words for number, words in said if number != without]
        letters = np.array([ord(word) for words in rest for word in words], np.int32)
        ragged = Ragged.from_lengths(letters, np.array([*map(len, rest)], np.int64))
        expected = {
            "loss": np.sum(letters == ord("a")) / max(len(letters), 1),
            "length": len(letters) / max(sum(map(bool, rest)), 1),
            "dist_2": distinct_share(number_ngrams(ragged, 2)[1]),
        }
        found = {metric: parts_of(lines, metric).left_out()[at] for metric in expected}
        assert found == pytest.approx(expected)


def test_conversations_are_known_across_sets_by_their_text_and_not_by_a_stock_exchange():
    def lines(*conversations):
        return [
            {"dialogue": number, "context": ["Hi."], "response": response}
            for number, each in enumerate(conversations)
            for response in ("Hello.", each)
        ]

    (a, b), (c, b_again) = matched([lines("a", "b"), lines("c", "b")])
    assert b == b_again and len({a, b, c}) == 3


@pytest.mark.parametrize(
    ("seeds", "conversations", "world", "most"),
    [
        (3, 30, World(seed=0, both=0.005), None),
        (5, 30, World(), None),
        (3, 30, World(rotated=True), None),
        (3, 30, World(), 5),
    ],
)
def test_arms_that_differ_only_on_a_few_conversations_seldom_have_a_winner(
    seeds, conversations, world, most
):
    found = round(400 * declared(400, seeds, conversations, world, most))
    assert stats.binomtest(found, 400, 0.05, "greater").pvalue > 0.05


def test_seeds_alone_would_find_false_winners_and_a_true_one_is_still_found():
    assert declared(100, 5, 30, World(), covered=False) > 0.3
    assert declared(50, 3, 300, World(effect=-0.05)) > 0.9


def test_the_design_that_would_settle_it_has_the_power():
    estimate = paired([-0.015, -0.02, -0.025], [0, 0, 0], SamplingError(30, 0.02**2, 29))
    assert seeds_to_settle(estimate, 1) is None
    design = design_to_settle(estimate, 1)

    def power(conversations):
        random, variance = np.random.default_rng(0), 0.02**2 * 30 / conversations
        shared = SamplingError(conversations, variance, conversations - 1)
        gaps = random.normal(-0.02, variance**0.5, (400, 1))
        gaps = gaps + random.normal(0, 0.005, (400, design.seeds))
        return np.mean([paired(each, 0 * each, shared).p <= 0.05 for each in gaps])

    assert power(design.conversations // 2) < 0.7 < 0.75 < power(design.conversations) < 0.9


def sweep_of(path, gaps, rotated=False, stored=True):
    """With `rotated`, each seed numbers the same conversations in another order."""
    sweep = SweepBuilder(path)
    for arm, losses in {"plain": 3 + 0 * gaps, "other": 3 + gaps}.items():
        runs = []
        for seed, row in enumerate(losses):
            lines = [
                {"context": [f"{n}?"], "response": "Yes.", "reply": "No."}
                | {"dialogue": (n + seed * rotated) % len(row), "nats": 10 * loss, "tokens": 10}
                for n, loss in enumerate(row)
            ]
            signature = {"test": f"t{seed * rotated}"}
            runs.append({"loss": row.mean(), "held_out": stored and lines, "signature": signature})
        sweep.add(arm, runs)
    return Judged(sweep)


@pytest.mark.parametrize("rotated", [False, True])
def test_a_gain_that_rests_on_few_conversations_is_no_verdict(tmp_path, rotated):
    judged = sweep_of(tmp_path, GAPS, rotated)
    arm = judged.arms["other"]
    assert (arm["verdict"], arm["covers"]) == (
        "no detectable difference",
        ["seeds", "conversations"],
    )
    assert arm["interval"] == pytest.approx((-0.0756, 0.0156), abs=1e-4)
    assert arm["seeds_to_settle"] is None and arm["conversations_to_settle"] > 4
    said = f"could not settle it. About {arm['conversations_to_settle']} held-out conversations"
    assert said in judged.facts["How sure"][0] and "do not compare" not in judged.caveats
    assert judged.table.rows[0][-1] == arm["conversations_to_settle"]


def test_runs_without_scores_by_conversation_say_that_they_cover_seeds_alone(tmp_path):
    judged = sweep_of(tmp_path, GAPS, stored=False)
    assert (judged.verdicts["other"], judged.arms["other"]["covers"]) == ("better", ["seeds"])
    assert "seeds alone" in judged.facts["How sure"][0] and "seeds alone" in judged.table.note


def test_one_conversation_gives_no_winner(tmp_path):
    judged = sweep_of(tmp_path, GAPS[:, :1])
    assert judged.verdicts == {"other": "no detectable difference"}
    assert "Hold out more" in judged.facts["How sure"][0]

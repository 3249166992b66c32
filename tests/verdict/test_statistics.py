import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.seeds import simulate as simulate_looks
from ray_amcl.verdict.comparison import rule
from ray_amcl.verdict.sequential import allowing_for_looks
from ray_amcl.verdict.settling import seeds_to_settle
from ray_amcl.verdict.statistics import fleiss_kappa, holm, paired, sign_test


@given(st.lists(st.tuples(st.floats(0, 10), st.floats(0, 10)), min_size=3, max_size=12))
def test_intervals_and_p_agree_with_scipy(scores):
    arm, baseline = np.transpose(scores)
    assume(np.std(arm - baseline) > 1e-3)
    expected, estimate = stats.ttest_rel(arm, baseline), paired(arm, baseline)
    assert estimate.interval == pytest.approx(tuple(expected.confidence_interval(0.95)))
    assert estimate.p == pytest.approx(expected.pvalue)


@given(st.lists(st.floats(0, 1), max_size=10), st.floats(0.001, 0.5))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, level):
    rejected = []
    for rank, p in enumerate(sorted(p_values)):
        if p * (len(p_values) - rank) > level:
            break
        rejected.append(p)
    adjusted = zip(p_values, holm(p_values), strict=True)
    assert sorted(p for p, now in adjusted if now <= level) == rejected


def test_holm_counts_the_tests_still_to_come():
    assert holm([0.02, None, None]) == [pytest.approx(0.06), None, None]


def simulate(sweeps, seeds, effect):
    """The outcomes of five-arm sweeps. A seed moves all arms alike; the last has the effect."""
    random = np.random.default_rng(seeds)
    losses = 3 + random.normal(0, 0.03, (sweeps, 1, seeds))
    losses = losses + random.normal(0, 0.01, (sweeps, 5, seeds))
    losses[:, -1] += effect
    return [
        [each.outcome for each in rule([paired(arm, baseline) for arm in arms], "loss")]
        for baseline, *arms in losses
    ]


@pytest.mark.parametrize("seeds", [3, 5])
def test_without_an_effect_one_sweep_in_twenty_declares_one(seeds):
    declared = [bool({"better", "worse"} & set(each)) for each in simulate(2000, seeds, 0)]
    assert 0.035 < np.mean(declared) < 0.06


@pytest.mark.parametrize("seeds", [3, 5])
def test_a_large_effect_is_found(seeds):
    assert np.mean([each[-1] == "better" for each in simulate(200, seeds, -0.2)]) > 0.99


@pytest.mark.parametrize(
    ("arm", "baseline", "outcome"),
    [
        ([3.1, 3.2, 3.3], [3.1, 3.2, 3.3], "no detectable difference"),
        ([0.0] * 3, [0.0] * 3, "no detectable difference"),
        ([2.0e-11, 2.1e-11, 2.2e-11], [1.0e-11, 1.1e-11, 1.2e-11], "no detectable difference"),
        ([1.0, 2.0, 3.0], [2.0, 3.0, 4.0], "better"),
        # Two collapsed models: three seeds are three coin flips, and six are enough of them.
        ([1.0] * 3, [2.0] * 3, "no detectable difference"),
        ([1.0] * 6, [2.0] * 6, "better"),
        ([1.0, 1.1], [2.0, 2.1], "too few seeds"),
        ([], [], "too few seeds"),
    ],
)
def test_differences_without_variance(arm, baseline, outcome):
    assert rule([paired(arm, baseline)], "loss")[0].outcome == outcome


def test_seeds_to_settle_is_the_fewest_with_the_power():
    estimate = paired([3.00, 3.03, 3.015], [3.0, 3.0, 3.0])  # one deviation from zero
    seeds = seeds_to_settle(estimate, comparisons=4)

    def power(count):
        draws = np.random.default_rng(0).normal(1, 1, (20_000, count))
        return np.mean(stats.ttest_1samp(draws, 0, axis=1).pvalue <= 0.05 / 4)

    assert power(seeds - 1) < 0.8 <= power(seeds)


def test_seeds_to_settle_at_the_extremes():
    assert seeds_to_settle(paired([3.0, 3.1, 2.9001], [3.0] * 3), 1) is None
    assert seeds_to_settle(paired([1.0] * 3, [2.0] * 3), 1) == 6
    assert seeds_to_settle(paired([1.0, 1.1, 1.05], [2.0] * 3), 500) == 4


@given(st.integers(0, 60), st.integers(1, 60))
def test_the_sign_test_agrees_with_scipy(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


def test_kappa_matches_the_published_example():
    """Wikipedia's worked example of 14 raters, as statsmodels' tests quote it: κ = 0.210."""
    by_category = [
        [0, 0, 0, 0, 2, 7, 3, 2, 6, 0],
        [0, 2, 0, 3, 2, 7, 2, 5, 5, 2],
        [0, 6, 3, 9, 8, 0, 6, 3, 2, 2],
        [0, 4, 5, 2, 1, 0, 3, 2, 1, 3],
        [14, 2, 6, 0, 1, 0, 0, 2, 0, 7],
    ]
    assert fleiss_kappa(np.transpose(by_category)) == pytest.approx(0.210, abs=5e-4)


def test_kappa_with_unequal_or_too_few_raters():
    assert fleiss_kappa(np.array([[3, 0], [0, 2], [1, 0], [0, 0]])) == 1
    assert fleiss_kappa(np.array([[1, 0], [0, 1]])) is None
    assert fleiss_kappa(np.array([[3, 0], [3, 0]])) is None


def test_looking_after_every_seed_keeps_false_winners_to_one_in_twenty():
    assert 0.03 < simulate_looks(0, 1500)[0] < 0.065  # without the allowance, over 0.2


def test_the_interval_of_a_look_agrees_with_its_verdict():
    for differences in np.random.default_rng(0).normal(1.5, 1, (200, 6)):
        plain = paired(differences, np.zeros(6))
        looked = allowing_for_looks(plain, 3, 20)
        assert looked.p > plain.p and looked.excludes_zero == (looked.p <= 0.05)

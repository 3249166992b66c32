import pytest

from ray_amcl.report.sweep_page import sweep_page
from ray_amcl.report.writing import write_report
from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.worth import worth_of_pools
from tests.report.synthetic import AUDIT, SweepBuilder, pair, write_run
from tests.verdict.judged import Judged

PLAIN, LOWER, HIGHER = [3.30, 3.35, 3.25], [3.101, 3.149, 3.052], [3.502, 3.549, 3.451]
WEIGHTS = {"even": 0.25, "junk": 0.05, "good": 0.6, "dull": 0.1}


def mixture(without=(), probed=True):
    """Four sources of one size. The mixture makes 300 of the run's 600 draws."""
    weights = {name: each for name, each in WEIGHTS.items() if name not in without}
    pools = {name: {"pairs": 50, "fit": 0.7, "doubt": float(name == "junk")} for name in weights}
    curriculum = {"policy": "bandit", "without": list(without)}
    sources = {"format": "jsonl", "pairs": 50, "copies_of_held_out": 0, "copies_of_own": 0}
    inputs = {"pools": pools, "curriculum": curriculum}
    inputs["audit"] = AUDIT | {"sources": dict.fromkeys(["own", *WEIGHTS], sources)}
    inputs["config"] = {"train": {"batch_size": 10}, "curriculum": curriculum}
    drawn = {name: {"drawn": 300 * each, "examples": [pair(0)]} for name, each in weights.items()}
    line = {"mixture": weights, "drawn": weights} | ({"agreement": weights} if probed else {})
    return {"inputs": inputs, "draws": {"pools": drawn}, "by_round": line, "curricula": [*weights]}


def test_pools_are_ranked_and_judged_by_their_weight_over_their_size(tmp_path):
    worths = worth_of_pools([Run(write_run(tmp_path / "run", **mixture()))])
    advice = [("good", "keep"), ("even", "neutral"), ("dull", "little use"), ("junk", "drop")]
    assert [(name, each.advice) for name, each in worths.items()] == advice
    good = worths["good"]
    assert (good.favour, good.share, good.of_training) == pytest.approx((2.4, 0.6, 0.3))


def test_a_policy_that_never_probed_has_no_opinion_and_a_run_without_pools_no_advice(tmp_path):
    worths = worth_of_pools([Run(write_run(tmp_path / "fixed", **mixture(probed=False)))])
    assert [each.advice for each in worths.values()] == ["neutral"] * 3 + ["drop"]
    assert worth_of_pools([Run(write_run(tmp_path / "plain"))]) == {}


@pytest.mark.parametrize("lacking", [0, 1])
def test_rotated_seeds_may_have_different_sources(tmp_path, lacking):
    seeds = [mixture(["good"] if seed == lacking else []) for seed in range(2)]
    judged = Judged(SweepBuilder(tmp_path).add("learnt", seeds))
    worths = Advice(judged.sweep).sources
    good = worths["good"]
    # It is one of seven pools of a size, and gave 180 of the 300 + 120 draws.
    assert (good.pairs, good.favour, good.advice) == (50, pytest.approx(2.4), "keep")
    assert (good.size, good.share, good.of_training) == pytest.approx((1 / 7, 3 / 7, 0.15))
    assert sum(each.share for each in worths.values()) == pytest.approx(1)
    assert "Keep good" in write_report(tmp_path).advice


def test_what_the_sweep_tested_overrules_the_policy(tmp_path):
    sweep = SweepBuilder(tmp_path).add("all", PLAIN, **mixture())
    for source, losses in {"good": LOWER, "dull": HIGHER, "even": [x + 0.1 for x in LOWER]}.items():
        sweep.add(f"without_{source}", losses, **mixture([source]))
    judged = Judged(sweep)
    advice = {name: each.advice for name, each in Advice(judged.sweep).sources.items()}
    assert advice == {"good": "drop", "even": "little use", "dull": "keep", "junk": "drop"}
    page = sweep_page(judged.sweep, judged.comparisons)
    assert page.headline.startswith("Use “without_good”") and "Drop good," in page.advice
    assert "Keep good" not in page.advice and "sweep sources" not in page.advice


def test_the_advice_counts_all_the_training_and_gives_a_whole_command(tmp_path):
    judged = Judged(SweepBuilder(tmp_path / "my runs").add("learnt", [3.0], **mixture()))
    advice = sweep_page(judged.sweep, judged.comparisons).advice
    assert "25% of the pairs earned 60% of the mixture (30% of all the training)" in advice
    config = tmp_path / "my runs/setting0-seed0/config.yaml"
    assert advice.endswith(f"ray-amcl sweep sources 'base={config}' --out runs/sources")

import json
from math import nan, sqrt

import numpy as np
import pytest
from pytest import approx

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.corpus import corpus_from_dialogues
from ray_amcl.difficulty.analysis import analyse


@pytest.fixture(scope="module")
def pairs():
    return corpus_from_dialogues([[f"Say {r}", r] for r in "PQRSTUVP"], DataConfig()).train


def responses(examples):
    return "".join(example["response"] for example in examples)


def test_examples_come_from_the_right_end_and_do_not_repeat(pairs):
    scores = np.array([0, 5, nan, 2, 3, 4, 6, 1])
    analysis = analyse({"length": scores, "relatedness": scores}, pairs)
    low, high = analysis["attributes"]["length"], analysis["attributes"]["relatedness"]
    assert (low["easy_end"], high["easy_end"]) == ("low", "high")
    assert responses(low["easiest"]) == responses(high["hardest"]) == "PSTUQ"
    assert responses(low["hardest"]) == responses(high["easiest"]) == "VQUTS"
    assert low["easiest"][1] == {"context": ["Say S"], "response": "S", "score": 2}
    assert (analysis["pairs"], low["defined"], low["mean"]) == (8, 7, 3)
    assert [low["quantiles"][level] for level in ("0", "0.25", "0.5", "1")] == [0, 1.5, 3, 6]


def test_tau_b_by_hand_over_pairs_with_both_scores(pairs):
    a = np.array([1, 2, 3, 4, nan, nan, 9, 0])
    b = np.array([1, 1, 3, 2, 7, 0, nan, nan])
    tau = analyse({"a": a, "b": b}, pairs)["kendall_tau"]
    # Of the 6 comparisons, 4 agree, 1 disagrees, and 1 is tied in b.
    assert tau["a"]["b"] == tau["b"]["a"] == approx((4 - 1) / sqrt(6 * 5))
    assert tau["a"]["a"] == approx(1)


@pytest.mark.filterwarnings("error")
def test_what_is_undefined_is_null_in_strict_json(pairs):
    scores = {"varied": np.arange(8.0), "constant": np.ones(8), "absent": np.full(8, nan)}
    analysis = analyse(scores, pairs)
    assert json.loads(json.dumps(analysis, allow_nan=False)) == analysis
    assert analysis["kendall_tau"]["varied"] == {
        "varied": approx(1),
        "constant": None,
        "absent": None,
    }
    absent = analysis["attributes"]["absent"]
    assert (absent["defined"], absent["mean"], absent["easiest"]) == (0, None, [])


def test_continuitys_examples_have_the_turn_that_it_measures():
    pairs = corpus_from_dialogues([["Tea?", "Please.", "Milk?", "No."]], DataConfig()).train
    found = analyse({"continuity": np.array([0.1, 0.9, nan])}, pairs)["attributes"]["continuity"]
    said = [(each["response"], each["next"]) for each in found["easiest"]]
    assert said == [("Milk?", "No."), ("Please.", "Milk?")]

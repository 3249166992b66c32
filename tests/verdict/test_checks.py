"""An arm that lowers the loss, but fails a check, is not advised."""

import numpy as np
import pytest
from scipy import stats

from ray_amcl.report.sweep_page import sweep_page
from tests.report.synthetic import SweepBuilder, pair
from tests.verdict.judged import Judged
from tests.verdict.test_adding import NEAR, OWN, taking


def runs(gain=0.0, preference=0.0, ending=0.0, heap=None):
    """On each of four seeds. The changes are from the baseline's 10% and 50%."""

    def run(seed, preference, ending):
        loss, checks = OWN[seed] - gain, {"preference": 0.1 + preference, "ending": 0.5 + ending}
        line = {"nats": loss, "tokens": 1, "checks": checks}
        sample = [{"dialogue": n, "nats": x, "tokens": 2} for n, x in (heap or {}).items()]
        lines = [pair(n) | line | {"dialogue": n} for n in range(5)]
        return {"loss": loss, "held_out": lines, "result": {"heap_sample": sample}}

    return [*map(run, range(4), preference + np.zeros(4), ending + np.zeros(4))]


def sweep(path, chosen, random=None, own=None):
    built = SweepBuilder(path).add("own", own or runs(), **taking(0))
    built.add("random", random or runs(), **taking(100, "random"))
    return built.add("chosen", chosen, **taking(75))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"preference": NEAR - 0.03}, "telling the true reply"),
        ({"ending": NEAR - 0.08}, "ending a"),
    ],
)
def test_the_answer_is_to_add_nothing_and_says_why(tmp_path, change, fault):
    found = Judged(sweep(tmp_path, runs(0.1, **change)))
    ((name, gaps),) = change.items()
    assert found.headline.startswith(
        f"Add nothing. “chosen” is not advised: it is clearly worse at {fault}"
    )
    assert (found.record["use"], found.record["add"]["conversations"]) == ("own", 0)
    assert (found.verdicts["chosen"], found.arms["chosen"]["fails"]) == ("better", [name])
    expected = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert found.arms["chosen"]["checks"][name]["interval"] == pytest.approx(tuple(expected))


def test_a_smaller_gain_that_passes_is_advised_and_both_outputs_show_the_checks(tmp_path):
    found = Judged(sweep(tmp_path, runs(0.1, ending=NEAR - 0.08), runs(0.05)))
    summary = sweep_page(found.sweep, found.comparisons).write(tmp_path / "page.html")
    assert summary.headline.startswith("Add these 100") and "not advised" in summary.headline
    assert ["chosen", "ending", "50.0%", "-8.0%", "[-8.3%, -7.7%]", "fails"] in summary.tables[
        1
    ].texts
    assert "ending -8.0% [-8.3%, -7.7%]" in summary.page.read_text().partition("</header>")[0]


@pytest.mark.parametrize("ending", [NEAR + 0.1, NEAR - 0.008, 50 * NEAR - 0.08])
def test_a_rise_a_slight_fall_and_an_unsure_one_pass(tmp_path, ending):
    found = Judged(sweep(tmp_path, runs(0.1, ending=ending)))
    assert found.record["use"] == "chosen" and "not advised" not in found.headline


def test_any_other_sweep_keeps_its_baseline(tmp_path):
    found = Judged(SweepBuilder(tmp_path).add("a", runs()).add("b", runs(0.1, NEAR - 0.03)))
    assert found.headline.startswith("Keep “a”. “b” is not advised") and found.record["use"] == "a"


def test_forgetting_leaves_out_what_any_arm_took_and_bars_none(tmp_path):
    own, random = runs(heap={1: 6, 2: 8, 3: 50, 4: 50}), runs(heap={1: 6, 2: 8, 3: 0})
    found = Judged(sweep(tmp_path, runs(0.1, heap={1: 8, 2: 10, 4: 0}), random, own))
    forgetting = found.arms["chosen"]["checks"]["forgetting"]
    assert [forgetting[key] for key in ("baseline", "difference", "conversations")] == [3.5, 1, 2]
    assert found.record["use"] == "chosen"


def test_trials_that_stored_no_checks_are_judged_on_the_loss(tmp_path):
    chosen = runs(0.1, ending=NEAR - 0.08, heap={1: 1})
    found = Judged(sweep(tmp_path / "none", chosen, own=OWN.tolist()))
    assert (found.record["use"], found.arms["chosen"]["checks"]) == ("chosen", {})
    assert not found.facts["Checks"]
    found = Judged(sweep(tmp_path / "some", chosen, own=[OWN[0], *runs()[1:]]))
    assert (found.record["use"], found.arms["chosen"]["checks"]["ending"]["seeds"]) == ("own", 3)

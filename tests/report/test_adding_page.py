"""The page of a sweep that says what to add."""

import shlex

import pytest

from ray_amcl.report.curves import aligned
from ray_amcl.report.latex import as_latex
from ray_amcl.report.tables import Table
from ray_amcl.report.writing import write_report
from tests.report.synthetic import AWKWARD, SweepBuilder, pair
from tests.report.test_pages import plots
from tests.verdict.test_adding import NEAR, OWN, taking

ADDITION = {"rank": 7, "source": "forum", "turns": [["user", AWKWARD[0]], ["assistant", "Yes"]]}


def cutting(responses):
    return {"cut": {"train": {"pairs": 100, "responses": responses, "contexts": 0}}}


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    lines = [pair(n) | {"reply": "tuned", "untrained_reply": "raw"} for n in range(4)]
    shared = {"held_out": lines, "bleu": 0}
    sweep = SweepBuilder(tmp_path_factory.mktemp("it's $HOME") / "sweep")
    sweep.add("own", OWN.tolist(), **taking(0), **shared)
    losses = (OWN + NEAR - 0.05).tolist()
    runs = [{"loss": loss, "result": cutting(20 * (n == 0))} for n, loss in enumerate(losses)]
    sweep.add("chosen", runs, **taking(75), **shared, draws={"additions": [ADDITION]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ray_amcl.report.writing.MOST_TRIALS_WITH_FIGURES", 0)
        return write_report(sweep.path)


def test_it_shows_what_to_add_and_to_run_and_fits_a_phone(browser, summary):
    browser.open(summary.page, 360)
    assert browser.run("document.title") == "sweep: 2 arms on 4 seeds"
    assert browser.visible("#additions .opening") == [f"{AWKWARD[0]} ▸ Yes"]
    assert browser.visible("#replies td")[2:5] == ["raw", "tuned", "tuned"]
    _, train, *_ = map(shlex.split, browser.visible(".commands code"))
    assert train[:3] == ["ray-amcl", "train", str(summary.page.parent)]
    assert browser.run("document.documentElement.scrollWidth") <= 360
    # The plots' text is 9 points, and a point is 4/3 of a pixel at their natural width.
    assert browser.run("(i => 12 * i.width / i.naturalWidth)(document.images[0])") > 12


def test_cut_replies_are_counted_over_an_arms_seeds_and_named_as_its_own(summary):
    (warning,) = (each for each in summary.remarks if "were cut" in each)
    assert warning.endswith(": for “chosen”, 5.0% of the responses and 0.0% of the contexts.")
    assert "passes over your conversations" in plots(summary.page)["Learning curves: Loss"]


def test_seeds_that_validate_at_other_steps_meet_at_each():
    assert aligned([{1: 9.0, 2: 4.0, 6: 2.0}, {}, {2: 8.0, 4: 6.0}]) == [
        {2: 4, 4: 3, 6: 2},
        {2: 8, 4: 6, 6: 6},
    ]


def test_latex_has_each_mark_that_we_write_ourselves():
    assert "nonlatin" not in as_latex(Table("a ▸ b", ["← → ·"], [["± … “–”"]]))

"""The raters' page, in a browser. Every answer here is synthetic."""

import json
import os
from contextlib import contextmanager

import pytest

from ray_amcl.judging.study import make_study
from ray_amcl.judging.tally import tally
from tests.judging.conftest import REPLIES
from tests.report.synthetic import AWKWARD

FOCUSED = "document.activeElement.closest('fieldset')"


def open_page(browser, study, *size):
    browser.open(study / "judge.html", *size)
    browser.until("!document.forms[0].inert")


def begin(browser, study, *size):
    open_page(browser, study, *size)
    browser.run("localStorage.clear(); drafts.clear()")  # an earlier test's may be there
    start_as(browser, "synthetic-clicks")


def start_as(browser, name):
    browser.run("document.querySelector('#rater').select()")
    browser.call("Input.insertText", text=name)
    browser.press_enter("#rater")


def resume(browser, study, *size):
    open_page(browser, study, *size)
    browser.click("#known button")


@contextmanager
def before_each_page(browser, source):
    script = browser.call("Page.addScriptToEvaluateOnNewDocument", source=source)
    try:
        yield
    finally:
        browser.call("Page.removeScriptToEvaluateOnNewDocument", **script)


def test_storage_is_left_alone_until_the_browser_has_answered(browser, study):
    """Or on a busy machine the page may get an empty storage, and a rater's draft is lost."""
    source = """
        reads = 0; navigator.locks.request = () => new Promise((grant) => (answer = grant));
        const storage = Object.getOwnPropertyDescriptor(window, "localStorage").get;
        Object.defineProperty(window, "localStorage", { get: () => (reads++, storage()) });
    """
    with before_each_page(browser, source):
        browser.open(study / "judge.html")
    assert browser.run("[reads, document.forms[0].inert]") == [0, True]
    browser.run("answer()")
    browser.until("reads > 0 && !document.forms[0].inert")


@pytest.mark.parametrize("width", [1280, 360])
def test_from_clicks_in_a_browser_to_the_tally(browser, runs, tmp_path, width):
    study = tmp_path / "study"
    make_study(runs, study, items=6, criteria=[f"{AWKWARD[3]}=Best?"], seed=width)
    open_page(browser, study, width)
    start_as(browser, " ")
    assert not browser.visible("section"), "a name is required"
    start_as(browser, "synthetic-clicks")
    assert len(browser.texts("script")) == 1 and AWKWARD[0] in browser.visible(".reply p")
    assert browser.run("document.documentElement.scrollWidth") <= width
    for number in range(1, 6):  # like a rater, it goes by the text that it sees
        shown = browser.texts(f"section:nth-of-type({number}) .reply p")
        browser.click(f"[data-item='{number}'] [value={'ABC'[shown.index(REPLIES['plain'])]}]")

    resume(browser, study, width)
    assert browser.texts("output") == ["5 of 6"], "answers outlive the tab"
    assert browser.run(f"{FOCUSED}.dataset.item") == "6"
    browser.click("[data-item='6'] [value=tie]")
    assert not browser.visible("#next")
    saved = browser.download("#save", tmp_path / "saved")
    assert browser.seen("Runtime.exceptionThrown") == []

    result = tally(study, [saved])
    assert saved.name.startswith("answers-synthetic-clicks-6-of-6-") and not result.refusals
    shares = [row[1] for row in result.summary.tables[0].texts[:4]]
    assert shares == ["0.0%", "83.3%", "0.0%", "16.7%"]
    browser.open(result.summary.page, width)
    assert browser.texts("h1") == [result.summary.headline] and AWKWARD[3] in browser.texts("th")


def test_answers_from_two_tabs_are_all_kept(browser, study, tmp_path):
    begin(browser, study)
    browser.click("[data-item='1'] [value=A]")
    with browser.second_tab() as switch:
        resume(browser, study)
        browser.click("[data-item='2'] [value=B]")
        switch()
        browser.until("document.querySelector('output').value == '2 of 4'")
    saved = json.loads(browser.download("#save", tmp_path / "saved").read_text())
    assert saved["answers"] == {"1": {"overall": "A"}, "2": {"overall": "B"}}


def test_the_later_of_two_saves_counts(browser, study, tmp_path):
    begin(browser, study)
    files = []
    for choice in ("A", "tie"):
        browser.click(f"[data-item='1'] [value={choice}]")
        files.append(browser.download("#save", tmp_path / choice))
        (said,) = browser.visible("[role=status]")
        assert said.startswith("Saved 1 of 4 answers") and f"{files[-1].name}. 3 left" in said
        resume(browser, study)
    assert files[0].name != files[1].name, "or the browser would rename the later one"
    os.utime(files[1], (0, 0))  # as after a journey by mail
    for given in (files, files[::-1]):
        result = tally(study, given)
        assert "100% were ties" in result.summary.headline and not result.refusals
        assert result.summary.remarks[0].startswith(f"{files[0]} is an earlier file")


def test_next_moves_on_and_comes_round_to_what_was_skipped(browser, study):
    begin(browser, study)
    browser.click("[data-item='2'] [value=A]")
    reached = []
    for _ in range(3):
        browser.click("#next")
        reached.append(browser.run(f"{FOCUSED}.dataset.item"))
    assert reached == ["3", "4", "1"]


def test_on_a_phone_next_shows_a_conversation_from_its_top_and_then_each_question(
    browser, runs, tmp_path
):
    make_study(runs, tmp_path / "study", items=3)
    begin(browser, tmp_path / "study", 360, 640)
    parts = f"[{FOCUSED}.closest('section'), {FOCUSED}, document.querySelector('footer')]"
    for number in range(6):
        browser.run("document.querySelectorAll('.turn').forEach(e => e.style.height = '7rem')")
        browser.click("#next")
        section, question, footer = browser.run(
            f"{parts}.map(e => e.getBoundingClientRect().toJSON())"
        )
        if number % 3 == 2:
            assert section["top"] == pytest.approx(0, abs=1) and section["height"] > 640
        else:
            assert footer["top"] - 40 < question["bottom"] <= footer["top"]


@pytest.mark.parametrize("storage", [True, False])
def test_a_second_rater_neither_sees_nor_displaces_the_first_ones_answers(
    browser, study, tmp_path, storage
):
    full = "Storage.prototype.setItem = () => { throw new Error('full') }"
    with before_each_page(browser, "" if storage else full):
        begin(browser, study)
    browser.click("[data-item='1'] [value=A]")
    open_page(browser, study) if storage else browser.click(".leave")
    start_as(browser, "Synthetic-Clicks")
    assert not browser.visible("section"), "that name is taken"
    start_as(browser, "synthetic-other")
    assert browser.texts(":checked") == []
    browser.click("[data-item='1'] [value=tie]")
    browser.click("[data-item='2'] [value=tie]")
    second = browser.download("#save", tmp_path / "second")
    browser.click(".leave")
    at = browser.visible("#known button").index("Continue as synthetic-clicks (1 of 4)")
    browser.click(f"#known button:nth-child({at + 1})")
    first = browser.download("#save", tmp_path / "first")
    assert json.loads(first.read_text())["answers"] == {"1": {"overall": "A"}}
    assert "3 votes from 2 raters" in tally(study, [first, second]).summary.headline
    assert browser.seen("Runtime.exceptionThrown") == []

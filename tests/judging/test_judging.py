"""Every answer here is synthetic."""

import json
import os
from collections import Counter

import pytest
from typer.testing import CliRunner

from ray_amcl.cli.judge import app
from ray_amcl.errors import UserError
from ray_amcl.judging.study import make_study, read_key
from ray_amcl.judging.tally import tally
from tests.report.synthetic import AWKWARD, write_run

REPLIES = {"paced": "A pear.", "plain": "A fig.", "third": AWKWARD[0]}


@pytest.fixture
def runs(tmp_path):
    return [str(write_run(tmp_path / name, reply=text).path) for name, text in REPLIES.items()]


@pytest.fixture
def study(runs, tmp_path):
    make_study(runs[:2], tmp_path / "study", items=4)
    return tmp_path / "study"


def answer(study, rater, winners, /, **changes):
    """`winners` has a system or `tie` for each item, and serves for every criterion."""
    key = read_key(study)
    letters = [
        "tie" if winner == "tie" else "ABC"[item.systems.index(winner)]
        for item, winner in zip(key.items, winners, strict=False)
    ]
    answers = {n: dict.fromkeys(key.criteria, letter) for n, letter in enumerate(letters, 1)}
    record = {"format": 1, "study": key.study, "rater": rater, "synthetic": True}
    path = study / "answers" / f"{rater}.json"
    path.write_text(json.dumps(record | {"answers": answers} | changes))
    return path


def test_the_page_is_blind_and_places_are_balanced(runs, tmp_path):
    key = make_study(runs, tmp_path / "study", items=21)
    page = (tmp_path / "study/judge.html").read_text()
    assert not [name for name in REPLIES if name in page]
    assert len({item.line for item in key.items}) == 21
    for place in range(3):
        assert Counter(item.systems[place] for item in key.items) == dict.fromkeys(REPLIES, 7)
    assert len({tuple(item.systems) for item in key.items}) == 6


def test_win_loss_and_tie_as_in_cai_et_al(study):
    answer(study, "synthetic-1", ["paced", "paced", "plain", "paced"])
    answer(study, "synthetic-2", ["paced", "paced", "plain", "paced"])
    answer(study, "synthetic-3", ["paced", "paced", "plain", "tie"])
    summary = tally(study).summary
    # Agreement is (1 + 1 + 1 + 1/3) / 4, and by chance (8² + 3² + 1²) / 12².
    kappa = f"{(10 / 12 - 74 / 144) / (1 - 74 / 144):.3f}"
    assert summary.tables[0].texts == [["overall", "4", "50.0%", "25.0%", "25.0%", kappa, "1.000"]]
    assert tally(study, majority=True).summary.tables[0].texts[0][2:5] == ["75.0%", "25.0%", "0.0%"]
    assert all("synthetic" in text for text in (summary.headline, summary.tables[0].title))
    assert "synthetic" in (study / "tables/pairwise.tex").read_text()


def test_best_of_several_as_in_lei_et_al(runs, tmp_path):
    study = tmp_path / "study"
    make_study(runs, study, items=4)
    answer(study, "synthetic-1", ["third", "third", "plain", "tie"])
    answer(study, "synthetic-2", ["third"])
    best, raters = tally(study).summary.tables
    assert best.columns[1:] == ["fluency", "relevance", "diversity"]
    assert [row[1] for row in best.texts] == ["0.0%", "20.0%", "60.0%", "20.0%", "–"]
    assert [row[2] for row in raters.texts] == ["12 of 12", "3 of 12"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (b"", "not an answers file"),
        (b'{"format": 1, "study": "', "line 1"),
        (b"\xff\xd8\xff\xe0", "not an answers file"),
        (b"[]", "no format number"),
        (b'{"answers": {"1": {}, "1": {}}}', "'1' stands twice"),
        ({"format": 99}, "newer"),
        ({"study": "0123"}, "another study"),
        ({"rater": " "}, "rater"),
        ({"rater": "\ud800"}, "rater"),
        ({"answers": []}, "answers"),
        ({"answers": {}}, "no answers"),
        ({"answers": {"0": {"overall": "A"}}}, "1 to 4"),
        ({"answers": {"1": {"overal": "A"}}}, "Did you mean overall"),
        ({"answers": {"1": {"overall": "A"}, "2": {"overall": "C"}}}, "'C' in item 2"),
        ({"rater": "Synthetic-1", "answers": {"1": {"overall": "A"}}}, "second file"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_costs_no_other(study, damage, message):
    answer(study, "synthetic-1", ["paced"] * 4)
    bad = answer(study, "bad", ["plain"] * 4, **(damage if isinstance(damage, dict) else {}))
    if isinstance(damage, bytes):
        bad.write_bytes(damage)
    before = {path: path.read_bytes() for path in bad.parent.iterdir()}
    result = tally(study)
    (refusal,) = result.refusals
    assert str(bad) in refusal and message in refusal.replace(str(study), "")
    assert result.summary.tables[0].texts[0][1:3] == ["4", "100.0%"]
    assert {path: path.read_bytes() for path in bad.parent.iterdir()} == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_on_windows_and_given_twice(study, encoding):
    path = answer(study, "synthetic-1", ["paced"] * 4)
    path.write_text(path.read_text() + "\r\n", encoding)
    result = tally(study, [path, path.parent / ".." / "answers" / path.name])
    assert not result.refusals and "4 votes from 1 rater" in result.summary.headline


def test_a_key_is_never_replaced(runs, study):
    before = {path: path.read_bytes() for path in (study / "key.json", study / "judge.html")}
    make_study(runs[:2], study, items=4)
    with pytest.raises(UserError, match="another study"):
        make_study(runs[:2], study, items=4, seed=1)
    assert {path: path.read_bytes() for path in before} == before


def test_mistakes_in_making_a_study(runs, tmp_path):
    short = str(write_run(tmp_path / "short", contexts=5).path)
    for systems, options, message in [
        (runs[:1], {}, "2 to 26 runs"),
        ([runs[0], runs[0]], {}, "NAME=RUN"),
        ([runs[0], short], {}, "different test sets"),
        ([runs[0], str(tmp_path)], {}, "not a finished run"),
        (runs, {"criteria": ["fluent"]}, "Did you mean fluency"),
        (runs, {"samples": 3}, "has 1 for a context"),
        (runs, {"split": "valid"}, "Did you mean validation"),
    ]:
        with pytest.raises(UserError, match=message):
            make_study(systems, tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()


def test_the_commands(runs, tmp_path):
    trial, study = write_run(tmp_path / "a-k=1-seed0").path, tmp_path / "study"
    words = [
        "make",
        f"mine={runs[0]}",
        str(trial),
        "--out",
        str(study),
        "--criterion",
        "wit=Funny?",
    ]
    assert CliRunner().invoke(app, words).exit_code == 0
    key = read_key(study)
    assert (key.systems, key.criteria) == (["mine", trial.name], {"wit": "Funny?"})
    assert "no answers" in str(CliRunner().invoke(app, ["tally", str(study)]).exception)
    files = [answer(study, "synthetic-1", ["mine"] * 24), tmp_path / "lost.json"]
    result = CliRunner().invoke(app, ["tally", str(study), *map(str, files)])
    assert "100% went to mine" in result.output
    assert isinstance(result.exception, UserError) and "lost.json" in str(result.exception)


def open_page(browser, study, *width):
    browser.open(study / "judge.html", *width)
    browser.until("!document.forms[0].inert")


def test_storage_is_left_alone_until_the_browser_has_answered(browser, study):
    """Or on a busy machine the page may get an empty storage, and a rater's draft is lost."""
    source = """
        reads = 0; navigator.locks.request = () => new Promise((grant) => (answer = grant));
        const getItem = Storage.prototype.getItem;
        Storage.prototype.getItem = function (key) { reads++; return getItem.call(this, key) };
    """
    script = browser.call("Page.addScriptToEvaluateOnNewDocument", source=source)
    try:
        browser.open(study / "judge.html")
    finally:
        browser.call("Page.removeScriptToEvaluateOnNewDocument", **script)
    assert browser.run("[reads, document.forms[0].inert]") == [0, True]
    browser.run("answer()")
    browser.until("reads == 1 && !document.forms[0].inert")


@pytest.mark.parametrize("width", [1280, 360])
def test_from_clicks_in_a_browser_to_the_tally(browser, runs, tmp_path, width):
    study = tmp_path / "study"
    make_study(runs, study, items=6, criteria=[f"{AWKWARD[3]}=Best?"], seed=width)
    open_page(browser, study, width)
    assert len(browser.texts("script")) == 1 and AWKWARD[0] in browser.texts(".reply p")
    assert browser.run("document.documentElement.scrollWidth") <= width
    assert not browser.run("document.forms[0].checkValidity()"), "a name is required"
    browser.run("document.querySelector('#rater').focus()")
    browser.call("Input.insertText", text="synthetic-clicks")
    for number in range(1, 6):  # like a rater, it goes by the text that it sees
        shown = browser.texts(f"section:nth-of-type({number}) .reply p")
        browser.click(f"[data-item='{number}'] [value={'ABC'[shown.index(REPLIES['plain'])]}]")

    open_page(browser, study, width)
    assert browser.texts("output") == ["5 of 6"], "answers outlive the tab"
    browser.click("#next")
    assert browser.run("document.activeElement.closest('fieldset').dataset.item") == "6"
    browser.click("[data-item='6'] [value=tie]")
    saved = browser.download("#save", tmp_path / "saved")
    assert browser.seen("Runtime.exceptionThrown") == []
    browser.run("confirm = () => true")
    browser.click("#clear")
    assert browser.texts("output") == ["0 of 6"]

    result = tally(study, [saved])
    assert saved.name.startswith("answers-synthetic-clicks-6-of-6-") and not result.refusals
    assert [row[1] for row in result.summary.tables[0].texts[:4]] == [
        "0.0%",
        "83.3%",
        "0.0%",
        "16.7%",
    ]
    browser.open(result.summary.page, width)
    assert browser.texts("h1") == [result.summary.headline] and AWKWARD[3] in browser.texts("th")


def named(browser, study):
    open_page(browser, study)
    start_afresh(browser)  # an earlier test's draft may be there


def start_afresh(browser):
    browser.run("confirm = () => true")
    browser.click("#clear")
    assert browser.texts("[role=status]") == [""]
    browser.call("Input.insertText", text="synthetic-clicks")
    assert browser.run("document.querySelector('#rater').value") == "synthetic-clicks"


def test_answers_from_two_tabs_are_all_kept(browser, study, tmp_path):
    named(browser, study)
    with browser.second_tab() as switch:
        open_page(browser, study)
        switch()
        browser.click("[data-item='1'] [value=A]")
        switch()
        browser.until("document.querySelector('output').value == '1 of 4'")
        browser.click("[data-item='2'] [value=B]")
        switch()
        browser.until("document.querySelector('output').value == '2 of 4'")
    saved = json.loads(browser.download("#save", tmp_path / "saved").read_text())
    assert saved["answers"] == {"1": {"overall": "A"}, "2": {"overall": "B"}}


def test_the_later_of_two_saves_counts(browser, study, tmp_path):
    named(browser, study)
    files = []
    for choice in ("A", "tie"):
        browser.click(f"[data-item='1'] [value={choice}]")
        files.append(browser.download("#save", tmp_path / choice))
        assert files[-1].name in browser.visible("[role=status]")[0]
        open_page(browser, study)
    assert files[0].name != files[1].name, "or the browser would rename the later one"
    os.utime(files[1], (0, 0))  # as after a journey by mail
    for given in (files, files[::-1]):
        result = tally(study, given)
        assert "100% were ties" in result.summary.headline
        assert result.refusals[0].startswith(f"{files[0]} is a second file")


def test_of_files_that_do_not_say_when_the_fuller_counts_and_then_the_newer(study):
    for age, (name, answers) in enumerate({"a": 2, "b": 2, "c": 1}.items()):
        os.utime(answer(study, name, ["tie"] * answers, rater="x"), (age, age))
    assert tally(study).summary.tables[-1].texts == [["x", "b.json", "2 of 4"]]


def test_next_moves_on_enter_saves_nothing_and_save_says_what_is_left(browser, study, tmp_path):
    named(browser, study)
    browser.click("[data-item='2'] [value=A]")
    reached = []
    for _ in range(3):
        browser.click("#next")
        reached.append(browser.run("document.activeElement.closest('fieldset').dataset.item"))
    assert reached == ["3", "4", "1"]
    browser.run("submitted = 0; addEventListener('submit', () => submitted++)")
    for field in ("[data-item='2'] [value=A]", "#rater"):
        browser.press_enter(field)
    assert browser.run("submitted") == 0
    saved = browser.download("#save", tmp_path / "saved")
    (said,) = browser.visible("[role=status]")
    assert said.startswith("Saved 1 of 4 answers") and f"{saved.name}. 3 left" in said


def test_clear_starts_another_rater_even_with_the_same_initials(browser, study, tmp_path):
    named(browser, study)
    files = []
    for choice in ("A", "tie"):
        for item in range(1, 5):
            assert browser.visible("#next")
            browser.click(f"[data-item='{item}'] [value={choice}]")
        assert not browser.visible("#next")
        browser.click("#next")
        files.append(browser.download("#save", tmp_path / choice))
        start_afresh(browser)
    assert browser.seen("Runtime.exceptionThrown") == []
    result = tally(study, files)
    assert "8 votes from 2 raters" in result.summary.headline and not result.refusals
    assert "2 raters are called synthetic-clicks" in result.summary.remarks[0]

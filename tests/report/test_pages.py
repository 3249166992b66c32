import base64
import csv
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from ray_amcl.errors import UserError
from ray_amcl.report import writing
from ray_amcl.report.forest import save_verdict_figure
from ray_amcl.report.plots import STROKES, Line
from ray_amcl.report.writing import write_report
from tests.report.synthetic import AWKWARD, SweepBuilder, write_run, write_scoring

pytestmark = pytest.mark.filterwarnings("error")

SCRIPT, FORMULA, TEX = AWKWARD[:3]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    sweep = SweepBuilder(root / "sweep").add("plain", [3.3, 3.35, 3.25], curricula=["shuffled"])
    for index, arm in enumerate(AWKWARD):
        sweep.add(arm, [3.1 + index / 10, 3.151, 3.052], sampled=True, curricula=AWKWARD[1:3])
    sweep.add("frail\x07", [3.0, {"state": "failed"}, None])
    write_run(root / "run", sampled=True, curricula=AWKWARD)
    values = np.random.default_rng(0).random(50)
    scores = {"length": values, TEX: -values, "specificity": np.ones(50)}
    write_scoring(root / "scoring", scores | {"continuity": np.full(50, np.nan)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "MOST_TRIALS_WITH_FIGURES", 0)
        return {name: write_report(root / name) for name in ("sweep", "run", "scoring")}


def svg_text(svg):
    return [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def plots(page):
    """Each plot's description, to the text in it."""
    found = re.findall(r'<img alt="(.*?)" src="data:image/svg\+xml;base64,(.*?)"', page.read_text())
    return {alt: svg_text(base64.b64decode(data)) for alt, data in found}


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("kind", ["sweep", "run", "scoring"])
def test_a_page_opens_offline_fits_and_shows_text_as_text(browser, pages, kind, width):
    browser.open(pages[kind].page, width)
    assert browser.texts("h1") == [pages[kind].headline]
    assert set(AWKWARD) <= set(browser.texts("td"))
    assert browser.texts("script") == []
    requested = {each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")}
    assert {url for url in requested if not url.startswith("data:")} == {pages[kind].page.as_uri()}
    assert browser.seen("Log.entryAdded") == []
    assert browser.run("Math.min(...[...document.images].map(image => image.naturalWidth))") > 0
    assert browser.run("document.documentElement.scrollWidth") <= width


def test_a_table_downloads_from_the_page_as_it_is_exported(browser, pages, tmp_path):
    page = pages["sweep"].page
    browser.open(page)
    saved = browser.download("[download='replies.csv']", tmp_path / "saved")
    assert saved.read_bytes() == (page.parent / "tables/replies.csv").read_bytes()
    assert f"'{FORMULA}" in saved.read_text()


def test_every_trial_that_began_has_a_page_and_a_link(pages):
    page = pages["sweep"].page
    links = set(re.findall(r'href="([^"]*/report.html)"', page.read_text()))
    assert len(links) == 23 and all((page.parent / link).is_file() for link in links)
    assert "diverged" in (page.parent / "setting7-seed1/report.html").read_text()


def test_names_stay_text_in_plots_and_results(pages):
    folder = pages["sweep"].page.parent
    assert {FORMULA, TEX, AWKWARD[-1]} <= set(svg_text((folder / "verdict.svg").read_bytes()))
    assert TEX in plots(pages["scoring"].page)[f"Distributions: {TEX}"]
    with (folder / "results.csv").open(encoding="utf-8", newline="") as file:
        assert {f"'{FORMULA}", SCRIPT} <= {row["arm"] for row in csv.DictReader(file)}
    assert FORMULA in json.loads((folder / "verdict.json").read_bytes())["arms"]


def test_the_summaries(pages):
    names = {kind: [table.name for table in each.tables] for kind, each in pages.items()}
    assert names["sweep"] == ["verdict", "brief", "failures", "replies"]
    assert names["scoring"] == ["attributes", "kendall_tau"]
    assert "1 of 24 trials failed" in " ".join(pages["sweep"].remarks)
    assert "test loss is 3.000" in pages["run"].headline
    assert f"easy by length tend to be harder by {TEX}." in pages["scoring"].headline


def test_a_band_is_the_deviation_of_the_seeds_that_came_so_far():
    xs, mean, deviation = Line(STROKES[0], [{1: 1, 2: 5}, {1: 3}, {}], scale=10).points()
    assert (xs, mean.tolist()) == ([1, 2], [20, 50])
    assert deviation == pytest.approx([np.std([10, 30], ddof=1), 0])


def grid(folder):
    write_report(folder)
    return list(csv.reader((folder / "tables/grid.csv").read_text("utf-8-sig").splitlines()))


def test_one_key_gives_lines_and_two_a_heat_map(tmp_path):
    one, two = (SweepBuilder(tmp_path / name) for name in ("one", "two"))
    for k, loss in {"k1": 3.1, "k2": 3.2}.items():
        one.add("wae", [loss], {"k": k, "fixed": 0}, curricula=["shuffled"])
        for rate, runs in {"slow": [loss], "fast": [None if k == "k2" else 4.0]}.items():
            two.add("wae", runs, {"k": k, "rate": rate}, curricula=["shuffled"])
    lines = plots(write_report(one.path).page)["Scores on test against k: Loss"]
    assert lines[:3] == ["k1", "k2", "k"]
    assert grid(two.path) == [
        ["Arm", "rate=slow", "rate=fast"],
        ["wae (k=k1)", "3.1", "4.0"],
        ["wae (k=k2)", "3.2", ""],
    ]
    shades = re.findall(r"rgb\(86 180 233 / (.*?)\)", (two.path / "report.html").read_text())
    assert shades == ["1.0", "0.0", "0.89"]


@pytest.mark.parametrize(
    ("runs", "headline"),
    [
        ([None, None], "There is no verdict: no trial of 2 has finished."),
        ([{"state": "failed"}], "There is no verdict: no trial of 1 has finished, and 1 failed."),
        ([3.0], "There is nothing to compare “only” with: its test loss is 3.000 over 1 seed."),
    ],
)
def test_a_sweep_with_little_to_say(tmp_path, runs, headline):
    summary = write_report(SweepBuilder(tmp_path).add("only", runs).path)
    assert summary.headline == headline
    assert json.loads((tmp_path / "verdict.json").read_bytes())["arms"] == {}


def test_an_unfinished_run(tmp_path):
    run = write_run(tmp_path / "run", state="unfinished", losses=[4.5])
    assert "at step 10, its validation loss was 4.500" in write_report(run.path).headline
    (run.path / "rounds.jsonl").write_text('{"format": 1, "st')
    assert "not been validated" in write_report(run.path).headline


def test_a_trial_of_a_validation_sweep_keeps_its_test_scores_back(tmp_path):
    SweepBuilder(tmp_path, split="validation").add("only", [7.777], validation=2.5)
    write_report(tmp_path)
    page = tmp_path / "setting0-seed0/report.html"
    assert not plots(page) and "7.777" not in page.read_text()
    assert "validation loss is 2.500" in write_report(page.parent).headline
    write_report(tmp_path)
    assert plots(page) and "7.777" not in page.read_text()


def test_results_are_stored_without_matplotlib(tmp_path):
    SweepBuilder(tmp_path).add("a", [3.0]).add("b", [3.1])
    script = (
        "import sys, pathlib; sys.modules['matplotlib'] = None\n"
        "from ray_amcl.report.writing import write_report\n"
        "write_report(pathlib.Path(sys.argv[1]))"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "matplotlib" in done.stderr
    assert (tmp_path / "results.csv").exists() and (tmp_path / "verdict.json").exists()


def test_the_verdict_figure_shows_the_chosen_metrics(pages, tmp_path):
    folder, out = pages["sweep"].page.parent, tmp_path / "figure.svg"
    save_verdict_figure(folder, out, ["loss", "entropy_1"])
    assert {"Loss", "Entropy-1"} <= set(svg_text(out.read_bytes()))
    with pytest.raises(UserError, match="Did you mean dist_2"):
        save_verdict_figure(folder, out, ["dist2"])


def test_other_folders_are_refused(tmp_path):
    with pytest.raises(UserError, match="There is no folder"):
        write_report(tmp_path / "absent")
    with pytest.raises(UserError, match="not the folder of a sweep"):
        write_report(tmp_path)
    (tmp_path / "scoring.json").write_text('{"format": 1}')
    with pytest.raises(UserError, match="unfinished"):
        write_report(tmp_path)
    (tmp_path / "config.yaml").write_text("theme: dark")
    with pytest.raises(UserError, match="not written by ray-amcl"):
        write_report(tmp_path)
    assert not (tmp_path / "report.html").exists()


def test_a_key_that_takes_pairs_of_numbers_gives_a_heat_map(tmp_path):
    sweep = SweepBuilder(tmp_path)
    for lengths, loss in {(1, 0): 3.2, (0, 0): 3.1, (0, 5): 4.0}.items():
        sweep.add("wae", [loss], {"lengths": list(lengths)})
    assert grid(tmp_path) == [
        ["Arm", "lengths[1]=0", "lengths[1]=5"],
        ["wae (lengths[0]=0)", "3.1", "4.0"],
        ["wae (lengths[0]=1)", "3.2", ""],
    ]


def test_a_sweep_opens_with_the_answer_a_picture_and_replies_and_folds_the_rest(browser, pages):
    browser.open(pages["sweep"].page)
    assert browser.visible("dt") == [
        "Compared",
        "Judged on",
        "Result",
        "How sure",
        "Cost",
        "Attributes",
        "Trials",
    ]
    assert "“plain” took 12.0 s to train." in browser.visible("dd p")
    assert browser.visible("h2") == ["Differences from plain", "Replies", "Failed trials"]
    assert len(browser.visible("img")) == 1
    browser.click("details:nth-of-type(2) summary")
    assert "Scores on test" in browser.visible("h2")
    assert any("under 100% BLEU against themselves" in t for t in browser.visible("figcaption"))


def test_a_trial_links_back_to_its_sweep_and_a_lone_run_does_not(browser, pages):
    browser.open(pages["sweep"].page)
    assert browser.visible("dd a")[:3] == ["seed 0", "seed 1", "seed 2"]
    browser.click("dd a[href='#trials']")
    browser.until("document.querySelector('#trials').checkVisibility()")
    browser.follow("dd a")
    assert browser.run("document.title") == "setting0-seed0: one run"
    browser.follow("header a")
    assert browser.texts("h1") == [pages["sweep"].headline]
    browser.open(pages["run"].page)
    assert browser.texts("header a") == []


def test_a_wide_table_in_a_narrow_window_keeps_its_names_and_covers_no_figure(browser, pages):
    browser.open(pages["sweep"].page, 360)
    covered = """
        document.querySelectorAll('details').forEach(each => each.open = true);
        [...document.querySelectorAll('[aria-label="Scores on test"] tr')[1].cells].filter(cell => {
            cell.scrollIntoView({block: 'center', inline: 'start'});
            const box = cell.getBoundingClientRect();
            return !cell.contains(document.elementFromPoint(box.x + 5, box.y + 5));
        }).length"""
    assert browser.run(covered) == 0
    assert browser.run("document.querySelector('[aria-label=\"Scores on test\"]').scrollLeft") > 500
    assert browser.run("document.documentElement.scrollWidth") <= 360
    assert 0 <= browser.run("document.querySelector('#scores td').getBoundingClientRect().x") < 30


def test_printing_shows_every_cell_within_the_paper(browser, pages):
    browser.open(pages["sweep"].page, 680)  # A4 within its margins
    lost = """[...document.querySelectorAll('td')].filter(cell => !cell.checkVisibility()
        || cell.getBoundingClientRect().right > 680 || cell.scrollWidth > cell.clientWidth + 1
        ).length"""
    assert browser.run(lost) > 0
    with browser.printing():
        assert browser.run(lost) == 0


def test_the_attributes_that_a_page_names_are_explained(browser, pages):
    browser.open(pages["scoring"].page)
    assert "“specificity” is how rare the reply's words are. Low is easy." in browser.visible(
        "dd p"
    )
    browser.open(pages["run"].page)
    assert any(line.startswith(f"“{SCRIPT}” is your own score") for line in browser.visible("dd p"))


def test_tau_runs_from_easy_to_hard_and_each_attributes_examples_have_a_name(browser, tmp_path):
    rising = np.arange(12.0)  # high relatedness is easy, and high length is hard
    write_scoring(tmp_path / "s", {"length": rising, "relatedness": -rising, "a/b:c": -rising})
    browser.open(write_report(tmp_path / "s").page)
    cells = browser.visible("[aria-label^=Kendall] td")
    assert cells == ["relatedness", "1.000", "", "a/b:c", "-1.000", "-1.000"]
    assert any("easy to hard" in text and "Ties" in text for text in browser.visible("figcaption"))
    figures = (f"details figure:nth-of-type({n}) [download$=csv]" for n in (1, 2, 3))
    names = {browser.download(each, tmp_path / str(n)).name for n, each in enumerate(figures)}
    assert names == {"ends-length.csv", "ends-relatedness.csv", "ends-a%2Fb%3Ac.csv"}


def test_a_baseline_past_its_best_and_a_bleu_of_0_are_explained(browser, tmp_path):
    weak = {"curricula": ["shuffled"], "bleu": 1e-7}
    sweep = SweepBuilder(tmp_path).add("plain", [6.0], losses=[7, 5.8, 6.0], **weak)
    sweep.add("kept", [5.8], losses=[7, 5.8, 6.5], result={"selected_step": 20}, **weak)
    sweep.add("phased", [5.8], losses=[1, 5.8, 5.82], phases=[1, 2, 2], **weak)
    browser.open(page := write_report(tmp_path).page)
    (warning,) = browser.visible(".caveats li")
    assert "“plain” ended at a validation loss of 6.00 after reaching 5.80. " in warning
    assert "train.select" in warning
    assert sum("four words in a row" in text for text in browser.texts("figcaption")) == 2
    assert "Learning curves: Loss" in plots(page) and "Learning curves: BLEU %" not in plots(page)

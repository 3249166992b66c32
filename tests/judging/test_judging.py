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
from tests.judging.conftest import REPLIES
from tests.report.synthetic import write_run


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


def test_a_file_saved_twice_counts_once_and_is_no_error(study):
    first = answer(study, "synthetic-1", ["paced"] * 4, id="7")
    first.with_name("synthetic-1 (1).json").write_bytes(first.read_bytes())
    answer(study, "part", ["plain"], rater="Synthetic-1", id="7")
    result = CliRunner().invoke(app, ["tally", str(study)])
    assert result.exit_code == 0 and "4 votes from 1 rater" in result.output
    assert result.output.count("is an earlier file") == 2


@pytest.mark.parametrize("other", [{"rater": "y"}, {"id": "8"}])
def test_another_name_or_another_id_is_another_rater(study, other):
    answer(study, "a", ["paced"], rater="x", id="7")
    answer(study, "b", ["plain"], **{"rater": "x", "id": "7"} | other)
    summary = tally(study).summary
    assert "2 votes from 2 raters" in summary.headline
    assert ("2 raters are called x" in str(summary.remarks)) == ("id" in other)


def test_of_files_that_do_not_say_when_the_fuller_counts_and_then_the_newer(study):
    for age, (name, answers) in enumerate({"a": 2, "b": 2, "c": 1}.items()):
        os.utime(answer(study, name, ["tie"] * answers, rater="x"), (age, age))
    assert tally(study).summary.tables[-1].texts == [["x", "b.json", "2 of 4"]]

"""`evaluate --each`."""

import json
from statistics import fmean

import pytest
from nltk.translate.bleu_score import sentence_bleu

FILES = {
    "replies": "we go to town by bus today\n\nyes\n\n",
    "references": "we go to town by car today\n\nno no\nwhy not\n",
    "contexts": "hello __eou__ how do we go\n\nis it far\nshall we\n",
}


@pytest.fixture
def words(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return ["evaluate", *(word for name in FILES for word in (f"--{name}", name))]


def test_a_line_a_reply_whose_means_are_the_scores(command, words, tmp_path):
    scores = json.loads(command(*words, "--json", "--each", "each.jsonl"))
    lines = [json.loads(line) for line in (tmp_path / "each.jsonl").read_text().splitlines()]
    first, second, third = lines
    assert first["context"] == ["hello", "how do we go"] and third["reference"] == "why not"
    expected = sentence_bleu([first["reference"].split()], first["reply"].split())
    assert first["bleu"] == pytest.approx(expected)
    assert (second["length"], second["intra_1"], second["intra_2"]) == (1, 1, None)
    assert scores.keys() - first.keys() == {"dist_1", "dist_2", "dist_3"}
    for name in scores.keys() & first.keys():
        defined = [line[name] for line in lines if line[name] is not None]
        assert fmean(defined) == pytest.approx(scores[name]), name


@pytest.mark.parametrize(
    ("path", "message"),
    [("replies", "is being scored"), (".", "not a plain file"), ("lost/each", "no folder lost")],
)
def test_a_bad_place_is_refused(command, words, tmp_path, path, message):
    assert message in command(*words, "--each", path, status=2)
    assert (tmp_path / "replies").read_text() == FILES["replies"]

import doctest
import json

import numpy as np
import pytest

from ray_amcl import Pair, UserError, load_config, score_dialogues
from ray_amcl.api import sampler, scoring
from ray_amcl.api.local import score_here
from tests.tiny import WORDS


def cats(context, response):
    return response.count("cat") - len(context) if "dog" not in response else None


@pytest.mark.parametrize("module", [scoring, sampler])
def test_the_examples_in_docstrings_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


@pytest.mark.parametrize("own_vectors", [False, True])
def test_scores_equal_those_of_the_command(dialogues, tmp_path, monkeypatch, own_vectors):
    records = [{"turns": turns, "grade": index % 7} for index, turns in enumerate(dialogues)]
    (tmp_path / "corpus").mkdir()
    for name, part in {
        "train": records[:40],
        "valid": records[40:50],
        "test": records[50:],
    }.items():
        (tmp_path / f"corpus/{name}.json").write_text(json.dumps(part))
    vectors = tmp_path / "vectors.txt" if own_vectors else None
    if vectors:
        rows = zip(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 6)), strict=True)
        vectors.write_text("".join(f"{word} {' '.join(map(str, row))}\n" for word, row in rows))
    names = [*scoring.TEXT_ATTRIBUTES, "length", "grade", "tests.api.test_scoring:cats"]
    data = {"path": str(tmp_path / "corpus"), "history": 2, "vectors": vectors and str(vectors)}
    score_here(load_config({"data": data, "curriculum.attributes": names}), tmp_path / "out")
    lines = list(map(json.loads, (tmp_path / "out/scores.jsonl").read_text().splitlines()))

    monkeypatch.setenv("RAY_AMCL_CACHE", str(tmp_path / "another cache"))
    pairs = score_dialogues(iter(records[:40]), names, history=2, vectors=vectors)
    assert [(p.context, p.response) for p in pairs] == [
        (x["context"], x["response"]) for x in lines
    ]
    assert list(pairs.scores) == names
    for name in names:
        expected = np.array([line[name] for line in lines], float)
        np.testing.assert_allclose(pairs.scores[name], expected, atol=1e-6, err_msg=name)


def test_an_own_attribute_is_a_function_a_column_or_an_array():
    records = [
        {"context": ["a", "b"], "response": "cat cat cat", "grade": 0.5},
        {"context": "c", "response": "dog"},
        {"context": "d", "response": "cat", "grade": -2},
    ]
    scores = score_dialogues(records, "grade", custom={"cats": cats, "rank": [3, 1, 2]}).scores
    np.testing.assert_equal(
        {name: each.tolist() for name, each in scores.items()},
        {"grade": [0.5, np.nan, -2], "cats": [1, np.nan, 0], "rank": [3, 1, 2]},
    )


def test_a_chat_gives_the_assistants_turns_with_their_messages():
    said = {"system": "Be brief.", "user": "Tea?", "assistant": "Yes."}
    messages = [{"role": role, "content": text} for role, text in said.items()]
    pairs = score_dialogues([[*messages, {"role": "user", "content": "Good."}]], [])
    assert list(pairs) == [pairs[-1]] == [Pair(["Be brief.", "Tea?"], "Yes.", messages)]


def test_what_is_left_out_is_counted_and_said(caplog):
    pairs = score_dialogues([["Alone."], ["Tea?", "Yes."]], ["length", "continuity"])
    assert pairs.dropped == {"dialogues in which no response follows a turn": 1}
    assert list(pairs.scores) == ["length"]
    assert "no response follows" in caplog.text and "No pair has a continuity" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"dialogues": "corpus.jsonl"}, "a list of dialogues, but got a str"),
        ({"dialogues": []}, "holds no pair"),
        ({"dialogues": [["a", "b"], 7]}, "item 2"),
        ({"attributes": ["lenght"]}, "Did you mean length?"),
        ({"attributes": ["confidence"]}, "confidence takes a model"),
        ({"custom": {"own": [1, 2, 3]}}, "each of the 2 pairs"),
        ({"custom": {"own": [1, np.inf]}}, "infinite"),
        ({"custom": {"own": lambda context, response: response}}, "must return a finite number"),
        ({"history": 0}, "history"),
    ],
)
def test_mistakes(arguments, cause):
    with pytest.raises(UserError, match=cause):
        score_dialogues(**{"dialogues": [["a", "b", "c"]], "attributes": []} | arguments)

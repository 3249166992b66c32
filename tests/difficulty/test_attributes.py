from dataclasses import replace
from itertools import combinations
from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from ray_amcl.config.curriculum import easy_end
from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.corpus import corpus_from_dialogues, load_corpus
from ray_amcl.difficulty.analysis import analyse
from ray_amcl.difficulty.attributes import ATTRIBUTES, score_attribute
from ray_amcl.errors import UserError
from ray_amcl.words.vectors import WordVectors, load_vectors

turns = st.lists(st.sampled_from("pqrs."), min_size=1, max_size=6).map(" ".join)
dialogues = st.lists(st.lists(turns, min_size=2, max_size=4), min_size=1, max_size=5)


def prepare(dialogues):
    """A corpus, with random vectors that share a direction, as real ones do. "zz" has none."""
    corpus = corpus_from_dialogues(dialogues, DataConfig())
    known = np.array([word != "zz" for word in corpus.words])
    matrix = np.random.default_rng(0).normal(1, 1, (len(known), 5)) * known[:, None]
    return corpus, WordVectors.named(matrix.astype(np.float32), "random", fingerprint="0")


def test_specificity_by_hand():
    # Of 4 responses, p stands in 4, q in 2, r in 1. The first turn is no response.
    prepared = prepare([["r r s", "p", "p q q", "p q r", "p p"]])
    q = log(4 / 2) / log(4 / 1)
    assert score_attribute("specificity", *prepared) == approx([0, 2 * q / 3, (q + 1) / 3, 0])


def test_specificity_is_zero_where_all_words_are_equally_frequent():
    assert score_attribute("specificity", *prepare([["p", "q r"]])).tolist() == [0]


@given(dialogues)
def test_repetitiveness_and_length_follow_their_definitions(dialogues):
    prepared = prepare(dialogues)
    responses = [turn.split() for dialogue in dialogues for turn in dialogue[1:]]
    repeats = [np.mean([word in r[:place] for place, word in enumerate(r)]) for r in responses]
    assert score_attribute("repetitiveness", *prepared) == approx(repeats)
    assert score_attribute("length", *prepared).tolist() == [len(r) for r in responses]


def test_relatedness_and_continuity_are_sif_cosines_without_the_first_singular_vector():
    turns = ["p q q", "q r zz", "s s p t", "t u", "u p p p"]
    corpus, vectors = prepare([turns])
    words = " ".join(turns).split()

    def embed(word):
        weight = 1e-3 / (1e-3 + words.count(word) / len(words))
        return weight * vectors.matrix[list(corpus.words).index(word)].astype(float)

    rows = np.array([np.mean([embed(w) for w in t.split() if w != "zz"], axis=0) for t in turns])
    first = np.linalg.svd(rows).Vh[0]
    rows = [row - first * (first @ row) for row in rows]
    rows = [row / np.linalg.norm(row) for row in rows]
    cosines = [rows[turn] @ rows[turn + 1] for turn in range(4)]

    assert score_attribute("relatedness", corpus, vectors) == approx(cosines, abs=1e-5)
    continuity = score_attribute("continuity", corpus, vectors)
    assert continuity == approx([*cosines[1:], np.nan], abs=1e-5, nan_ok=True)


def test_a_turn_without_a_direction_is_undefined():
    scores = score_attribute("relatedness", *prepare([["p q", "zz", "r s", "t"]]))
    assert np.isnan(scores).tolist() == [True, True, False]
    # Here the first singular vector is all that there is.
    assert np.isnan(score_attribute("relatedness", *prepare([["p", "p p"]]))).all()


@pytest.mark.parametrize(
    "name", [name for name in ATTRIBUTES if name not in ("confidence", "relevance")]
)
@given(dialogues)
def test_every_attribute_gives_one_float_a_training_pair(name, dialogues):
    corpus, vectors = prepare(dialogues)
    scores = score_attribute(name, corpus, vectors)
    assert (scores.shape, scores.dtype) == ((len(corpus.train),), np.float64)
    assert not np.isinf(scores).any()


def test_easy_ends():
    high = [name for name in [*ATTRIBUTES, "rating", "my.module:score"] if easy_end(name) == "high"]
    assert high == ["relatedness", "continuity", "confidence", "fit", "relevance"]


def test_a_column_is_an_attribute_and_a_misspelt_name_gets_the_nearest():
    corpus, vectors = prepare([["p", "q", "r"]])
    corpus = replace(corpus, train=replace(corpus.train, columns={"rating": np.array([3, 1])}))
    assert score_attribute("rating", corpus, vectors).tolist() == [3.0, 1.0]
    for wrong, right in [("ratng", "rating"), ("specifity", "specificity")]:
        with pytest.raises(UserError, match=f"Did you mean {right}"):
            score_attribute(wrong, corpus, vectors)


@pytest.fixture
def score_with(tmp_path, monkeypatch):
    """Score with `function = <source>`, from a module of the user's own."""

    def score(source):
        (tmp_path / f"{tmp_path.name}.py").write_text(f"function = {source}")
        monkeypatch.syspath_prepend(tmp_path)
        prepared = prepare([["Hi!", "Who's there?", "Me.", "Oh"]])
        return score_attribute(f"{tmp_path.name}:function", *prepared)

    return score


def test_a_users_function_sees_the_text_as_read(score_with):
    scores = score_with("lambda context, r: None if r == 'Me.' else len(context) * 100 + len(r)")
    assert scores == approx([112, np.nan, 302], nan_ok=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("lambda context, response: '3'", "returned '3' for the response \"Who's there"),
        ("lambda context, response: float('inf')", "must return a finite number"),
        ("lambda response: 1", r"called with \(context, response\), raised TypeError"),
        ("3", "must be a function"),
    ],
)
def test_a_faulty_function_is_named_with_its_fault(score_with, source, message):
    with pytest.raises(UserError, match=message):
        score_with(source)


def test_kendall_tau_on_dailydialog_is_that_of_the_papers_table_2(shared):
    config = DataConfig(
        path=str(shared / "corpora/dailydialog"),
        vectors=str(shared / "vectors/glove.6B.100d.subset.txt.gz"),
    )
    corpus = load_corpus(config)
    vectors = load_vectors(corpus, config)
    names = ["specificity", "repetitiveness", "relatedness", "continuity"]
    scores = {name: score_attribute(name, corpus, vectors) for name in names}
    tau = analyse(scores, corpus.train)["kendall_tau"]
    measured = [tau[a][b] for a, b in combinations(names, 2)]
    assert measured == approx([0.065, 0.127, 0.093, 0.093, 0.059, 0.150], abs=0.04)

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.corpus import corpus_from_dialogues, load_corpus
from ray_amcl.errors import UserError
from ray_amcl.ragged import Ragged
from ray_amcl.words.vectors import WordVectors, load_vectors, read_vectors, sif_embeddings


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", "cat 1 2\n, 3 -4e-1\nother 5 6\n"),
        ("fasttext.vec.gz", "3 2\r\ncat 1 2 \r\n\r\n, 3 -.4 \r\n"),
        ("cased.txt", "Cat 9 9\ncat 1 2\nCAT 8 8\n, 3 -0.4\n"),
        ("capitals.txt", "Cat\t1\t2\n,\t3\t-0.4\n"),
        ("spaces.txt", "dog\xa01 7 7\ncat 1 2\n\u3000 8 8\ncat\u20095 9 9\n, 3 -0.4\n"),
        ("phrases.txt", "cat 1 2\ndog food 7 7\n, 3 -0.4\n"),
    ],
)
def test_files(name, content, write):
    vectors = read_vectors(write(name, content), [",", "dog", "cat"])
    np.testing.assert_allclose(vectors.matrix, [[3, -0.4], [0, 0], [1, 2]])
    assert vectors.known.tolist() == [True, False, True] and vectors.matrix.dtype == np.float32
    assert vectors.name == f"{name}@{vectors.fingerprint[:8]}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nb 1\n", "line 2: the vector has 1 numbers, but the first has 2"),
        ("a 1 2\nb 1 x\n", "line 2: expected a word and its numbers"),
        ("a 1 nan\n", "line 1: .* not finite"),
        (b"2 2\na \x00\x00\x80\xbf", "line 2: this is not UTF-8"),
        ("z 1 2\n", "none of the 2 words"),
    ],
)
def test_broken_files(content, message, write):
    with pytest.raises(UserError, match=f"bad.txt.*{message}"):
        read_vectors(write("bad.txt", content), ["a", "b"])


def test_a_file_is_known_by_its_content(write):
    first, same, other = (
        read_vectors(write(name, text), ["a"])
        for name, text in [("x.txt", "a 1 2"), ("y.txt", "a 1 2"), ("x.txt", "a 1 3")]
    )
    assert first.fingerprint == same.fingerprint != other.fingerprint
    assert other.matrix.tolist() == [[1, 3]]


@pytest.mark.parametrize("topics", [4, 50])  # by the dense SVD, and by the sparse one
def test_learnt_vectors_find_the_words_of_one_topic(topics, tmp_path, monkeypatch):
    draw = random.Random(0)
    words = [[f"t{topic}_{n}" for n in range(10)] for topic in range(topics)]
    dialogues = [[" ".join(draw.choices(each, k=8)) for _ in range(40)] for each in words]
    corpus = corpus_from_dialogues(dialogues, DataConfig())
    matrix = load_vectors(corpus, DataConfig()).matrix
    topic = np.array([word.split("_")[0] for word in corpus.words])
    cosines, related = matrix @ matrix.T, topic[:, None] == topic
    assert cosines[related].min() > cosines[~related].max()

    monkeypatch.setenv("RAY_AMCL_CACHE", str(tmp_path))
    np.testing.assert_array_equal(load_vectors(corpus, DataConfig()).matrix, matrix)


def test_learnt_vectors_depend_on_the_clean_training_text_alone(write, tmp_path):
    write("train.jsonl", [["a b", "b c", "c"], ["d", "a"]])
    write("valid.jsonl", [["a", "unseen"]])
    loaded = []
    for test, noise in [("a", 0), ("b new", 1)]:
        write("test.jsonl", [["c", test]])
        config = DataConfig(path=str(tmp_path), noise=noise)
        corpus = load_corpus(config)
        loaded.append(load_vectors(corpus, config))
        assert loaded[-1].known.tolist() == (corpus.counts > 0).tolist()
    assert loaded[0].name == loaded[1].name


def test_vectors_are_learnt_where_the_svd_does_not_settle(monkeypatch):
    monkeypatch.setattr("ray_amcl.words.vectors.MAX_RESTARTS", 1)
    corpus = corpus_from_dialogues([[f"w{n} w{n + 1}" for n in range(2000)]], DataConfig())
    matrix = load_vectors(corpus, DataConfig()).matrix
    row, beside, far = (matrix[corpus.words.index(f"w{n}")] for n in (1000, 1002, 500))
    assert row @ beside > 0.5 > row @ far


def test_a_corpus_of_one_word():
    corpus = corpus_from_dialogues([["a", "a"]], DataConfig())
    assert np.abs(load_vectors(corpus, DataConfig()).matrix).tolist() == [[1]]


@given(st.lists(st.lists(st.integers(0, 3), max_size=5), max_size=5))
def test_sif_equals_a_plain_loop(sentences):
    matrix = np.array([[1, 2], [0, 0], [-3, 1], [5, 5]], np.float32)
    counts = np.array([900, 99, 1, 0])
    expected = np.zeros((len(sentences), 2))
    for row, sentence in enumerate(sentences):
        if terms := [0.001 / (0.001 + counts[w] / 1000) * matrix[w] for w in sentence if w != 1]:
            expected[row] = sum(terms) / len(terms)
    vectors = WordVectors.named(matrix, "made up", "0")
    found = sif_embeddings(Ragged.from_rows(sentences), vectors, counts)
    np.testing.assert_allclose(found, expected, atol=1e-6)

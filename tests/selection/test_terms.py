"""The hashed words against a regular expression, and the ridge against scikit-learn's."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rank_bm25 import BM25Okapi
from sklearn.kernel_ridge import KernelRidge

from ray_amcl.reading.conversation import Conversation, Message
from ray_amcl.selection.features import Features
from ray_amcl.selection.likeness import PENALTY, Ridge
from ray_amcl.selection.peers import BM25, in_turns
from ray_amcl.words.terms import counts_of, inner_products, phrases_of, words_of
from tests.selection.talk import talks

TEXTS = st.lists(st.text("abAB1é ,.\n\0", max_size=14), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(TEXTS)
def test_words_and_pairs_are_counted_as_a_plain_loop_counts_them(texts):
    spelt = [re.findall(r"\w+|[,.]", text.lower()) for text in texts]
    words = words_of(texts)
    assert words.lengths.tolist() == [len(each) for each in spelt]
    flat, hashes = [word for each in spelt for word in each], words.values.tolist()
    assert len(set(flat)) == len(set(hashes)) == len(set(zip(flat, hashes, strict=True)))
    counts = counts_of(words, phrases_of(words, 2))
    for row, each in enumerate(spelt):
        expected = Counter([*each, *pairwise(each)])
        found = counts.data[counts.indptr[row] : counts.indptr[row + 1]]
        assert sorted(found[found > 0]) == sorted(expected.values())


def test_a_script_without_spaces_has_a_word_a_character_and_quotes_have_one_shape():
    assert words_of(["今天天气好", "\ud800"]).lengths.tolist() == [5, 1]
    assert np.array_equal(*words_of(["It’s “HERE”", 'it \' s " here "']))


def test_a_batch_too_long_for_32_bits_counts_the_same():
    many = counts_of(words_of(["a b a"] * 5000))
    assert (many[[4999]] != counts_of(words_of(["a b a"]))).nnz == 0


@pytest.fixture(scope="module")
def texts():
    return [" ".join(each) for kind in "ab" for each in talks(kind, 15, exchanges=4)]


def test_a_held_out_score_is_that_of_a_fit_without_the_example(texts):
    every = [Conversation([Message("user", text)]) for text in texts]
    vectors, _ = Features(every[:15], every[15:]).vectors(every)
    kernel, labels = (vectors @ vectors.T).toarray(), np.repeat([1.0, 0], 15)
    assert inner_products(vectors, vectors) == pytest.approx(kernel, abs=1e-5)
    found = Ridge(vectors, 15).held_out(labels[:, None])
    for row in (0, 7, 29):
        rest = np.arange(30) != row
        fit = KernelRidge(PENALTY, kernel="precomputed").fit(kernel[rest][:, rest], labels[rest])
        assert found[row] == pytest.approx(fit.predict(kernel[[row]][:, rest]), abs=1e-3)


def test_the_method_bm25_scores_as_rank_bm25_does_with_lucenes_idf(texts):
    every = [Conversation([Message("user", text)]) for text in texts]
    words = [re.findall(r"\w+|\.", text) for text in texts]
    okapi, holders = BM25Okapi(words[5:]), Counter(w for each in words[5:] for w in set(each))
    okapi.idf = {word: np.log1p((25 - n + 0.5) / (n + 0.5)) for word, n in holders.items()}
    expected = np.stack([okapi.get_scores(query) for query in words[:5]], 1)
    assert BM25(every[:5], every[5:], 0)._matches(every[5:]) == pytest.approx(expected, rel=1e-4)


def test_queries_take_turns():
    matches = np.array([[9, 8], [7, 1], [2, 3], [5, 0]])
    assert in_turns(matches).tolist() == [0, -2, -1, -3]

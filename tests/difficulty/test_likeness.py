from collections import Counter
from itertools import pairwise
from math import log

import numpy as np
import pytest

from ray_amcl import load_config, prepare
from ray_amcl.difficulty import likeness


@pytest.mark.parametrize("block", [1, 7, 40, 5000])
def test_features_are_tf_idf_of_words_and_word_pairs_in_blocks_of_any_size(block, monkeypatch):
    monkeypatch.setattr(likeness, "BLOCK", block)
    pairs = prepare(load_config("demo", ["curriculum.policy=none"])).corpus.train
    pairs = pairs.take(np.arange(40))
    sides = zip(pairs.last_turn_words, pairs.response_words, strict=True)
    terms = [{*turn, *reply, *pairwise(turn), *pairwise(reply)} for turn, reply in sides]
    having = Counter(term for each in terms for term in each)
    expected = [sum(log(40 / having[t]) for t in each if having[t] > 1) for each in terms]
    assert likeness._tf_idf(pairs).sum(1) == pytest.approx(expected)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rank_bm25 import BM25Okapi

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.corpus import corpus_from_dialogues, load_corpus
from ray_amcl.words import exemplars
from ray_amcl.words.exemplars import find_exemplars, near_copy_share
from ray_amcl.words.tokeniser import is_punctuation

turns = st.lists(st.sampled_from("ppqqrstuvw.?"), min_size=1, max_size=4).map(" ".join)
dialogues = st.lists(st.lists(turns, min_size=2, max_size=4), min_size=1, max_size=12)
# Unrelated pairs, since a word that stands in half of the documents is worth next to nothing.
FILLER = [[f"filler{number}", "yes"] for number in range(10)]


def plain_exemplars(corpus, count, queries):
    pairs = corpus.train
    last_turns = corpus.decode(pairs.last_turn_words)
    texts = list(zip(last_turns, corpus.decode(pairs.response_words), strict=True))
    documents = [[word for word in turn if not is_punctuation(word)] for turn in last_turns]
    if not any(documents):
        return [[-1] * count for _ in queries]
    bm25 = BM25Okapi(documents, k1=1.5, b=0.75)
    bm25.idf = {word: idf if idf > 0 else 0.01 for word, idf in bm25.idf.items()}
    rows = []
    for query in queries:
        scores = bm25.get_scores(documents[query])
        allowed = [
            other
            for other in np.flatnonzero(scores > 0).tolist()
            if pairs.dialogue[other] != pairs.dialogue[query] and texts[other] != texts[query]
        ]
        best_first = sorted(allowed, key=lambda other: (-scores[other], other))
        rows.append((best_first + [-1] * count)[:count])
    return rows


def corpus_of(dialogues):
    return corpus_from_dialogues(dialogues, DataConfig())


@given(dialogues, st.integers(0, 6))
def test_retrieval_equals_get_scores_with_the_tie_rule(dialogues, count):
    corpus = corpus_of(dialogues)
    everyone = range(len(corpus.train))
    assert find_exemplars(corpus, count).tolist() == plain_exemplars(corpus, count, everyone)


def test_near_ties_fall_as_in_get_scores_whatever_the_count(monkeypatch):
    monkeypatch.setattr(exemplars, "BLOCK_CELLS", 2**14)
    random = np.random.default_rng(0)
    # A turn takes one word from each slot, and the words of equal slots share an idf. So many
    # scores are sums of the same terms, which differ only by the order of summing.
    slots = enumerate([3, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5, 5])
    table = np.stack([random.permutation(420) % size + 10 * slot for slot, size in slots], axis=1)
    turns = [" ".join(f"w{word}" for word in random.permutation(row)) for row in table]
    # The filler moves the mean length, without which every sum would be exact.
    corpus = corpus_of([[turn, "yes"] for turn in turns] + FILLER)
    found = find_exemplars(corpus, 5)
    assert found.tolist() == plain_exemplars(corpus, 5, range(len(corpus.train)))
    assert found.dtype == np.int32
    np.testing.assert_array_equal(find_exemplars(corpus, 1), found[:, :1])
    np.testing.assert_array_equal(find_exemplars(corpus, 40)[:, :5], found)


def test_real_text_ranks_as_by_get_scores(shared):
    path = shared / "corpora/dailydialog/validation/dialogues_validation.txt"
    corpus = load_corpus(DataConfig(path=str(path)))
    queries = range(0, len(corpus.train), 80)
    assert find_exemplars(corpus, 4)[queries].tolist() == plain_exemplars(corpus, 4, queries)


def test_the_pair_its_dialogue_and_its_copies_are_left_out():
    corpus = corpus_of(
        [
            ["green tea", "green tea please", "here"],  # pairs 0 and 1
            ["Green  TEA", "green tea PLEASE"],  # 2: a copy of 0
            ["black tea", "no"],  # 3
            ["green tea", "none left"],  # 4: the same last turn, but another response
            ["black tea", "later"],  # 5: ties with 3
            *FILLER,
        ]
    )
    assert find_exemplars(corpus, 4)[0].tolist() == [4, 3, 5, -1]


@pytest.mark.parametrize("others", [[], FILLER])
def test_punctuation_matches_nothing(others):
    corpus = corpus_of([["?", "what"], ["? !", "well"], *others])
    assert (find_exemplars(corpus, 2) == -1).all()


def test_a_word_in_half_of_a_tiny_corpus_still_matches():
    turns = ["red apple", "red pear", "blue sky", "green grass"]
    corpus = corpus_of([[turn, f"reply{number}"] for number, turn in enumerate(turns)])
    assert find_exemplars(corpus, 1).ravel().tolist() == [1, 0, -1, -1]


@given(dialogues, st.integers(1, 3))
def test_leaving_out_near_copies_equals_a_filter_on_the_whole_ranking(dialogues, count):
    corpus = corpus_of(dialogues)
    said = [set(words) - set(".?") for words in corpus.decode(corpus.train.response_words)]

    def is_near(a, b):
        return 5 * len(said[a] & said[b]) >= 3 * len(said[a] | said[b]) > 0

    ranking = plain_exemplars(corpus, len(said), range(len(said)))
    rows = [[other for other in row if other >= 0] for row in ranking]
    kept = [[other for other in row if not is_near(pair, other)] for pair, row in enumerate(rows)]
    found = find_exemplars(corpus, count, near_copies=False)
    assert found.tolist() == [(row + [-1] * count)[:count] for row in kept]
    near = [is_near(pair, other) for pair, row in enumerate(rows) for other in row[:count]]
    share = near_copy_share(corpus, find_exemplars(corpus, count))
    assert share == pytest.approx(sum(near) / max(len(near), 1))

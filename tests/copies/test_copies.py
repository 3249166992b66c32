"""Near-copies are found however they are spelt, and stock phrases are none."""

import html
import json
import re
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ray_amcl.config.data import DataConfig
from ray_amcl.copies.containment import Excerpts
from ray_amcl.copies.leaks import LeakFilter
from ray_amcl.copies.near_copies import Side, Text, near_copies
from ray_amcl.copies.shingles import SHINGLE, Letters, plain
from ray_amcl.corpus.audit import read_pairs
from ray_amcl.corpus.mixing import load_with_sources

ASKED = "My café's espresso machine leaks & hisses when it's warm. What's wrong?"
TOLD = (
    "Most likely the group gasket has hardened: it's a 58 mm ring, and takes 5 minutes to change."
)
THANKS = ("Thanks.", "You're welcome.")
RNG = np.random.default_rng(0)


def talk(turns=2):
    words = ("".join(RNG.choice(list("abcdefghij"), 5)) for _ in range(1000))
    return [" ".join(next(words) for _ in range(12)) for _ in range(turns)]


def plainly(text):
    """The shingles of one text, by the definition."""
    words = text.split()
    letters, gaps = b"".join(words), np.cumsum([0, *map(len, words)]).tolist()
    spans = {letters[at : at + SHINGLE] for gap in gaps for at in (gap, gap - SHINGLE) if at >= 0}
    return {each for each in spans if len(each) == SHINGLE} or ({letters} if letters else set())


@given(st.lists(st.text("ab c", max_size=60), max_size=5))
def test_shingles_are_those_of_a_plain_loop(texts):
    spelt = [plain(text) for text in texts]
    found, expected = Letters(spelt).shingles()[0], list(map(plainly, spelt))
    for ours, theirs in zip(found, expected, strict=True):
        assert [len({*ours} & {*other}) for other in found] == [len(theirs & e) for e in expected]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.sampled_from(["a", "bb", "cccc", "ddddddd"]), min_size=1, max_size=14), st.data()
)
def test_containment_is_the_share_of_letters_that_shared_shingles_cover(words, data):
    at = data.draw(st.integers(0, len(words)))
    excerpt, text = " ".join(words).encode(), " ".join([*words[:at], "x", *words[at:]]).encode()
    letters, covered = excerpt.replace(b" ", b""), set()
    gaps = np.cumsum([0, *map(len, words)]).tolist()
    for start in {*gaps, *(gap - SHINGLE for gap in gaps)} & {*range(len(letters))}:
        if len(span := letters[start : start + SHINGLE]) == SHINGLE and span in plainly(text):
            covered |= {*range(start, start + SHINGLE)}
    if len(letters) < SHINGLE and at in (0, len(words)):
        covered = {*range(len(letters))}
    index = Excerpts([excerpt])
    index.index(np.ones(len(index.shingles.values), bool))
    found = index.matches(index.shingles_in([text]), 0.01).containment.sum()
    assert found == pytest.approx(len(covered) / len(letters))


def leaks(held_out, texts, training=()):
    own = LeakFilter(Side.of([*held_out, *training]), range(len(held_out)))
    return own.leaks([*map(Text.of, texts)]).tolist()


DISGUISES = {
    "capitals": str.upper,
    "no punctuation": lambda text: re.sub(r"[^\w\s]", "", text),
    "spaced punctuation": lambda text: re.sub(r"([^\w\s])", r" \1 ", text),
    "HTML, twice": lambda text: html.escape(html.escape(text)),
    "JSON's escapes": lambda text: json.dumps(text.replace(". ", ".\n")),
    "a URL's": quote,
    "curly quotes": lambda text: text.replace("'", "’"),
    "a word changed": lambda text: text.replace("hardened", "perished"),
    "inside a longer one": lambda text: " ".join([*talk(9), text, *talk(9)]),
}


@pytest.mark.parametrize("name", DISGUISES)
def test_a_disguised_copy_is_found(name):
    texts = [[DISGUISES[name](f"{ASKED} {TOLD}")], talk()]
    assert leaks([[ASKED, TOLD, *THANKS]], texts, [talk()]) == [True, False]


def test_text_without_spaces():
    asked, told = (
        "请问去火车站怎么走比较近呢？",
        "你沿着这条路一直往前走，在第二个红绿灯左转就到了。",
    )
    texts = [f"你好。{asked[:-1]}{told[:-1]}谢谢", "今天天气很好，我们一起去公园散步吧。"]
    assert leaks([[asked, told]], [[each] for each in texts]) == [True, False]


def test_a_stock_exchange_is_no_copy(write):
    closing = "Is there anything else that I can do for you today, before you go on your way?"
    own = write("own.jsonl", [[*talk(), "That is all.", closing, *THANKS] for _ in range(30)])
    heap = [[*talk(), "That is all.", closing] for _ in range(5)] + [[*talk(), *THANKS], THANKS]
    corpus = load_with_sources(DataConfig(path=own, sources=write("heap.jsonl", heap)))
    account = corpus.audit["sources"]["heap"]
    # Only the long closing itself goes, as a repeat of the user's own.
    assert [account[key] for key in ("pairs", "copies_of_held_out", "copies_of_own")] == [14, 0, 5]


def test_links_join_near_copies_and_no_others():
    texts = [" ".join(talk()) for _ in range(40)]
    texts += [texts[0].upper(), f"{texts[1]} {' '.join(talk())}", *[texts[2]] * 50]
    links = {frozenset(each) for each in near_copies(Side.of([each] for each in texts)).T.tolist()}
    assert links == {
        frozenset(each) for each in [(0, 40), (1, 41), *((2, n) for n in range(42, 92))]
    }


def splits_of(path, **keys):
    pairs = read_pairs(DataConfig(path=path, **keys))
    return [(pair["response"].rstrip("!"), pair["split"]) for pair in pairs]


@pytest.mark.parametrize(("copies", "parted"), [("near", False), ("exact", True)])
def test_near_copies_fall_on_one_side_of_a_drawn_split(copies, parted, write):
    talks = [talk() for _ in range(40)]
    path = write("own.jsonl", talks + [[asked, f"{told}!"] for asked, told in talks])
    assert (len(set(splits_of(path, copies=copies))) > 40) == parted


def test_many_edits_of_each_conversation_fall_on_one_side_of_a_drawn_split(write):
    talks = [talk() for _ in range(30)]
    path = write("own.jsonl", [[f"{q} v{n}", f"{a} v{n}"] for q, a in talks for n in range(8)])
    assert len({(told.rpartition(" ")[0], split) for told, split in splits_of(path)}) == 30


def test_training_loses_its_near_copy_of_a_given_test_conversation(write, tmp_path):
    write("own/valid.jsonl", [talk()])
    write("own/test.jsonl", [[ASKED, TOLD]])
    write("own/train.jsonl", [*(talk() for _ in range(9)), [ASKED, f"{TOLD}!"]])
    assert [s for told, s in splits_of(str(tmp_path / "own")) if told == TOLD] == [
        "left out",
        "test",
    ]

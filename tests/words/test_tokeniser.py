import doctest
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ray_amcl.words import tokeniser
from ray_amcl.words.tokeniser import detokenise, is_punctuation, tokenise


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("I ’ m here .", "I'm here."),
        ("it 's too far.Can you ?", "It's too far. Can you?"),
        ("i do n't know", "I don't know"),
        ("“Well” – no…", '"Well" - no...'),
        (unicodedata.normalize("NFD", "Café\xa0crème"), "café crème"),
        ("ＯＫ１２\u200b\ufeff", "ok12"),
        ("co\u00adoperate", "cooperate"),
    ],
)
def test_spelling_and_spacing_do_not_matter(text, clean):
    assert tokenise(text) == tokenise(clean)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't pay $3.50!", "don ' t pay $ 3 . 50 !"),
        ("Привет, Zoë", "привет , zoë"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया ।"),
        ("我用iPhone，好吗？", "我 用 iphone , 好 吗 ?"),
        ("ありがとう", "あ り が と う"),
        ("ดีมาก", "ดี ม า ก"),
        ("안녕 하세요", "안녕 하세요"),
        ("ok👍🏽👩\u200d👩\u200d👧🇫🇷🇯🇵", "ok 👍🏽 👩\u200d👩\u200d👧 🇫🇷 🇯🇵"),
        (" \t\u200b", ""),
    ],
)
def test_words(text, words):
    assert tokenise(text) == words.split()


@pytest.mark.parametrize(
    "text",
    [
        "I'm sure it's 3.5 km, or 1,000 at 10:30.",
        'She said "no" (twice) to a part-time job for $20. Why?',
        "Well... I don't know!",
        "你好，今天好吗？很好。",
        "C'est l'été.",
    ],
)
def test_clean_text_comes_back(text):
    assert detokenise(tokenise(text)) == text


def test_punctuation():
    words = [".", "'", "$", "。", "a", "7", "好", "👍", "a_b", ""]
    assert [word for word in words if is_punctuation(word)] == [".", "'", "$", "。"]


@given(st.text())
def test_no_word_is_empty_or_holds_a_space(text):
    words = tokenise(text)
    assert " ".join(words).split() == words


@given(st.text(st.characters(max_codepoint=127)))
def test_the_quick_rules_for_ascii_equal_the_full_ones(text):
    assert tokenise(f"{text} é") == [*tokenise(text), "é"]


@given(st.text("abI'.,-\"(é好5 "))
def test_showing_a_reply_keeps_its_words(text):
    assert tokenise(detokenise(tokenise(text))) == tokenise(text)


def test_the_example():
    result = doctest.testmod(tokeniser)
    assert result.attempted and not result.failed

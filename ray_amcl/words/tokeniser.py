"""Text to lower-cased words and punctuation, and back.

>>> tokenise("I ’ m too far.Can you come?")
['i', "'", 'm', 'too', 'far', '.', 'can', 'you', 'come', '?']
>>> detokenise(_)
"I'm too far. Can you come?"
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import chain

TOKENISER = "words-1"

# Thai, Lao, Myanmar, Khmer, kana and Han: written without spaces, so a character is a word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uf900-\ufaff\U00020000-\U0003ffff"
)
_PLAIN = str.maketrans(
    dict.fromkeys("‘’‚‛ʼ′´`", "'")
    | dict.fromkeys("“”„‟″", '"')
    | dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys("\u00ad\u200e\u200f\u2060\ufe0e\ufe0f\ufeff", "")  # invisible
    | dict.fromkeys("\u200b\x7f", " ")
    | dict.fromkeys(map(chr, range(32)), " ")
)
# The one spacing of a contraction that splitting at the apostrophe does not undo: "do n't".
_LOOSE_NOT = re.compile(r"(?<=\w) +(?=n't\b)")

_NO_SPACE_BEFORE = frozenset(".,!?;:%)]}。、」』》】")
_NO_SPACE_AFTER = frozenset("([{$£€¥#¿¡。、「『《【")
_FULL_WIDTH = str.maketrans(",!?;:", "，！？；：")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_INSIDE_A_WORD = re.compile(
    r"(?<=\w) (') (?=(?:s|m|d|t|re|ve|ll|clock|am|all)\b)|(?<=\d)([.:]|,(?= \d{3}\b)) (?=\d)"
    r"|(?<=\b[cdjlmnst]) (') (?=\w)"  # French and Italian elision
)
_SENTENCE_START = re.compile(r"(?:^|[.!?]\"? )[\"(¿¡]?\w|\bi\b")


@cache
def _word_pattern() -> re.Pattern[str]:
    # `\w` leaves out combining marks, which carry the vowels of Hindi, Thai and many more.
    codes = chain(range(0x300, 0x10000), range(0x11000, 0x12000))
    marks = "".join(c for c in map(chr, codes) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W{_UNSPACED}]"
    symbol = rf"[^\s\u200c\u200d][{marks}\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*"
    return re.compile(
        rf"{letter}+(?:[{marks}\u200c\u200d]+{letter}*)*"
        r"|[\U0001f1e6-\U0001f1ff]{2}"  # a flag
        rf"|{symbol}(?:\u200d(?=[^\w\s]){symbol})*"  # joined emoji are one
    )


# The same rules for ASCII alone, which are quicker to apply.
_PLAIN_ASCII = bytes(range(128)).decode().translate(_PLAIN).encode().ljust(256)
_ASCII_WORDS = re.compile(r"[a-z0-9_]+|[^ ]")


def tokenise(text: str) -> list[str]:
    """Lower-cased runs of letters and digits, and every other character by itself.

    So the spacing round punctuation never matters: "I'm", "I 'm" and "I ’ m" are the same.
    """
    if text.isascii():
        text = text.encode().translate(_PLAIN_ASCII).decode()
    else:
        text = unicodedata.normalize("NFKC", text.translate(_PLAIN)).translate(_PLAIN)
    text = text.lower()
    if " n't" in text:
        text = _LOOSE_NOT.sub("", text)
    return (_ASCII_WORDS if text.isascii() else _word_pattern()).findall(text)


def is_punctuation(word: str) -> bool:
    """Punctuation marks and ASCII's symbols. Emoji are words."""
    return (
        not word.isalnum()
        and bool(word)
        and all(
            unicodedata.category(c)[0] == "P" or (c.isascii() and not c.isalnum()) for c in word
        )
    )


def detokenise(words: Iterable[str]) -> str:
    """Readable text, for showing a reply. Only sentences and "I" get their capitals back."""
    pieces: list[str] = []
    joined, quoting, unspaced = True, False, False
    for word in words:
        opens, closes = word in _NO_SPACE_AFTER, word in _NO_SPACE_BEFORE
        if word == '"':
            quoting = not quoting
            opens, closes = quoting, not quoting
        elif word in ("-", "/"):
            opens = closes = True
        elif unspaced and closes:
            word = word.translate(_FULL_WIDTH)
            opens = not word.isascii()
        follows_unspaced, unspaced = unspaced, bool(_IS_UNSPACED(word))
        pieces.append(word if joined or closes or (unspaced and follows_unspaced) else f" {word}")
        joined = opens
    text = _INSIDE_A_WORD.sub(r"\1\2\3", "".join(pieces))
    return _SENTENCE_START.sub(lambda start: start[0].upper(), text)

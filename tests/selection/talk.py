"""Made-up conversations: each kind has a language of its own, and each conversation a subject."""

import random
from functools import cache

SHARED = ["the", "a", "of", "to", "and", "is", "it", "in", "you", "that"]


def word(rng):
    return "".join(rng.choice("bcdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))


@cache
def language(kind):
    """Each word, to the few that may follow it."""
    rng = random.Random(kind)
    words = SHARED + [word(rng) for _ in range(60)]
    return {each: rng.sample(words, 8) for each in words}


def sentence(kind, rng, subject, length):
    words = [rng.choice(SHARED)]
    while len(words) < length:
        words.append(rng.choice(language(kind)[words[-1]]))
    return " ".join([*words[: length // 2], subject, *words[length // 2 :]]) + "."


def talks(kind, count, seed=0, exchanges=1, length=24):
    """Each is a list of turns."""
    rng = random.Random(f"{kind} {seed}")
    subjects = [f"{word(rng)} {word(rng)}" for _ in range(count)]
    return [[sentence(kind, rng, each, length) for _ in range(2 * exchanges)] for each in subjects]


def record(turns, system=None):
    said = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(turns)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + said}

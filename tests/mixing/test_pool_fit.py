"""A source is condemned only by a test that could have cleared it."""

import pytest

from ray_amcl import prepare
from tests.mixing.conftest import FOREIGN, pairs_of, write
from tests.tiny import WORDS, tiny_config


def drops(folder, **sources):
    write(folder / "own.jsonl", pairs_of(WORDS, 60, 0))
    for name, records in {"large": pairs_of(WORDS, 1000, 1), **sources}.items():
        write(folder / f"other/{name}.jsonl", records)
    config = tiny_config(folder / "own.jsonl", f"data.sources={folder}/other", base="mix")
    return {pool.name for pool in prepare(config).pools if pool.mismatch_penalty > 0.5}


@pytest.mark.parametrize(("matched", "dropped"), [(True, set()), (False, {"rare"})])
def test_a_language_that_is_rare_in_the_heap_is_judged_by_its_own_words(tmp_path, matched, dropped):
    # A reply shares no word with its prompt, so which words go together has to be learnt.
    other = {word: f"z{n}" for n, word in enumerate(FOREIGN)}
    rare = [
        each | {"response": " ".join(other[word] for word in each["response"].split())}
        for each in pairs_of(FOREIGN, 500, 2, matched)
    ]
    assert drops(tmp_path, rare=rare) == dropped


def test_words_that_never_recur_condemn_replies_but_not_a_whole_source(tmp_path):
    unique = [{"context": f"a{n} b{n}", "response": f"c{n} d{n}"} for n in range(800)]
    asked = pairs_of(WORDS, 800, 3)
    gibberish = [each | {"response": f"x{n} y{n}"} for n, each in enumerate(asked)]
    assert drops(tmp_path, unique=unique, gibberish=gibberish) == {"gibberish"}

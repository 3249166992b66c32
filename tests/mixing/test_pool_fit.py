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
    return {pool.name for pool in prepare(config).pools if pool.doubt > 0.5}


@pytest.mark.parametrize(("matched", "dropped"), [(True, set()), (False, {"rare"})])
def test_a_language_that_is_rare_in_the_heap_is_judged_by_its_own_words(
    tmp_path, monkeypatch, matched, dropped
):
    # The heap's common words are all of the large source, and word vectors have nothing to say.
    for module in ("association", "pool_fit"):
        monkeypatch.setattr(f"ray_amcl.difficulty.{module}.COMMON_WORDS", 17, raising=False)
    monkeypatch.setattr("ray_amcl.difficulty.association.EDGE_WORDS", 17)
    monkeypatch.setattr("ray_amcl.difficulty.fit.similarity_to_response", lambda t, *_: 0.0 * t)
    assert drops(tmp_path, rare=pairs_of(FOREIGN, 500, 2, matched)) == dropped


def test_words_that_never_recur_condemn_replies_but_not_a_whole_source(tmp_path):
    unique = [{"context": f"a{n} b{n}", "response": f"c{n} d{n}"} for n in range(800)]
    asked = pairs_of(WORDS, 800, 3)
    gibberish = [each | {"response": f"x{n} y{n}"} for n, each in enumerate(asked)]
    assert drops(tmp_path, unique=unique, gibberish=gibberish) == {"gibberish"}

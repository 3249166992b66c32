import gzip
import json
import shutil

import numpy as np
import pytest

from ray_amcl import UserError, load_config, prepare
from ray_amcl.corpus.mixing import load_with_sources
from tests.mixing.conftest import pairs_of, write
from tests.tiny import WORDS


def corpus_of(pool, sources):
    return load_with_sources(
        load_config({"data": {"path": str(pool / "own"), "sources": sources}}).data
    )


def test_each_pair_keeps_its_words_its_source_and_its_place(pool):
    corpus = corpus_of(pool, str(pool / "sources"))
    assert list(corpus.sources) == ["own", "alike", "foreign", "spoilt"]
    for name, members in corpus.sources.items():
        path = pool / ("own/train.jsonl" if name == "own" else f"sources/{name}.jsonl")
        lines, pairs = path.read_text().splitlines(), corpus.train.take(members)
        records = [json.loads(lines[place - 1]) for place in pairs.record]
        assert {corpus.files[each] for each in pairs.file} == {path.name}
        assert [pairs.context_text(i)[0] for i in range(len(pairs))] == [
            r["context"] for r in records
        ]
        assert corpus.decode(pairs.response_words) == [r["response"].split() for r in records]
    test = [line["response"].split() for line in pairs_of(WORDS, 32, 2)]
    assert corpus.decode(corpus.test.response_words) == test


def test_sources_have_their_own_keys_and_lose_copies_of_the_own_pairs(pool, tmp_path):
    copies = [*pairs_of(WORDS, 32, 2)[:3], *pairs_of(WORDS, 32, 1)[:2], *pairs_of(WORDS, 32, 0)[:1]]
    rows = [f"{each['context'].upper()};{each['response']}" for each in copies]
    (table := tmp_path / "t.csv").write_text("\n".join(["q;r", *rows, "new;words"]))
    keys = {"path": str(table), "context_column": "q", "response_column": "r"}
    corpus = corpus_of(pool, {"table": keys, "plain": str(pool / "sources/foreign.jsonl")})
    account = corpus.audit["sources"]["table"]
    assert [account[key] for key in ("pairs", "copies_of_held_out", "copies_of_own")] == [1, 5, 1]
    assert corpus.train.record[corpus.sources["table"]].tolist() == [8]


def test_a_folder_may_hold_folders_gzips_twin_files_and_notes(pool, tmp_path):
    shutil.copytree(pool / "sources", tmp_path / "nested")
    (tmp_path / "zipped.jsonl.gz").write_bytes(gzip.compress(b'["a b", "c d"]\n'))
    for name in ("twin.src", "twin.tgt", "README.md", ".DS_Store"):
        (tmp_path / name).write_text(f"{name} here\n")
    assert list(corpus_of(pool, str(tmp_path)).sources) == ["own", "nested", "twin", "zipped"]


def test_the_own_words_are_in_a_capped_vocabulary(pool, tmp_path):
    write(tmp_path / "heap.jsonl", pairs_of([f"w{i}" for i in range(60)], 3000, 0))
    assert set(corpus_of(pool, str(tmp_path)).words[: len(WORDS)]) == set(WORDS)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("broken.jsonl", '["a", "b"]\n{"context', "The source broken: .*line 2"),
        ("copy.json", json.dumps(pairs_of(WORDS, 32, 2)), "source copy holds only copies"),
        ("own.json", '[["a", "b"]]', "no source may be called own"),
        ("alike.csv", "context,response\na,b", "the same data twice"),
    ],
    ids=["broken", "copy", "own", "twice"],
)
def test_a_bad_source_is_named(pool, tmp_path, name, text, message):
    shutil.copy(pool / "sources/alike.jsonl", tmp_path)
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        corpus_of(pool, str(tmp_path))


def test_a_source_with_only_a_header_is_named_and_passed_over(pool, tmp_path):
    shutil.copy(pool / "sources/alike.jsonl", tmp_path)
    (tmp_path / "empty.csv").write_text("context,response\n")
    corpus = corpus_of(pool, str(tmp_path))
    assert ([*corpus.sources], [*corpus.audit["not_sources"]]) == (["own", "alike"], ["empty.csv"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("data.sources=null", "needs other corpora"),
        ("data.sources={a: {pth: x}}", r"Did you mean data\.sources\.a\.path"),
        ("curriculum.without=foriegn", "Did you mean foreign"),
        ("curriculum={policy: fixed, mixture: [1, 2]}", "the pools are: alike, foreign, spoilt"),
    ],
)
def test_settings_that_the_sources_cannot_meet(mix, change, message):
    with pytest.raises(UserError, match=message):
        prepare(mix(change))


def test_one_heap_is_cut_into_bands_with_the_likest_first(mix, pool, tmp_path):
    parts = [(pool / f"sources/{name}.jsonl").read_text() for name in ("foreign", "alike")]
    (heap := tmp_path / "heap.jsonl").write_text("".join(parts))
    prepared = prepare(mix(f"data.sources={heap}"))
    alike = [np.mean(prepared.corpus.train.record[each.pairs] > 400) for each in prepared.pools]
    assert alike[:5] == [1] * 5 and alike[6] < 0.1  # half of the heap is alike
    joined = np.sort(np.concatenate([each.pairs for each in prepared.pools]))
    assert joined.tolist() == prepared.corpus.sources["heap"].tolist()

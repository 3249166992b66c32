"""Any input may be a pipe, and what is no corpus or past a limit is refused by its cause."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.audit import describe
from ray_amcl.corpus.contexts import read_contexts
from ray_amcl.errors import UserError
from ray_amcl.words.vectors import read_vectors

INPUTS = Path(__file__).with_name("inputs")


@pytest.fixture
def pipe():
    """The name of a pipe that gives `data` once, as a shell's `<(...)` does."""
    ends = []

    def pipe(data):
        reading, writing = os.pipe()
        ends.append(reading)
        with os.fdopen(writing, "wb") as file:
            file.write(data)
        return f"/dev/fd/{reading}"

    yield pipe
    for end in ends:
        os.close(end)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize(
    "name", ["comma_escape.csv", "reply_tree.json", "parlai_text.txt", "turns_by_column.parquet"]
)
def test_a_corpus_from_a_pipe(name, pack, pipe, command):
    piped = pipe(pack((INPUTS / name).read_bytes()))
    assert command("data", piped, "--pairs") == command("data", INPUTS / name, "--pairs")


def test_contexts_and_vectors_from_pipes(pipe, write):
    contexts = [f"context number {number}" for number in range(1000)]
    assert read_contexts(pipe("\n".join(contexts).encode())) == contexts
    piped, stored = (read_vectors(p, ["b"]) for p in (pipe(b"a 1\nb 2"), write("v", "a 1\nb 2")))
    assert piped.matrix.tolist() == [[2]] and piped.fingerprint == stored.fingerprint


def test_replies_from_a_pipe(pipe, write, command):
    texts = ["the cat sat down", "a dog ran off"]
    replies = "".join(json.dumps({"reply": text}) + "\n" for text in texts)
    references = "\n".join(texts)
    piped, stored = (
        command("evaluate", "--replies", said, "--references", true, "--json")
        for said, true in [
            (pipe(replies.encode()), pipe(references.encode())),
            (write("a.jsonl", replies), write("b.txt", references)),
        ]
    )
    assert piped == stored and json.loads(piped)["length"] == 4


def tar_archive():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        archive.add(INPUTS / "exchanges.jsonl", "a.jsonl")
    return data.getvalue()


BINARIES = {
    "a ZIP archive. Unpack it": (INPUTS / "binary_named_wrongly.zip").read_bytes(),
    "a tar archive. Unpack it": tar_archive(),
    "7-Zip.*Unpack it": b"7z\xbc\xaf\x27\x1c",
    "a pickle": pickle.dumps([["a", "b"]]),
    "a workbook.*CSV": b"PK\3\4" + bytes(26) + b"[Content_Types].xml",
}


@pytest.mark.parametrize("name", ["a.zip", "a.csv", "a.parquet"])
@pytest.mark.parametrize("advice", BINARIES)
def test_a_binary_file_is_named_for_what_it_is(advice, name, write):
    with pytest.raises(UserError, match=f"{name}: this is .*{advice}"):
        describe(DataConfig(path=write(name, BINARIES[advice])))


@pytest.mark.parametrize("save", [parquet.write_table, feather.write_feather])
def test_one_string_repeated_through_a_dictionary(save, tmp_path):
    texts = pa.DictionaryArray.from_arrays(np.zeros(24_000, np.int32), ["a " * 45_000])
    messages = pa.StructArray.from_arrays([texts], ["content"])
    save(pa.table({"turns": pa.ListArray.from_arrays([0, len(texts)], messages)}), tmp_path / "a")
    with pytest.raises(UserError, match="unpacks to over 100 times its size"):
        describe(DataConfig(path=str(tmp_path / "a")))


@pytest.mark.parametrize(
    ("limit", "name", "content", "message"),
    [
        ("opening.FREELY_UNPACKED", "a.txt.gz", "\n" * 10**6, "unpacks to over 100 times"),
        ("source.MAX_BLANK_LINES", "a.txt", "\n" * 200, "line 101: over 100 lines are blank"),
        ("source.MAX_BLANK_LINES", "a.csv", "user,bot\n" + ",\n" * 200, "lines are blank"),
        ("records.MAX_EMPTY", "a.jsonl", "[]\n" * 200, "line 101: over 100 records are empty"),
        ("records.MAX_EMPTY", "a.csv", "conv_id,text\n" + "1,\n" * 200, "records are empty"),
        ("readers.json.MAX_VALUES", "a.json", json.dumps({"data": [[]] * 99}), "commas and brac"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(limit, name, content, message, write, monkeypatch):
    monkeypatch.setattr(f"ray_amcl.reading.{limit}", 100)
    with pytest.raises(UserError, match=message):
        describe(DataConfig(path=write(name, content)))


def test_a_column_of_the_largest_numbers(write, command):
    rows = "".join(f"q {n},a {n},{(-1) ** n * 1e308}\n" for n in range(20))
    path = write("a.csv", "context,response,size\n" + rows)
    assert describe(DataConfig(path=path))["columns"] == {"size": 20}
    words = [f"data.path={path}", "curriculum.attributes=size", "--out", "scores"]
    assert "size has a score of size 1e+308" in command("score", *words, status=2)

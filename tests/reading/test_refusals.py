"""A file that cannot be read gets one message, with its name, the line and the cause."""

import gzip
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.corpus import corpus_from_dialogues, load_corpus
from ray_amcl.errors import UserError

GOOD = '{"context": "a", "response": "b"}\n'
BROKEN = {
    "cut.jsonl": (GOOD + '\n{"context": "a", \n', "line 3: this is not valid JSON"),
    "keys.jsonl": (GOOD + '{"context": "a", "respons": "b"}\n', "line 2: found 'context', 'resp"),
    "type.jsonl": (GOOD + '{"context": "a", "response": true}\n', "line 2: expected text"),
    "many.jsonl": (GOOD + '{"context": "a", "response": ["b", "c"]}\n', "line 2: expected one"),
    "half.jsonl": (GOOD + '["a", "\\ud83d"]\n', "line 2: .* half of a character"),
    "deep.jsonl": (GOOD + "[" * 100_000 + "\n", "line 2: the JSON is nested too deeply"),
    "roles.jsonl": (GOOD + '[{"role": "user"}]\n', "line 2: the turn .* has no content"),
    "triples.jsonl": (GOOD + '[["How are you?", "a", "b"]]\n', "line 2: expected a turn with"),
    "split.jsonl": ('{"turns": ["a", "b"], "split": "x"}', "line 1: the split is 'x'"),
    "record.json": (f"[\n{GOOD},\n7\n]", "line 4: expected a list of turns or an object"),
    "cut.json": (f"[\n{GOOD}", "line 2: this is not valid JSON"),
    "wide.csv": ('context,response\n"a\nb",c\nwell, then,yes\n', "line 4: the row has 3 cell"),
    "short.csv": ("context,response\na,b\nc\n", "line 3: the row has 1 cell"),
    "quote.csv": ('context,response\na,"b\nc,d\n', "line 2: a quote is not closed"),
    "names.csv": ("left,right\na,b\n", "line 1: found 'left', 'right'.*data.context_column"),
    "twice.csv": ("context,response,Response\na,b,c\n", "line 1: two columns are named"),
    "which.csv": ("context,question,answer\na,b,c\n", "line 2: either 'context' or 'question'"),
    "numpy.csv": ("context,response\n['a' ... 'b'],c\n", "line 2: a cell looks like a list"),
    "order.csv": ("dialog_id,turn,text\n1,,a\n", "line 2: 'turn' is ''"),
    "latin.txt": (b"a __eou__ b\n" * 2000 + b"caf\xe9 __eou__ b\n", "line 2001: this is not UTF-8"),
    "wide.txt": ("a __eou__ b\n".encode("utf-16-le"), "line 1: this is not UTF-8"),
    "turn.txt": ("a __eou__ b\na __eou__ " + "b" * 100_001, "line 2: a turn has 100,001 char"),
    "line.txt.gz": ("a" * 10_000_001, "line 1: the line has over 10,000,000 characters"),
    "turns.txt": ("a __eou__" * 100_001, "line 1: the dialogue has over 100,000 turns"),
    "persona.txt": (
        "1 a\tb\n" + "".join(f"{n + 1} your persona: x\n" for n in range(101)),
        "line 2: the dialogue has over 100 system turns",
    ),
    "parlai.txt": ("1 a\tb\n2 c\td\noops\n", "line 3: expected the line to start with its number"),
    "prose.txt": ("Once upon a time\n", "the format is not recognised"),
    "empty.txt": ("\n", "the file is empty"),
    "lonely.txt": ("a __eou__\n", "no pair .* no response follows a turn: 1"),
    "text.parquet": ("context,response\n", "not a readable Parquet file"),
    "no.yml": ("conversations:\n- [Sure, No]\n", "conversation 1: .* Put it in quotes"),
    "small.txt": ("a __eou__ b\nc __eou__ d\n", "leaves the validation split empty: it has 2"),
    "copies.txt": ("a __eou__ b\n" * 10, "validation split empty.*data.drop_overlap=false"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_broken_files(name, write):
    content, message = BROKEN[name]
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        load_corpus(DataConfig(path=write(name, content)))


def test_a_gzip_file_that_was_cut_short(write):
    path = Path(write("a.txt.gz", ""))
    path.write_bytes(gzip.compress(b"a __eou__ b\n" * 100)[:-12])
    with pytest.raises(UserError, match=r"Cannot read .*a.txt.gz: Compressed file ended"):
        load_corpus(DataConfig(path=str(path)))


def test_parallel_files_of_unequal_length(write):
    write("a.tgt", "b\n")
    with pytest.raises(UserError, match=r"a.src, line 2: a.tgt ends before"):
        load_corpus(DataConfig(path=write("a.src", "a\nc\n")))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "absent.txt"}, "no file or folder absent.txt"),
        ({"format": "jsno"}, "Did you mean json"),
        ({"context_column": "contxt"}, "data.context_column names. Did you mean context"),
        ({"dialogue_column": "talk"}, "there is no 'talk'"),
    ],
)
def test_wrong_settings(settings, message, write):
    with pytest.raises(UserError, match=message):
        load_corpus(DataConfig(**{"path": write("a.jsonl", GOOD)} | settings))


def test_the_same_split_in_two_formats(write, tmp_path):
    write("train.jsonl", GOOD)
    write("train.csv", "context,response\na,b\n")
    with pytest.raises(UserError, match="the same data twice"):
        load_corpus(DataConfig(path=str(tmp_path)))


NAMES = """context response messages role text dialog turn n history input chosen label weight id
parent_id replies current_node timestamp speakers data type system split"""
KEYS = st.sampled_from(NAMES.split())
TEXTS = st.sampled_from(["", "a", "b c", "user", "system", "bot", "['a']", "User: a\nAI: b"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.lists(VALUES, max_size=3))
def test_any_records_give_sound_pairs_or_a_message(records):
    try:
        corpus = corpus_from_dialogues([["a", "b"], *records], DataConfig())
    except UserError as error:
        assert str(error).startswith("dialogues, ")
    else:
        assert corpus.turns.words.lengths.min() > 0 and corpus.train.context.lengths.min() > 0

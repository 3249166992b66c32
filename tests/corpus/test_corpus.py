import json
import pickle
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.audit import describe, read_pairs
from ray_amcl.corpus.contexts import pairs_for_contexts, read_contexts
from ray_amcl.corpus.copies import copy_ids
from ray_amcl.corpus.corpus import corpus_from_dialogues, finish, load_corpus
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.corpus.own import all_conversations, training_conversations
from ray_amcl.corpus.pairs import NO_TURN
from ray_amcl.errors import UserError
from ray_amcl.reading.cast import SYSTEM

TURNS = st.lists(st.sampled_from(["a", "b", "c", "D"]), min_size=1, max_size=3).map(" ".join)
DIALOGUES = st.lists(st.lists(TURNS, min_size=2, max_size=6), min_size=1, max_size=6)


def load_unsplit(config):
    return finish(load_prepared(config, hold_out=False), config)


def talks(count, name="t"):
    return [[f"{name}{n} says {turn}" for turn in range(5)] for n in range(count)]


def texts(pairs):
    return [(pairs.context_text(i), pairs.response_text(i)) for i in range(len(pairs))]


def talk_names(pairs):
    return {response.split()[0] for _, response in texts(pairs)}


@given(DIALOGUES, st.integers(1, 4))
def test_pairs_equal_plain_slices(dialogues, history):
    corpus = corpus_from_dialogues(dialogues, DataConfig(history=history))
    train, places = (
        corpus.train,
        [(n, i) for n, d in enumerate(dialogues) for i in range(1, len(d))],
    )
    assert texts(train) == [
        (dialogues[n][max(0, i - history) : i], dialogues[n][i]) for n, i in places
    ]
    assert train.dialogue.tolist() == [n for n, _ in places]
    following = [[] if turn == NO_TURN else [corpus.turns.texts[turn]] for turn in train.following]
    assert following == [dialogues[n][i + 1 : i + 2] for n, i in places]
    assert corpus.decode(train.response_words) == [r.lower().split() for _, r in texts(train)]
    assert len(corpus.validation) == len(corpus.test) == 0


@given(DIALOGUES)
def test_words_fall_in_frequency(dialogues):
    corpus = corpus_from_dialogues(dialogues, DataConfig())
    counts = Counter(" ".join(map(" ".join, dialogues)).lower().split())
    expected = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    assert list(zip(corpus.words, corpus.counts, strict=True)) == expected


@given(DIALOGUES)
def test_copies_are_pairs_with_equal_last_turn_and_response(dialogues):
    train = corpus_from_dialogues(dialogues, DataConfig()).train
    keys = [(context[-1], response) for context, response in texts(train)]
    ids = copy_ids(train)
    assert (ids[:, None] == ids).tolist() == [[a == b for a in keys] for b in keys]


@pytest.fixture
def folder(write, tmp_path):
    write("corpus/train.jsonl", [*talks(20), ["Hi!", "Hello."], ["Hi!", "Hello."]])
    write("corpus/dev.jsonl", [["Well?", "hi !", "HELLO."]])
    write("corpus/test/part.jsonl", talks(2, "x"))
    return str(tmp_path / "corpus")


def test_overlap_is_reported_and_leaves_the_held_out_splits(folder):
    corpus = load_corpus(DataConfig(path=folder))
    assert texts(corpus.validation) == [(["Well?"], "hi !")]
    assert corpus.audit["overlap"]["validation"] == {"pairs": 1, "share": 0.5}
    assert (len(corpus.train), corpus.audit["distinct_training_pairs"]) == (82, 81)
    assert corpus.counts[corpus.words.index("well")] == 0
    assert len(load_corpus(DataConfig(path=folder, drop_overlap=False)).validation) == 2
    assert sum(pair["split"] == "validation" for pair in read_pairs(DataConfig(path=folder))) == 2
    assert json.loads(json.dumps(corpus.audit)) == corpus.audit


def test_fingerprints_follow_content_and_not_the_path(folder, write, tmp_path):
    first = load_corpus(DataConfig(path=folder))
    moved = str(shutil.copytree(folder, tmp_path / "moved"))
    assert load_corpus(DataConfig(path=moved)).fingerprint == first.fingerprint

    shorter = load_corpus(DataConfig(path=folder, history=1))
    assert shorter.fingerprint != first.fingerprint
    assert shorter.split_fingerprints == first.split_fingerprints

    write("corpus/train.jsonl", talks(30, "other"))
    edited = load_corpus(DataConfig(path=folder)).split_fingerprints
    assert edited["test"] == first.split_fingerprints["test"]
    assert edited["train"] != first.split_fingerprints["train"]


def test_a_corpus_survives_pickling(folder):
    corpus = load_corpus(DataConfig(path=folder))
    copy = pickle.loads(pickle.dumps(corpus))
    assert texts(copy.test) == texts(corpus.test) and copy.train.turns is copy.turns


def test_a_single_file_is_split_by_dialogue_and_seed(write):
    path = write("all.jsonl", talks(50))
    first, second = (load_corpus(DataConfig(path=path, seed=seed)) for seed in (0, 1))
    names = [talk_names(split) for split in (first.train, first.validation, first.test)]
    assert [len(each) for each in names] == [40, 5, 5] and len(set.union(*names)) == 50
    assert talk_names(second.test) != names[2]
    assert len(talk_names(load_corpus(DataConfig(path=path, held_out=0.2)).test)) == 10


@pytest.mark.parametrize(
    ("history", "step", "shuffled", "named"),
    [(1, 1, False, False), (3, 2, False, False), (3, 1, True, False), (1, 1, True, True)],
)
def test_pairs_cut_from_one_dialogue_stay_together(write, history, step, shuffled, named):
    records = [
        {"context": talk[max(0, i - history) : i], "response": talk[i]}
        | ({"dialogue_id": n} if named else {})
        for n, talk in enumerate(talks(30))
        for i in range(1, 5, step)
    ]
    if shuffled:
        random.Random(0).shuffle(records)
    corpus = load_corpus(DataConfig(path=write("pairs.jsonl", records)))
    names = [talk_names(split) for split in (corpus.train, corpus.validation, corpus.test)]
    assert [len(each) for each in names] == [24, 3, 3]
    assert (corpus.train.following == NO_TURN).all()


@pytest.mark.parametrize(
    ("files", "origins"),
    [
        (["train", "test"], ["train", "train", "test"]),
        (["train", "val", "all"], ["train", "val", "train"]),
        (["valid", "test"], ["valid", "valid", "test"]),
        (["all", "test"], ["all", "all", "test"]),
        (["test"], ["test", "test", "test"]),
    ],
)
def test_a_missing_split_is_drawn_from_training(files, origins, write, tmp_path):
    for name in files:
        write(f"{name}.jsonl", talks(10, name))
    corpus = load_corpus(DataConfig(path=str(tmp_path)))
    splits = (corpus.train, corpus.validation, corpus.test)
    found = [{name.rstrip("0123456789") for name in talk_names(split)} for split in splits]
    assert found == [{origin} for origin in origins]
    assert any(note.startswith("Drew 1 of 10") for note in corpus.audit["notes"])


def test_labels_and_papers_beside_the_dialogues_are_not_read(write, tmp_path):
    for split in ("train", "validation", "test"):
        write(f"{split}/dialogues_{split}.txt", f"{split} __eou__ yes __eou__\n")
        write(f"{split}/dialogues_act_{split}.txt", "1 2\n")
        write(f"{split}/dialogues_emotion_{split}.txt", "0 0\n")
    write("ReadMe.txt", "About")
    write(".DS_Store", b"\0")
    audit = describe(DataConfig(path=str(tmp_path)))
    assert audit["files"]["test"] == ["dialogues_test.txt"]
    assert audit["notes"][0] == "Not read: ReadMe.txt (a document)."
    assert audit["notes"][1].startswith("Not read: test/dialogues_act_test.txt, ")


def test_printed_pairs_read_back_into_the_same_splits(folder, write):
    pairs = list(read_pairs(DataConfig(path=folder)))
    assert list(read_pairs(DataConfig(path=write("again.jsonl", pairs)))) == pairs


def test_a_document_of_splits(write):
    document = {"train": talks(3), "dev": talks(2, "v"), "test": [{"turns": ["a", "b"]}]}
    audit = describe(DataConfig(path=write("all.json", json.dumps(document))))
    assert audit["dialogues"] == {"train": 3, "validation": 2, "test": 1}


def test_a_file_too_small_to_split_can_be_described(write):
    audit = describe(DataConfig(path=write("one.txt", "a __eou__ b\n")))
    assert audit["pairs"] == {"train": 1, "validation": 0, "test": 0}


def test_noise_swaps_responses_in_training_alone(write):
    path = write("all.jsonl", talks(50))
    clean, noisy = (load_corpus(DataConfig(path=path, noise=noise)) for noise in (0, 0.4))
    (contexts, before), (same, after) = (zip(*texts(c.train), strict=True) for c in (clean, noisy))
    changed = np.array(before) != np.array(after)
    assert changed.mean() == 0.4 and same == contexts and sorted(before) == sorted(after)
    assert noisy.train.columns["mismatched"].tolist() == changed.tolist()
    assert noisy.decode(noisy.train.response_words) == [response.split() for response in after]
    speakers = [c.turns.speakers[c.train.response].tolist() for c in (clean, noisy)]
    assert speakers[0] == speakers[1]
    assert texts(noisy.test) == texts(clean.test) and noisy.test.turns is noisy.turns
    assert noisy.fingerprint != clean.fingerprint
    assert noisy.fingerprint == load_corpus(DataConfig(path=path, noise=0.4)).fingerprint


def test_a_share_is_of_whole_training_conversations_and_leaves_the_rest_as_it_is(write):
    path = write("all.jsonl", talks(50))  # of which 40 are for training, with 4 pairs each
    whole, half, tenth, least = (
        load_corpus(DataConfig(path=path, share=share)) for share in (1, 0.5, 0.1, 1e-9)
    )
    assert [len(each.train) for each in (whole, half, tenth, least)] == [160, 80, 16, 4]
    assert len(talk_names(tenth.train)) == 4
    assert talk_names(tenth.train) < talk_names(half.train) < talk_names(whole.train)
    assert (texts(tenth.validation), texts(tenth.test)) == (
        texts(whole.validation),
        texts(whole.test),
    )
    assert tenth.words == whole.words and tenth.fingerprint != whole.fingerprint
    assert tenth.audit["dropped"] == {"training pairs outside data.share": 144}
    splits = Counter(pair["split"] for pair in read_pairs(DataConfig(path=path, share=0.1)))
    assert splits == {"train": 16, "left out": 144, "validation": 20, "test": 20}


def test_a_share_follows_its_seed_and_holds_for_a_selection_and_an_export(write):
    folder = Path(write("train.jsonl", talks(40))).parent
    write("valid.jsonl", talks(2, "v")), write("test.jsonl", talks(2, "e"))
    first, second = (DataConfig(path=str(folder), share=0.25, seed=seed) for seed in (0, 1))
    assert talk_names(load_corpus(first).train) != talk_names(load_corpus(second).train)
    assert len([*training_conversations(load_prepared(first), first)]) == 10
    assert 7 <= len(all_conversations(first)[0]) <= 11  # of a quarter of all 44
    with pytest.raises(ValueError, match="only keys that say how to read it"):
        DataConfig(sources={"other": {"path": "other.jsonl", "share": 0.5}})


def test_contexts_become_pairs_without_the_corpus():
    chat = [{"role": "system", "content": "b"}, {"role": "user", "content": "A"}]
    pairs = pairs_for_contexts(["a new", ["b", "a", "b", ""], chat], ["a", "b"], history=2)
    assert [pairs.context_text(i) for i in range(3)] == [["a new"], ["a", "b"], ["b", "A"]]
    assert pairs.last_turn_words[0].tolist() == [0, 2]
    speakers = pairs.turns.speakers
    assert speakers[pairs.context.values].tolist() == [0, 1, 0, SYSTEM, 0]
    assert speakers[pairs.response].tolist() == [1, 1, 1]


def test_files_of_contexts(write):
    def contexts(name, content):
        pairs = pairs_for_contexts(read_contexts(write(name, content)), [], history=3)
        return [context for context, _ in texts(pairs)]

    assert contexts("a.txt", "[laughs] hi\r\n\r\na __eou__ b\r\n") == [["[laughs] hi"], ["a", "b"]]
    records = [
        {"context": "a", "response": "ignored"},
        ["a", "b"],
        {"system": "s", "messages": [{"role": "user", "content": "c"}]},
    ]
    assert contexts("a.jsonl", records) == [["a"], ["a", "b"], ["s", "c"]]
    with pytest.raises(UserError, match=r"b.jsonl, line 2: the context has no words"):
        read_contexts(write("b.jsonl", [["a"], {"context": " "}]))


def test_the_embedded_corpus_is_mostly_distinct_pairs():
    corpus = load_corpus(DataConfig())
    assert corpus.audit["distinct_training_pairs"] > max(800, 0.95 * len(corpus.train))


def test_dailydialog(shared):
    corpus = load_corpus(DataConfig(path=str(shared / "corpora/dailydialog")))
    audit = corpus.audit
    assert list(audit["pairs"].values()) == [76_052, 7_069, 6_740]
    assert audit["distinct_training_pairs"] == pytest.approx(67_167, abs=10)
    assert 0.95 < audit["used_pairs"]["train"] / 76_052 < 0.99  # less near-copies of held-out ones
    assert [round(each["share"], 2) for each in audit["overlap"].values()] == [0.19, 0.22]


def places(corpus):
    splits = (corpus.train, corpus.validation, corpus.test)
    return {
        pairs.response_text(i): (corpus.files[pairs.file[i]], pairs.record[i])
        for pairs in splits
        for i in range(len(pairs))
    }


def test_every_pair_knows_its_place(write, tmp_path):
    write("train/a.jsonl", '\n["a", "b", "c"]\n\n["d", "e"]\n')
    write("train/b.csv", 'Title\nconv_id,turn,text\n1,2,"g\nh"\n1,1,f\n1,3,i\n')
    write("valid.json", '[\n["j", "k"],\n[\n"l", "m"]]')
    write("test/a.json", '[["n", "o"], ["p", "q"]]')
    write("test/b.txt", "1 r\ts\n2 t\tu\n")
    expected = {
        **{"b": ("train/a.jsonl", 2), "c": ("train/a.jsonl", 2), "e": ("train/a.jsonl", 4)},
        **{"g\nh": ("train/b.csv", 3), "i": ("train/b.csv", 6)},
        **{"k": ("valid.json", 2), "m": ("valid.json", 3)},
        **{"o": ("test/a.json", 1), "q": ("test/a.json", 2)},
        **{"s": ("test/b.txt", 1), "u": ("test/b.txt", 2)},
    }
    config = DataConfig(path=str(tmp_path))
    assert places(load_corpus(config)) == places(load_unsplit(config)) == expected
    assert len(load_unsplit(config).train) == len(expected)
    noisy = load_corpus(DataConfig(path=str(tmp_path), noise=1)).train.take(np.array([4, 0]))
    assert (noisy.file.tolist(), noisy.record.tolist()) == ([1, 0], [6, 2])


def test_the_description_shows_pairs_as_a_model_sees_them(write, command):
    path = write("a.jsonl", [{"system": "Be kind.", "turns": ["a", "b", "c\x1b[2J"]}])
    context = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "b"}]
    last = {"file": "a.jsonl", "record": 1, "context": context, "response": "c\x1b[2J"}
    assert describe(DataConfig(path=path, history=1))["examples"][-1] == last
    assert "assistant  a\n       user  b\n   response  c\ufffd[2J" in command("data", path)


@given(DIALOGUES)
def test_deduplication_keeps_the_first_of_each_copy(dialogues):
    firsts = {}
    for context, response in texts(corpus_from_dialogues(dialogues, DataConfig()).train):
        firsts.setdefault((context[-1], response), (context, response))
    kept = corpus_from_dialogues(dialogues, DataConfig(deduplicate=True)).train
    assert texts(kept) == list(firsts.values())


def test_who_responds_and_what_forms_a_turn():
    said = [("system", "s"), ("user", "a"), ("user", "b"), ("assistant", "c"), ("user", "d")]

    def responses(**settings):
        corpus = corpus_from_dialogues([said], DataConfig(history=1, **settings))
        return [(*context, response) for context, response in texts(corpus.train)]

    assert responses() == [("s", "a b", "c")]
    assert responses(responder="all") == [("s", "a b", "c"), ("s", "c", "d")]
    assert responses(merge_turns=False) == [("s", "b", "c")]
    assert responses(merge_turns=False, responder="all") == [
        ("s", *each) for each in ("ab", "bc", "cd")
    ]


@pytest.mark.parametrize(
    ("name", "settings", "pairs"),
    [
        ("dailydialog/train", {"deduplicate": True}, pytest.approx(66_594, rel=0.01)),
        ("personachat", {"responder": "all"}, 14_602),
        ("formats/switchboard_zhao_valid.jsonl", {"merge_turns": False}, 1_654),
    ],
)
def test_the_papers_counts_of_pairs(shared, name, settings, pairs):
    config = DataConfig(path=str(shared / "corpora" / name), **settings)
    assert len(load_unsplit(config).train) == pairs
